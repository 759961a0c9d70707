"""Parity with Gymnasium on real MuJoCo."""

import functools
import re

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from scipy import stats

import jaxenv
from tests.envs.real_mujoco import (
    PLANAR_IDS,
    PLANAR_V4_IDS,
    assert_same_steps,
    joined,
    our_steps,
    qvel_errors,
    real_env,
    real_steps,
    saturated_actions,
    varied_steps,
)
from tests.helpers import close, equal, key, marked, python


@functools.cache
def steps_of(env_id):
    return joined(*varied_steps(env_id, 1500).values())


@pytest.mark.parametrize("env_id", marked(PLANAR_IDS + PLANAR_V4_IDS, every_jax=["Hopper-v5"], slow=PLANAR_V4_IDS))
def test_one_step_from_mujocos_state(env_id, x64):
    """In float64 the largest errors are those of MuJoCo's solver, which stops at a tolerance."""
    outliers = 2 * env_id.startswith(("HalfCheetah", "InvertedDoublePendulum", "Walker2d-v4"))
    bounds = {"tolerance": 1e-10, "largest": 1e-5} if x64 else {"tolerance": 3e-4, "outliers": outliers}
    assert_same_steps(jaxenv.make(env_id), steps_of(env_id), **bounds)


def test_hoppers_self_contacts():
    real = steps_of("Hopper-v5")
    assert real["self_contact"].sum() > 50
    assert qvel_errors(jaxenv.make("Hopper-v5"), real)[real["self_contact"]].max() < 1e-3


def test_far_from_the_origin_float32_loses_nothing():
    real = steps_of("Hopper-v5")
    far = {**real, "qpos": real["qpos"] + 1e4 * np.eye(6)[0]}
    close(our_steps(jaxenv.make("Hopper-v5"), far)[1].reward, real["reward"], 1e-4)


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("Hopper-v5", {"healthy_state_range": (-3, 3), "healthy_z_range": (1, 9), "healthy_reward": 2.0}),
        ("Hopper-v5", {"terminate_when_unhealthy": False, "exclude_current_positions_from_observation": False}),
        ("Swimmer-v5", {"frame_skip": 2, "forward_reward_weight": 3.0, "ctrl_cost_weight": 1.0}),
        ("Reacher-v5", {"reward_dist_weight": 2.0, "reward_control_weight": 0.1}),
        ("Hopper-v4", {"healthy_state_range": (-3, 3), "healthy_z_range": (1, 9), "healthy_reward": 2.0}),
        *(
            pytest.param(env_id, keywords, marks=pytest.mark.slow)
            for env_id, keywords in [
                ("Walker2d-v4", {"terminate_when_unhealthy": False, "healthy_z_range": (1.1, 2)}),
                ("HalfCheetah-v4", {"forward_reward_weight": 3.0, "exclude_current_positions_from_observation": False}),
                ("Swimmer-v4", {"forward_reward_weight": 3.0, "ctrl_cost_weight": 1.0}),
            ]
        ),
    ],
)
def test_keywords_and_actions_out_of_bounds(env_id, keywords):
    def too_large(env):
        return lambda obs, t: 1.5 * env.action_space.sample()

    assert_same_steps(jaxenv.make(env_id, **keywords), real_steps(real_env(env_id, **keywords), too_large, 300), 1e-3)


@pytest.mark.parametrize("env_id", PLANAR_IDS + PLANAR_V4_IDS)
@pytest.mark.sampled
def test_starts(env_id):
    ours, theirs = jaxenv.make(env_id), real_env(env_id)
    rows = [(*theirs.reset(seed=i), theirs.data.qpos.copy(), theirs.data.qvel.copy()) for i in range(1000)]
    obs, info, qpos, qvel = jax.tree.map(lambda *values: np.array(values), *rows)
    state, our_obs = jax.jit(jax.vmap(ours.reset_to))(qpos, qvel)
    jax.tree.map(close, (our_obs, jax.vmap(ours.reset_info)(state)), (obs, info))
    state, _ = jax.jit(jax.vmap(ours.reset))(jax.random.split(key(), 4000))
    assert stats.ks_2samp(np.hstack([state.qpos, state.qvel]), np.hstack([qpos, qvel])).pvalue.min() > 1e-4


def test_a_start_beyond_the_slides_limit_observes_its_force():
    ours, theirs = jaxenv.make("InvertedDoublePendulum-v5"), gymnasium.make("InvertedDoublePendulum-v5").unwrapped
    theirs.set_state(qpos := np.array([0.9902, 0, 0]), qvel := np.zeros(3))
    assert -10 < theirs._get_obs()[-1] < -0.1
    close(ours.reset_to(qpos, qvel)[1], theirs._get_obs(), 1e-2)


def test_scales_are_edits_of_the_model():
    scales = {"gravity": 0.7, "mass": np.array([1.5, 0.8, 1, 2]), "friction": 1.3, "damping": 2.0, "gear": [1, 0.5, 1]}
    theirs = gymnasium.make("Hopper-v5").unwrapped
    model = theirs.model
    model.opt.gravity[:] *= scales["gravity"]
    model.body_mass[1:] *= scales["mass"]
    model.body_inertia[1:] *= scales["mass"][:, None]
    model.geom_friction[:, 0] *= scales["friction"]
    model.dof_damping[:] *= scales["damping"]
    model.actuator_gear[:, 0] *= scales["gear"]
    mujoco.mj_setConst(model, theirs.data)
    ours = jaxenv.make("Hopper-v5", **{f"{name}_scale": np.array(value, float) for name, value in scales.items()})
    assert_same_steps(ours, real_steps(theirs, saturated_actions, 600, stop_when_done=False), 1e-3)


def test_scales_for_each_instance_compile_once():
    env, traces = jaxenv.make("Hopper-v5", mass_scale=np.ones(4)), []

    @jax.jit
    def speeds(masses):
        traces.append(1)
        envs = jaxenv.vectorize(env, 2, per_env={"mass_scale": masses})
        return envs.step(envs.reset(key())[0], jnp.ones((2, 3)))[1].obs

    light, mixed = speeds(jnp.ones((2, 4))), speeds(jnp.ones((2, 4)).at[1].set(3))
    equal(mixed[0], light[0])
    assert np.abs(mixed[1] - light[1]).max() > 0.1
    assert len(traces) == 1


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "LunarLander-v3"])
@pytest.mark.sampled
def test_the_compiled_step_stays_small(env_id):
    envs = jaxenv.make_vec(env_id, 256)
    program = jax.jit(envs.step).lower(jax.eval_shape(envs.reset, key())[0], envs.action_space.sample(key(), 256))
    text = program.compile().as_text()
    assert "jaxenv_kernel" in text
    assert len(re.findall(r" fusion\(", text)) < 150


def test_neither_simulator_is_needed_at_run_time(tmp_path):
    program = """
import sys
sys.modules["mujoco"] = sys.modules["Box2D"] = None
import jax, jaxenv
for env_id in ("InvertedPendulum-v5", "LunarLander-v3"):
    env, key = jaxenv.make(env_id), jax.random.key(0)
    jax.eval_shape(lambda: env.step(key, env.reset(key)[0], env.action_space.sample(key)))
"""
    assert python(tmp_path, "-c", program).stderr == ""
