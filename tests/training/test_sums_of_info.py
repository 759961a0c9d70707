"""Entries of `info` that `evaluate` and `train` sum over each episode."""

import csv

import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv import spaces, wrappers
from jaxenv.cli.main import main
from jaxenv.training import PixelConfig, PPOConfig, load, train
from tests.bridges.gym_envs import Costly
from tests.helpers import close, counters, equal, idle_policy, key

SHORT = PPOConfig(total_steps=8 * 16, num_steps=4, num_minibatches=2, hidden_sizes=(4,))
WEAR = f"{__name__}:Wear"


class Wear(jaxenv.Env):
    """Lasts ten steps. Its wear adds up to 55, and it is hot for seven of them."""

    max_episode_steps = 10
    observation_space = spaces.Box(0, 10, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, key):
        return jnp.zeros(1, jnp.float32), jnp.zeros(1, jnp.float32)

    def step(self, key, t, action):
        info = {"wear": t[0] + 1, "cost": t[0] >= 3, "vector": jnp.zeros(2)}
        return t + 1, jaxenv.TimeStep(obs=t + 1, reward=1.0, terminated=False, info=info)

    def render(self, t):
        return jnp.full((8, 8, 3), t[0], jnp.uint8)


class Edits(wrappers.Wrapper):
    edit: object = jaxenv.field(static=True)

    def on_step(self, key, memory, ts):
        return memory, ts.replace(info=self.edit(ts.info))


def score(envs, num_episodes=2, **options):
    return jaxenv.evaluate(envs, idle_policy(envs), key(), num_episodes, **options)


def test_each_episode_has_its_own_sum_beside_its_last_value():
    result = score(counters([2.0, 5.0]), 4, max_steps=4, info_keys=["count", "cost"], sum_info=["count", "cost"])
    equal([result.info["count"], result.info_sum["count"]], [[2, 4, 2, 4], [3, 10, 3, 10]])
    equal([result.info["cost"], result.info_sum["cost"]], [[0] * 4, [1] * 4])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda envs: wrappers.FrameStack(wrappers.ActionRepeat(envs, 4), 2),
        lambda envs: wrappers.ActionRepeat(wrappers.ActionRepeat(envs, 2), 2),
        lambda envs: Edits(wrappers.ActionRepeat(envs, 4), lambda info: {x: info[x] for x in ("wear", "cost")}),
    ],
)
@pytest.mark.sampled
def test_each_repeat_of_an_action_counts_and_the_last_value_stays(wrap):
    result = score(wrap(jaxenv.vectorize(Wear(), 1)), info_keys=["wear"], sum_info=["wear", "cost"])
    equal([result.info["wear"], result.info_sum["wear"], result.info_sum["cost"]], [[10] * 2, [55] * 2, [7] * 2])


@pytest.mark.slow
def test_an_entry_that_is_changed_outside_the_repeats_needs_their_own_sum():
    def doubled(**options):
        envs = wrappers.ActionRepeat(jaxenv.vectorize(Wear(), 1), 4, **options)
        return Edits(envs, lambda info: {**info, "wear": 2 * info["wear"]})

    with pytest.raises(ValueError, match=r"Edits changes it.*sum_info=\['wear'\]"):
        score(doubled(), sum_info=["wear"])
    equal(score(doubled(sum_info=["wear"]), sum_info=["wear"]).info_sum["wear"], [110, 110])


def test_the_last_cost_alone_comes_with_a_warning():
    with pytest.warns(UserWarning, match=r"sum_info=\['cost'\]"):
        equal(score(jaxenv.vectorize(Wear(), 1), info_keys=["cost"]).info["cost"], [1, 1])


@pytest.mark.parametrize(
    ("names", "message"),
    [(["waer"], "Did you mean 'wear'"), ("cost", "sum_info must be a list"), (["vector"], "one number for each")],
)
@pytest.mark.sampled
def test_a_bad_name_is_refused_and_leaves_no_folder(names, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        score(wrappers.ActionRepeat(jaxenv.vectorize(Wear(), 1), 2), sum_info=names)
    with pytest.raises((TypeError, ValueError), match=message):
        train(WEAR, SHORT, num_envs=4, sum_info=names, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def known(column):
    return column[~np.isnan(column)]


@pytest.mark.slow
def test_sums_span_iterations_and_a_resume_and_reach_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxenv.runtime.configure.enable_cache", lambda folder: None)
    monkeypatch.chdir(tmp_path)
    options = {"num_envs": 4, "num_seeds": 2, "info_keys": ["wear"], "sum_info": ["wear", "cost"], "eval_every": 10**6}
    train(WEAR, SHORT, run_dir="run", gif_frames=0, callback=lambda progress: progress.stop(), **options)
    assert main(["train", WEAR, "--resume", "run", "--sum-info", "wear"]) == 1
    assert "sum_info=['wear', 'cost'], not ['wear']" in capsys.readouterr().err
    assert main(["train", WEAR, "--resume", "run", "--gif-frames", "0", "--episodes", "2"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "Mean wear: 10.00 +/- 0.00 (2 seeds, 2 episodes each), at the last step" in lines
    assert "Mean sum of wear: 55.00 +/- 0.00 (2 seeds, 2 episodes each)" in lines
    metrics = load("run", WEAR).metrics
    equal([known(metrics[x]) for x in ("info.wear", "info_sum.wear", "info_sum.cost")], [[10] * 6, [55] * 6, [7] * 6])
    with open("run/metrics.csv") as file:
        assert float(list(csv.DictReader(file))[-1]["eval_info_sum.cost"]) == 7
    assert main(["eval", "run", "--env", WEAR, "--episodes", "2", "--sum-info", "cost"]) == 0
    assert [line[:22] for line in capsys.readouterr().out.splitlines() if "sum" in line] == ["Mean sum of cost: 7.00"]
    assert main(["compare", "run", "--metric", "info_sum.cost"]) == 0
    assert "Final info_sum.cost" in capsys.readouterr().out


@pytest.mark.slow
def test_training_from_pixels_counts_each_repeat():
    pixels = PixelConfig(size=(8, 8), action_repeat=3)
    run = train(WEAR, SHORT, num_envs=4, pixels=pixels, network="mlp", sum_info=["wear"], progress=False)
    equal(known(run.metrics["info_sum.wear"]), [55] * 8)
    equal(run.evaluate(2).info_sum["wear"], [[55, 55]])


@pytest.mark.slow
def test_a_bridged_run_starts_its_sums_anew_with_its_episodes(tmp_path):
    with jaxenv.from_gym(Costly, 4, num_workers=0, max_episode_steps=6) as envs:
        options = {"run_dir": tmp_path, "sum_info": ["cost"], "gif_frames": 0, "progress": False}
        train(envs, SHORT, callback=lambda progress: progress.stop(), **options)
        close(known(train(envs, SHORT, resume=True, **options).metrics["info_sum.cost"]), [0.5] * 4)


@pytest.mark.slow
def test_a_bridged_id_passes_on_what_is_summed():
    parameters = {"num_workers": 0, "max_episode_steps": 1}
    run = train("gymnasium:FrozenLake-v1", SHORT, num_envs=4, parameters=parameters, sum_info=["prob"], progress=False)
    close([run.metrics["info_sum.prob"][-1, 0], run.evaluate(2).info_sum["prob"].mean()], 1 / 3)
