"""A run folder may come from anyone. These name a function that would make a marker folder."""

import argparse
import json
import os
import shutil
import sys

import pytest

import jaxenv
from jaxenv.cli import play
from jaxenv.cli.main import main
from jaxenv.core import registry
from jaxenv.training import load, train
from tests.helpers import ROOT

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
        play.run(argparse.Namespace(env="jaxenv/CartPole-v1", policy=folder, network=None, record=None))
    assert os.listdir(tmp_path) == ["run"]


@pytest.mark.parametrize(("name", "bridged"), [("Maze", False), ("Maze-v0", True)])
def test_a_package_is_not_run_as_a_program(name, bridged, tmp_path):
    with pytest.raises(ValueError, match="no place for an env"):
        load(edited_run(tmp_path, env_id=f"jaxenv.__main__:{name}", bridged=bridged)).evaluate()


def test_a_function_of_ones_own_is_called_once_it_is_registered(tmp_path, monkeypatch):
    run = load(edited_run(tmp_path, env_id=f"{__name__}:make_cartpole"))
    with pytest.raises(ValueError, match=r"jaxenv\.register\('MyEnv-v0', make_cartpole\)"):
        run.frozen_envs()
    monkeypatch.setitem(registry.REGISTRY, "MyEnv-v0", registry.Entry(make_cartpole, {}))
    assert run.frozen_envs().max_episode_steps == 500
