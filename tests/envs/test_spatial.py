"""Ant, the humanoids and Pusher, against Gymnasium on real MuJoCo."""

import functools

import jax
import mujoco
import numpy as np
import pytest
from scipy import stats

import jaxenv
from tests.envs import record_trained_states
from tests.envs.real_mujoco import (
    assert_same_steps,
    joined,
    our_steps,
    pushes,
    qvel_errors,
    real_env,
    real_steps,
    real_steps_from,
    saturated_actions,
    varied_steps,
)
from tests.helpers import SPATIAL_IDS, SPATIAL_V4_IDS, assert_errors_within, close, equal, key, marked, slow_but


@functools.cache
def steps_of(env_id):
    with np.load(record_trained_states.PATH) as stored:
        trained = [stored[f"{env_id.replace('-v4', '-v5')} {part}"] for part in record_trained_states.PARTS]
    return joined(*varied_steps(env_id, 400).values(), real_steps_from(real_env(env_id), *trained))


@pytest.mark.parametrize("env_id", marked(SPATIAL_IDS + SPATIAL_V4_IDS, every_jax=["Ant-v5"], slow=SPATIAL_V4_IDS))
def test_one_step_under_random_saturated_and_trained_policies(env_id, x64):
    if not x64:
        outliers = {"Humanoid": 3, "HumanoidStandup": 8}.get(env_id.partition("-")[0], 0)
        bounds = {"tolerance": 2e-4, "largest": 2e-3, "for_outputs": 2e-3, "outliers": outliers}
    elif env_id.startswith("Pusher"):  # MuJoCo's own collider is no nearer.
        bounds = {"tolerance": 1e-5, "largest": 2e-3, "for_outputs": 1e-5}
    else:
        bounds = {"tolerance": 1e-10, "for_outputs": 1e-9}
    assert_same_steps(jaxenv.make(env_id), steps_of(env_id), **bounds)


@pytest.mark.parametrize("env_id", ["HumanoidStandup-v5"])
def test_a_humanoid_touches_itself_and_no_instance_depends_on_the_others(env_id):
    env, real = jaxenv.make(env_id), steps_of(env_id)
    assert real["self_contact"].sum() > 100
    order = np.random.default_rng(0).permutation(len(real["qpos"]))
    equal(our_steps(env, jax.tree.map(lambda x: x[order], real))[1].obs, our_steps(env, real)[1].obs[order])


@pytest.mark.parametrize("env_id", ["Ant-v5"])
def test_far_from_the_origin_float32_moves_the_same(env_id):
    env, real = jaxenv.make(env_id), steps_of(env_id)
    equal(qvel_errors(env, {**real, "qpos": real["qpos"] + 1e3 * np.eye(15)[0]}), qvel_errors(env, real))


@pytest.mark.parametrize("x64", marked([False, True], slow=[True]), indirect=True)
def test_pushing_is_as_near_as_mujocos_own_tolerance(x64):
    theirs = real_env("Pusher-v5")
    real = pushes(theirs, 300)
    assert real["next_qvel"][:, 7:9].any(axis=1).mean() > 0.5
    errors = qvel_errors(jaxenv.make("Pusher-v5"), real)
    assert np.median(errors) < 1e-5
    assert_errors_within(errors, 2e-4, 5e-3)


_BARE_HUMANOID = {f"include_{part}_in_observation": False for part in ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")}
_WITH_POSITION = {"exclude_current_positions_from_observation": False}


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("Ant-v5", {"main_body": "aux_1", "contact_force_range": (-9, 3), "healthy_z_range": (0.4, 0.8)}),
        ("Ant-v5", {"include_cfrc_ext_in_observation": False, "terminate_when_unhealthy": False, **_WITH_POSITION}),
        ("Ant-v5", {"frame_skip": 2, "forward_reward_weight": 3.0, "healthy_reward": 2.0, "contact_cost_weight": 1.0}),
        ("Humanoid-v5", {"contact_cost_range": (0.1, 0.2), "healthy_z_range": (1.2, 1.4), **_BARE_HUMANOID}),
        ("HumanoidStandup-v5", {"impact_cost_weight": 1e-4, "impact_cost_range": (1, 5), **_WITH_POSITION}),
        ("Pusher-v5", {"reward_near_weight": 2.0, "reward_dist_weight": 3.0, "reward_control_weight": 1.0}),
        ("Ant-v4", {"use_contact_forces": True, "contact_force_range": (-9, 3), "healthy_z_range": (0.4, 0.8)}),
        ("Ant-v4", {"terminate_when_unhealthy": False, "healthy_z_range": (0.4, 0.8), **_WITH_POSITION}),
        ("Humanoid-v4", {"forward_reward_weight": 3.0, "healthy_z_range": (1.2, 1.4), **_WITH_POSITION}),
    ],
)
@pytest.mark.sampled
def test_keywords_and_actions_out_of_bounds(env_id, keywords):
    ours, theirs = jaxenv.make(env_id, **keywords), real_env(env_id, **keywords)
    assert ours.observation_space.shape == theirs.observation_space.shape
    real = real_steps(theirs, lambda env: lambda obs, t: 1.5 * env.action_space.sample(), 300)
    assert_same_steps(ours, real, 1e-3, for_outputs=5e-3, outliers=1)


@pytest.mark.parametrize("env_id", slow_but(SPATIAL_IDS + SPATIAL_V4_IDS, ["Humanoid-v5", "Pusher-v5"]))
def test_starts(env_id):
    ours, theirs = jaxenv.make(env_id), real_env(env_id)
    # Before Gymnasium 1.4, the info holds views of MuJoCo's arrays, which the next reset overwrites.
    rows = [jax.tree.map(np.copy, (*theirs.reset(seed=i), theirs.data.qpos, theirs.data.qvel)) for i in range(1000)]
    obs, info, qpos, qvel = jax.tree.map(lambda *values: np.array(values), *rows[:50])
    state, our_obs = jax.jit(jax.vmap(ours.reset_to))(qpos, qvel)
    close(our_obs, obs)
    jax.tree.map(close, jax.vmap(ours.reset_info)(state), info)
    state, _ = jax.jit(jax.vmap(ours.reset))(jax.random.split(key(), 4000))
    real = np.array([np.r_[row[2:]] for row in rows], np.float32)
    assert stats.ks_2samp(np.hstack([state.qpos, state.qvel]), real).pvalue.min() > 1e-4


@pytest.mark.parametrize("env_id", slow_but(["Ant-v5", "Humanoid-v5"], ["Ant-v5"]))
def test_scales_are_edits_of_the_model_and_vary_by_instance(env_id):
    draw, ours = np.random.default_rng(0), jaxenv.make(env_id)
    model = real_env(env_id).model
    shapes = {"gravity": (), "mass": model.nbody - 1, "friction": (), "damping": model.njnt, "gear": model.nu}
    scales = [{name: draw.uniform(0.6, 1.5, shape) for name, shape in shapes.items()} for _ in range(2)]
    reals = [real_steps(_scaled(real_env(env_id), **x), saturated_actions, 200, stop_when_done=False) for x in scales]

    def next_qvel(scales, qpos, qvel, action):
        env = ours.replace(**{f"{name}_scale": value for name, value in scales.items()})
        return env.simulate(env.reset_to(qpos, qvel)[0], action).qvel

    by_instance, real = jax.tree.map(lambda *both: np.repeat(both, 200, axis=0), *scales), joined(*reals)
    found = jax.jit(jax.vmap(next_qvel))(by_instance, real["qpos"], real["qvel"], real["action"])
    assert_errors_within(np.abs(found - real["next_qvel"]).max(axis=1), 5e-4, 5e-3, outliers=1)


def _scaled(env, gravity, mass, friction, damping, gear):
    model = env.model
    model.opt.gravity[:] *= gravity
    model.body_mass[1:] *= mass
    model.body_inertia[1:] *= mass[:, None]
    model.geom_friction[:, 0] *= friction
    model.dof_damping[:] *= damping[model.dof_jntid]
    model.actuator_gear[:, 0] *= gear
    mujoco.mj_setConst(model, env.data)
    return env
