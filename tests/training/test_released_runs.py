"""Unfinished runs that releases wrote. Neither they nor their records may ever be written anew.

Each was stopped one iteration before its end, in mid-episode, and some of the landers are on their legs. The JSON file
beside a folder has what its release got by resuming it. Those in released_runs, of format 1, also have what it read.
"""

import json
import re
import shutil

import chex
import jax
import numpy as np
import pytest

import jaxenv
from jaxenv.core.stored import RENAMED_FIELDS
from jaxenv.envs.mujoco.stored import MujocoFamily
from jaxenv.training import load, train
from jaxenv.training.runs.arrays import from_arrays
from jaxenv.training.runs.run import envs_for
from tests.helpers import ROOT, close, key, slow_but

RUNS = ROOT / "tests/training/released_runs"
ENV_IDS = ["LunarLander-v3", "Hopper-v5", "SimpleSpread-v4", "BipedalWalker-v3", "Pusher-v5"]  # Two are bridged.
LATER = [f"format_2/{name}" for name in ("robot", "servos", "lander", "walker", "finger")]
LATER += [f"format_3/{name}" for name in ("robot", "lander", "sweep")]
OUTCOMES = ("obs", "episode_number", "episode_length", "episode_return")
GAINED = (".status", ".began_badly")  # Fields that a stored state may lack. They are zero in these runs.
ROUNDING = 1e-3  # What float32 physics may drift by in an iteration's four steps.


def is_packed(node):
    return hasattr(node, "unpack")


def env_state(run):
    """The checkpoint's instances as today's code reads them, with each column of a packed array under its own name."""
    with envs_for(run, 0, run._spec.num_envs) as envs:
        template, _ = jax.eval_shape(envs.reset, key())
    arrays = {name: x[0] for name, x in run._arrays.items() if name.startswith("env_state")}
    state = from_arrays(arrays, {"env_state": template})["env_state"]
    unpacked = jax.tree.map(lambda node: node.unpack() if is_packed(node) else node, state, is_leaf=is_packed)
    leaves = jax.tree.leaves_with_path(unpacked)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}
    assert not any(x.any() for name, x in named.items() if name.endswith(GAINED))
    return {name: x for name, x in named.items() if "spare" not in name and not name.endswith(GAINED)}


def outcome(run):
    """Where the last iteration left the episodes, and its metrics."""
    episodes = {name: x for name, x in env_state(run).items() if name.rpartition(".")[2] in OUTCOMES}
    return episodes | {name: column[-1] for name, column in run.metrics.items() if name != "seconds"}


def renamed(name):
    return ".".join(RENAMED_FIELDS.get(field) or field for field in name.split("."))


def recorded(env_id, part):
    return {renamed(name): x for name, x in json.loads((RUNS / f"{env_id}.json").read_text())[part].items()}


def assert_same(actual, expected, tolerance):
    for name, values in expected.items():
        wanted = np.array(values, float)  # The file has null for NaN.
        np.testing.assert_allclose(np.array(actual[name], float), wanted, tolerance, tolerance, err_msg=name)


def layout(run):
    names = [name for name in run._arrays if not re.search(r"^metrics\.|\.spare", name) and not name.endswith(GAINED)]
    return {renamed(name): (run._arrays[name].shape, run._arrays[name].dtype) for name in names}


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_every_stored_number_keeps_its_meaning(env_id):
    state, expected = env_state(load(RUNS / env_id)), recorded(env_id, "stored")
    assert list(state) == list(expected)  # In order, since values cannot tell apart two columns that are equal.
    assert_same(state, expected, 1e-7)


@pytest.mark.parametrize("env_id", [ENV_IDS[0], *(pytest.param(x, marks=pytest.mark.slow) for x in ENV_IDS[1:])])
def test_a_run_goes_on_as_it_did_in_its_release(env_id, tmp_path, monkeypatch):
    """Native episodes go on from where they were. A bridge starts new ones, from the checkpoint's key."""
    monkeypatch.setattr("jaxenv.training.trainer.save_pictures", lambda *_: None)  # They take long to compile.
    folder = shutil.copytree(RUNS / env_id, tmp_path / "run")
    stopped = load(folder)
    resumed = train(env_id, seed=stopped.seeds[0], run_dir=folder, resume=True, progress=False)
    assert layout(resumed) == layout(stopped)  # So no stored array went unread.
    assert json.loads((folder / "config.json").read_text())["format_version"] == 3
    assert_same(load(folder)._arrays, resumed._arrays, 0)
    assert_same({name: column[:-1] for name, column in resumed.metrics.items()}, stopped.metrics, 0)
    assert_same(outcome(resumed), recorded(env_id, "resumed"), ROUNDING)


@pytest.mark.parametrize("name", slow_but(LATER, ["format_2/servos", "format_3/robot"]))
def test_a_run_of_a_later_format_goes_on_as_it_did(name, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxenv.training.trainer.save_pictures", lambda *_: None)  # They take long to compile.
    folder = shutil.copytree(RUNS.parent / name, tmp_path / "run")
    stopped = load(folder)
    resumed = train(stopped._spec.env_id, run_dir=folder, resume=True, progress=False, gif_frames=0)
    chex.assert_trees_all_equal_shapes(load(folder).policy, stopped.policy)
    for array, values in json.loads((RUNS.parent / f"{name}.json").read_text()).items():
        close(resumed._arrays[array], values, ROUNDING)


def test_the_parameters_of_an_older_run_make_the_task_that_it_learned():
    current_parameters, walker = MujocoFamily().current_parameters, "dm_control/walker-walk-v0"
    coarse = jaxenv.make(walker)._model._replace(timestep=0.005)
    assert current_parameters(walker, {"frame_skip": 2}, {}, None) == {"physics_steps": 2}
    assert current_parameters(walker, {}, {"env.frame_skip": "10"}, coarse) == {"physics_steps": 10}
    assert current_parameters(walker, {}, {"env.frame_skip": "5", "env.physics_steps": "None"}, coarse) == {}
    assert current_parameters("HumanoidStandup-v5", {"uph_cost_weight": 2.0}, {}, None) == {}
