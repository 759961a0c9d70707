"""A run folder may come from anyone. These name a function or a module that would leave a marker."""

import argparse
import functools
import json
import os
import re
import shlex
import shutil
import sys

import gymnasium
import pytest

import jaxenv
from jaxenv.catalog.resolve import needs_bridge
from jaxenv.cli import play
from jaxenv.cli.main import main
from jaxenv.core import registry
from jaxenv.training import PPOConfig, evaluate_in_gymnasium, load, train
from tests.helpers import ROOT, python

# Format 1 has no copy of its config to betray the edit.
RELEASED = ROOT / "tests/training/format_1"


def edited_run(tmp_path, **changes):
    config = shutil.copytree(RELEASED, tmp_path / "run") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return config.parent


def make_cartpole():
    return jaxenv.make("CartPole-v1")


@pytest.mark.parametrize("line", ["eval", "eval --gymnasium", "train --resume"])
@pytest.mark.parametrize("bridged", [False, True])
@pytest.mark.parametrize("env_id", ["os:mkdir", "jaxenv/CartPole-v1", "jaxenv:jaxenv/CartPole-v1"])
def test_no_command_calls_a_stored_function(env_id, bridged, line, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxenv.cli.main.configure", lambda **_: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    inner = {} if env_id == "os:mkdir" else {"env_id": "os:mkdir", **({"num_workers": 0} if bridged else {})}
    folder = edited_run(tmp_path, env_id=env_id, bridged=bridged, parameters={"path": str(tmp_path / "made"), **inner})
    assert main([*line.split(), str(folder)]) == 1
    assert capsys.readouterr().err.startswith("jaxenv: error:")
    assert os.listdir(tmp_path) == ["run"]


def test_naming_the_id_does_not_vouch_for_the_stored_keywords(tmp_path):
    parameters = {"env_id": "os:mkdir", "path": str(tmp_path / "made")}
    folder = edited_run(tmp_path, env_id="jaxenv/CartPole-v1", bridged=True, parameters=parameters)
    with pytest.raises(ValueError, match="is not called"):
        train("jaxenv/CartPole-v1", run_dir=folder, resume=True)
    with pytest.raises(ValueError, match="is not called"):
        play.run(argparse.Namespace(env="jaxenv/CartPole-v1", policy=folder, network=None, record=None, parameters=[]))
    assert os.listdir(tmp_path) == ["run"]


@pytest.mark.parametrize(("name", "bridged"), [("Maze", False), ("Maze-v0", True)])
def test_a_package_is_not_run_as_a_program(name, bridged, tmp_path):
    with pytest.raises(ValueError, match="not imported on its word"):
        load(edited_run(tmp_path, env_id=f"jaxenv.__main__:{name}", bridged=bridged)).evaluate()


def test_a_function_of_ones_own_is_called_once_it_is_named_or_registered(tmp_path, monkeypatch):
    run = load(edited_run(tmp_path, env_id=f"{__name__}:make_cartpole"))
    with pytest.raises(ValueError, match="is not called"):
        run.frozen_envs()
    assert load(tmp_path / "run", f"{__name__}:make_cartpole").frozen_envs().max_episode_steps == 500
    monkeypatch.setitem(registry.REGISTRY, "MyEnv-v0", registry.Entry(make_cartpole, {}))
    assert run.frozen_envs().max_episode_steps == 500


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The current folder, from which `run.task` can be imported."""
    monkeypatch.setattr("jaxenv.cli.main.configure", lambda **_: None)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for name in ("run", "run.task"):
        sys.modules.pop(name, None)


def run_with_a_module(home, **changes):
    code = "import jaxenv\nopen('marker', 'w').close()\nTask = type(jaxenv.make('CartPole-v1'))\n"
    (edited_run(home, **changes) / "task.py").write_text(code)


@pytest.mark.parametrize("line", ["eval", "eval --gymnasium", "train --resume", "compare --episodes 1"])
@pytest.mark.parametrize(
    "changes",
    [
        {"env_id": "run.task:Task"},
        {"env_id": "run.task:CartPole-v1"},
        {"env_id": "run.task:CartPole-v1", "bridged": True},
        {"env_id": "jaxenv/CartPole-v1", "bridged": True, "parameters": {"env_id": "run.task:Task-v0"}},
    ],
    ids=["a class", "an id", "Gymnasium's id", "a keyword"],
)
def test_no_command_imports_a_stored_module(changes, line, home, capsys):
    run_with_a_module(home, **changes)
    assert main([*line.split(), "run"]) == 1
    assert "`jaxenv eval run --env run.task:" in capsys.readouterr().err
    assert os.listdir(home) == ["run"]


def test_the_command_in_the_error_scores_the_run(home, capsys):
    run_with_a_module(home, env_id="run.task:Task")
    with pytest.raises(ValueError, match=r"load\('run', 'run\.task:Task'\)") as refusal:
        load("run").evaluate()
    with pytest.raises(ValueError, match=r"is on run\.task:Task, not on CartPole-v1"):
        load("run", "CartPole-v1")
    assert not (home / "marker").exists()
    assert main([*shlex.split(re.search("`jaxenv (eval.*?)`", str(refusal.value))[1]), "--episodes", "2"]) == 0
    assert "Evaluated return" in capsys.readouterr().out
    del sys.modules["run.task"]
    assert main(["compare", "run", "--episodes", "2", "--env", "other:Task", "--env", "run.task:Task"]) == 0


def test_the_current_folder_is_searched_only_for_a_module_that_the_user_names(home, monkeypatch):
    """A library's optional import, such as the bridge's of ale_py, would find a file of that name."""
    monkeypatch.chdir(edited_run(home, env_id="Unknown-v0", bridged=True))
    assert main(["eval", "."]) == 1
    assert os.getcwd() not in sys.path


PORT = """
import gymnasium, jaxenv
from tests.helpers import Counter

class Original(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, goal):
        self.goal = goal

    def reset(self, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.high, self.goal / 1000, False, False, {}

gymnasium.register("Port-v0", Original, max_episode_steps=2, disable_env_checker=True)
jaxenv.register("Port-v0", Counter)
"""


@pytest.mark.slow
def test_a_port_is_scored_in_the_original_that_has_its_id(tmp_path):
    """This original pays another reward than its port, which shows where the episodes were played."""
    (tmp_path / "port.py").write_text(PORT)
    jaxenv_command = functools.partial(python, tmp_path, "-m", "jaxenv")
    short = ["--total-steps", "64", "--num-steps", "8", "--num-envs", "8", "--episodes", "0", "--gif-frames", "0"]
    jaxenv_command("train", "port:Port-v0", "--set", "goal=7.0", "--run-dir", "run", *short)
    score = "eval", "run", "--gymnasium", "--episodes", 2
    assert "--env port:Port-v0" in jaxenv_command(*score, check=False).stderr
    assert "in Gymnasium: 0.014 +/- 0.000" in jaxenv_command(*score, "--env", "port:Port-v0").stdout


ORIGINAL = """
import gymnasium

class Original(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(3)

    def __init__(self, goal=5.0):
        pass

    def reset(self, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.high, 1.0, False, False, {}

gymnasium.register("Twin-v0", Original, max_episode_steps=2, disable_env_checker=True)
"""
ITS_PORT = """
import jaxenv, twin
from tests.helpers import Counter

jaxenv.register("Twin-v0", Counter, goal=7.0)
"""
TINY = PPOConfig(total_steps=8, num_steps=4, num_minibatches=1, hidden_sizes=(4,))


@pytest.fixture
def twins(tmp_path, monkeypatch):
    """An original that has no render, and a port with its id that is another task."""
    (tmp_path / "twin.py").write_text(ORIGINAL)
    (tmp_path / "twin_port.py").write_text(ITS_PORT)
    monkeypatch.syspath_prepend(tmp_path)
    jaxenv.make("twin_port:Twin-v0")
    yield
    del sys.modules["twin"], sys.modules["twin_port"], registry.REGISTRY["Twin-v0"]
    del gymnasium.registry["Twin-v0"], gymnasium.registry["jaxenv/Twin-v0"]


def test_importing_a_port_does_not_change_what_the_originals_module_means(twins):
    ids = "twin:Twin-v0", "gymnasium:Twin-v0", "twin_port:Twin-v0", "Twin-v0"
    assert list(map(needs_bridge, ids)) == [True, True, False, False]


@pytest.mark.slow
def test_an_original_that_differs_from_its_port_gets_a_warning(twins):
    run = train("twin_port:Twin-v0", TINY, num_envs=2, progress=False)
    differences = r"goal is 7.0 here and 5.0 there; max_episode_steps .* 2 there; action_space .*Discrete\(3\) there"
    with pytest.warns(UserWarning, match=differences):
        assert evaluate_in_gymnasium(run, 1).returns.tolist() == [[2.0]]


@pytest.mark.slow
def test_a_gym_env_without_render_is_told_how_to_get_a_gif(twins, tmp_path, caplog):
    train("twin:Twin-v0", TINY, num_envs=2, parameters={"num_workers": 0}, run_dir=tmp_path / "a", progress=False)
    assert "There is no GIF of this run. For one, give the Gym env a render method" in caplog.text


@pytest.mark.slow
def test_one_worker_is_named_in_the_singular():
    with jaxenv.from_gym("CartPole-v1", 1, num_workers=1) as envs:
        assert repr(envs).endswith("on 1 worker process>")


def test_a_class_has_no_original_and_a_folder_is_no_run(home):
    run_with_a_module(home, env_id="run.task:Task")
    with pytest.raises(ValueError, match="register it under the original's id"):
        evaluate_in_gymnasium(load("run", "run.task:Task"))
    with pytest.raises(TypeError, match="Expected a Run"):
        evaluate_in_gymnasium("run")
