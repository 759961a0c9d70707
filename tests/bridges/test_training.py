import json
import shutil

import numpy as np
import psutil
import pytest
from PIL import Image

from jaxenv import wrappers
from jaxenv.catalog.resolve import needs_bridge
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.training import PPOConfig, load, train
from tests.bridges.gym_envs import Counter
from tests.helpers import python

SHORT = PPOConfig(total_steps=96, num_steps=16, num_epochs=1, num_minibatches=1)


@pytest.mark.slow
def test_ppo_learns_gymnasiums_cartpole(bridge):
    run = train(bridge("CartPole-v1", 16), PPOConfig(total_steps=40_000), progress=False)
    assert run.evaluate(16).returns.mean() > 150


@pytest.mark.slow
@pytest.mark.optimized
def test_a_resumed_run_starts_new_episodes_and_keeps_its_statistics(bridge, tmp_path):
    def run(**options):
        envs = wrappers.NormalizeObservation(bridge(Counter, 2, goal=20))
        return envs, train(envs, SHORT, run_dir=tmp_path, checkpoint_seconds=0, progress=False, **options)

    _, whole = run()
    shutil.rmtree(tmp_path / "checkpoints/3")
    envs, resumed = run(resume=True)
    assert envs.envs.get_attr("steps_ever") == [16, 16]
    np.testing.assert_array_equal(whole.metrics["episodes"][:, 0], [0, 2, 2])
    np.testing.assert_array_equal(resumed.metrics["episodes"][:, 0], [0, 2, 0])
    (count,) = (
        value for name, value in resumed._arrays.items() if name.startswith("env_state") and "count_low" in name
    )
    assert count > 96
    assert load(tmp_path, envs).evaluate(2).returns.tolist() == [[20, 20]]


def test_an_option_that_only_the_bridge_takes(tmp_path, capsys):
    children = psutil.Process().children()
    train("Pusher-v5", SHORT, num_envs=2, parameters={"num_workers": 1}, run_dir=tmp_path / "run")
    assert "native Pusher-v5 does not take num_workers" in capsys.readouterr().err
    assert json.loads((tmp_path / "run/config.json").read_text())["bridged"]
    assert load(tmp_path / "run").evaluate(3).lengths.min() == 100
    assert psutil.Process().children() == children
    with pytest.raises(ValueError, match="one seed at a time"):
        train("Pusher-v5", num_seeds=2, parameters={"num_workers": 1})


def test_which_calls_of_an_id_that_was_bridged_still_are(tmp_path):
    xml = in_gymnasium("ant.xml").read_text()
    (tmp_path / "plain.xml").write_text(xml)
    (tmp_path / "oval.xml").write_text(xml.replace('size="0.25" type="sphere"', 'size=".2 .2 .2" type="ellipsoid"'))
    native = [{}, {"max_episode_steps": 9}, {"ctrl_cost_weight": 1.0}, {"xml_file": str(tmp_path / "plain.xml")}]
    bridged = [{"num_workers": 4}, {"render_mode": "rgb_array"}, {"xml_file": str(tmp_path / "oval.xml")}]
    assert [needs_bridge("Ant-v5", each) for each in native + bridged] == [False] * 4 + [True] * 3
    assert not needs_bridge("Hopper-v5", {"num_workers": 4})
    with pytest.raises(TypeError, match="ctrl_cost_weight"):
        needs_bridge("Ant-v5", {"ctrl_cost_wieght": 1.0})


@pytest.mark.slow
def test_the_commands_fall_back_and_say_so(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv', max_episode_steps=9)"
    )
    program = "import sys; from jaxenv.cli.main import main\nfor line in sys.argv[1:]: assert main(line.split()) == 0"
    commands = ["train mine:Mine-v0 --total-steps 1 --run-dir run", "eval run --gymnasium", "bench mine:Mine-v0"]
    result = python(tmp_path, "-c", program, *commands)
    assert result.stderr.count("through the bridge") == 2
    assert "Evaluated return in Gymnasium" in result.stdout
    assert result.stdout.endswith("steps/s\n")
    with Image.open(tmp_path / "run/policy.gif") as gif:
        assert gif.n_frames > 9


def test_calls_with_shimmys_keywords_use_the_bridge():
    assert not needs_bridge("dm_control/cartpole-swingup-v0")
    assert needs_bridge(f"shimmy:{'dm_control/cartpole-swingup-v0'}")
    assert needs_bridge("dm_control/cartpole-two_poles-v0")
    envs = resolve("dm_control/cartpole-swingup-v0", {"task_kwargs": {"time_limit": 0.01}, "num_workers": 0}).build(2)
    with envs:
        assert envs.observation_space == jaxenv.make("dm_control/cartpole-swingup-v0").observation_space
        assert envs.step(envs.reset(key())[0], np.zeros((2, 1)))[1].truncated.all()
