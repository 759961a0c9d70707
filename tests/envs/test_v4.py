"""Gymnasium's -v4 ids. Their steps and starts are in test_planar.py and test_spatial.py."""

import dataclasses
import inspect
import json

import gymnasium
import jax
import mujoco
import numpy as np
import pytest

import jaxenv
from jaxenv.cli.main import main
from jaxenv.core import registry
from jaxenv.envs.mujoco.gymnasium.base import GymnasiumTask
from jaxenv.training import PPOConfig, load, train, tuned_config
from tests.envs import record_pusher_v4
from tests.envs.real_mujoco import made_by_gymnasium, our_steps, real_env, real_steps_from
from tests.helpers import V4_IDS, close, key

pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date")
TINY = PPOConfig(total_steps=64, num_steps=4, num_minibatches=2, hidden_sizes=(4,))


def test_all_of_gymnasiums_are_native():
    theirs = [x.id for x in gymnasium.registry.values() if x.version == 4 and "envs.mujoco" in str(x.entry_point)]
    assert sorted(theirs) == sorted(V4_IDS)


@pytest.mark.parametrize("name", V4_IDS)
def test_the_keywords_the_camera_and_the_recipe(name):
    ours, theirs = jaxenv.make(name), made_by_gymnasium(name).unwrapped
    own = {x.name for x in dataclasses.fields(ours)} - {x.name for x in dataclasses.fields(GymnasiumTask)}
    assert own == set(inspect.signature(type(theirs)).parameters) - {"xml_file", "kwargs"}
    assert (ours.dt, ours.render_fps) == (theirs.dt, theirs.metadata["render_fps"])
    camera = {x: value for x, value in (theirs.mujoco_renderer.default_cam_config or {}).items() if x != "trackbodyid"}
    assert ours.free_camera.keys() == camera.keys()
    for setting, value in camera.items():
        close(ours.free_camera[setting], value)
    assert tuned_config(name) == tuned_config(name.replace("-v4", "-v5"))


def test_what_only_v5_takes_is_refused():
    with pytest.raises(TypeError, match="no parameter 'include_cfrc_ext_in_observation'"):
        jaxenv.make("Ant-v4", include_cfrc_ext_in_observation=True)
    with pytest.raises(TypeError, match="no parameter 'reward_dist_weight'"):
        jaxenv.make_vec("Reacher-v4", 2, per_env={"reward_dist_weight": np.ones(2)})
    with pytest.raises(ValueError, match="Leave dof_frictionloss out"):
        jaxenv.make("InvertedDoublePendulum-v4", dof_frictionloss=np.array([0, 1.0, 0]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Reacher-v4", "Ant-v4", "Humanoid-v4", "Pusher-v4"])
def test_an_episode_carries_the_lagging_positions_as_gymnasium_does(name):
    """The one-step tests copy those positions from MuJoCo."""
    ours, theirs = jaxenv.make(name), real_env(name)
    theirs.reset(seed=0)
    theirs.action_space.seed(0)
    state, step = jax.jit(ours.reset_to)(theirs.data.qpos, theirs.data.qvel)[0], jax.jit(ours.step)
    for _ in range(10):
        state, ts = step(key(), state, action := theirs.action_space.sample())
        _, reward, _, _, info = theirs.step(action)
        jax.tree.map(lambda x, y: close(x, y, 1e-3), (ts.reward, dict(ts.info)), (reward, info))


@pytest.mark.slow
def test_an_id_from_mujoco_py_points_to_v4():
    with pytest.raises(jaxenv.BridgeError, match="It has Hopper-v4, in which"):
        train("Hopper-v3", parameters={"num_workers": 0})


@pytest.mark.slow
def test_pusher_is_that_of_mujoco_2():
    with np.load(record_pusher_v4.PATH) as stored:
        real = dict(stored)
    edited = real_env("Pusher-v4")  # The other tests' reference lacks only MuJoCo 2's search for contacts.
    edited.model.opt.ccd_iterations, edited.model.opt.ccd_tolerance = 50, 1e-6
    edited.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_NATIVECCD | mujoco.mjtDisableBit.mjDSBL_MULTICCD
    close(real_steps_from(edited, real["qpos"], real["qvel"], real["action"])["next_qvel"], real["next_qvel"])
    state, ts = our_steps(jaxenv.make("Pusher-v4"), real)
    errors, is_pushed = np.abs(state.qvel - real["next_qvel"]).max(axis=1), real["next_qvel"][:, 7:9].any(axis=1)
    assert is_pushed.sum() > 80
    assert errors[~is_pushed].max() < 1e-3
    assert (np.quantile(errors[is_pushed], [0.5, 0.9, 1]) < [1e-2, 0.1, 0.6]).all()
    close(ts.reward, real["reward"])


@pytest.mark.slow
def test_a_run_that_began_on_the_bridge_stays_there(tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as before:
        before.delitem(registry.REGISTRY, "Hopper-v4")
        options = {"num_envs": 4, "parameters": {"num_workers": 0}, "gif_frames": 0}
        returns = train("Hopper-v4", TINY, run_dir=tmp_path, progress=False, **options).evaluate(2).returns
    close(load(tmp_path).evaluate(2).returns, returns)
    monkeypatch.setattr("jaxenv.runtime.configure.enable_cache", lambda folder: None)
    assert main(["train", "Hopper-v4", "--resume", str(tmp_path), "--total-steps", "128", "--gif-frames", "0"]) == 0
    assert "through the bridge" in capsys.readouterr().err
    assert json.loads((tmp_path / "config.json").read_text())["bridged"]


@pytest.mark.slow
def test_a_new_run_is_native_and_scores_alike_in_gymnasium(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxenv.runtime.configure.enable_cache", lambda folder: None)
    run = train("InvertedPendulum-v4", TINY, num_envs=4, run_dir=tmp_path, gif_frames=0, progress=False)
    assert not run._spec.bridged
    result = run.evaluate(100)
    np.testing.assert_array_equal(result.returns, result.lengths)  # -v5 would withhold the last step's reward.
    assert main(["eval", str(tmp_path), "--gymnasium"]) == 0
    assert float(capsys.readouterr().out.split(": ")[-1].split()[0]) == pytest.approx(
        float(result.returns.mean()), rel=0.2
    )
