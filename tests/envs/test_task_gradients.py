"""Gradients through whole tasks: their own code, the vector layer, wrappers and devices."""

import jax
import numpy as np
import pytest

import jaxenv
from jaxenv import wrappers
from tests.helpers import close, equal, key

TASKS = {
    "LunarLander-v3": {"continuous": True},
    **{x: {} for x in ("BipedalWalker-v3", "Reacher-v5", "PandaLift-v0")},
    **{f"dm_control/{x}-v0": {} for x in ("finger-spin", "fish-swim", "ball_in_cup-catch", "point_mass-hard")},
}


def total(envs, actions, state=None):
    """The sum of a rollout's rewards and observations."""

    def step(state, action):
        state, ts = envs.step(state, action)
        return state, ts.reward.sum() + sum(x.sum() for x in jax.tree.leaves(ts.obs))

    return jax.lax.scan(step, envs.reset(key())[0] if state is None else state, actions)[1].sum()


def some_actions(envs, num_steps):
    shape = num_steps, envs.num_envs, *envs.action_space.shape
    return np.float32(np.random.default_rng(0).integers(-1200, 1200, shape) / 4096)


def assert_gradient_is_the_difference(function, x, step, tolerance):
    """Along a direction, in float64. The actions are rounded to float32, so each moves by a power of two."""
    way = jax.tree.map(lambda leaf: np.random.default_rng(1).choice([-1.0, 1.0], np.shape(leaf)), x)
    with jax.enable_x64(True):
        both = jax.jit(jax.value_and_grad(function))
        above, below = (both(jax.tree.map(lambda a, b, h=h: a + h * b, x, way))[0] for h in (step, -step))
        slopes = jax.tree.map(np.vdot, both(x)[1], way)
    np.testing.assert_allclose(sum(jax.tree.leaves(slopes)), (float(above) - float(below)) / (2 * step), rtol=tolerance)


@pytest.mark.slow
def test_through_resets_wrappers_and_parameters():
    def through(x):
        envs = jaxenv.make_vec(
            "Hopper-v5", 4, max_episode_steps=3, per_env={"mass_scale": x["mass"]}, reset_noise_scale=x["noise"]
        )
        envs = wrappers.FrameStack(wrappers.ActionRepeat(wrappers.ClipAction(envs), 2), 2)
        return total(envs, x["actions"])

    x = {
        "mass": np.linspace(0.8, 1.2, 4),
        "noise": 0.01,
        "actions": some_actions(jaxenv.make_vec("Hopper-v5", 4), 5).astype(float),
    }
    assert_gradient_is_the_difference(through, x, 2.0**-22, 1e-3)


@pytest.mark.slow
def test_devices_give_the_same_gradient():
    def gradient(devices):
        def through(scale, actions):
            return total(jaxenv.make_vec("Hopper-v5", 8, devices=devices, gear_scale=scale), actions)

        return jax.jit(jax.grad(through, (0, 1)))(1.0, some_actions(jaxenv.make_vec("Hopper-v5", 8), 3))

    jax.tree.map(lambda *both: close(*both, 1e-4), gradient(jax.devices()), gradient(None))


@pytest.mark.slow
@pytest.mark.every_jax
@pytest.mark.parametrize("fault", ["speed", "action"])
def test_a_step_that_cannot_be_trusted_does_not_spoil_the_gradient(fault):
    """The task's own code has sines and squares, which would multiply a zero by NaN."""

    def through(scale, actions, state):
        envs = jaxenv.make_vec("Reacher-v5", 4, mass_scale=scale, reward_control_weight=scale)
        return total(envs, actions, state)

    envs, gradient = jaxenv.make_vec("Reacher-v5", 4), jax.jit(jax.grad(through, (0, 1)))
    state, actions = envs.reset(key())[0], some_actions(envs, 3)
    physics, wild, bad = state.episode.env_state, state, actions.copy()
    if fault == "speed":
        physics = physics._replace(qvel=physics.qvel.at[1].set(1e30))
        wild = state._replace(episode=state.episode._replace(env_state=physics))
    else:
        bad[0, 1] = np.nan
    by_scale, by_actions = gradient(1.0, bad, wild)
    assert np.isfinite(by_scale)
    equal(by_actions[0, 1], 0)
    assert np.isfinite(by_actions).all()
    equal(by_actions[:, [0, 2, 3]], gradient(1.0, actions, state)[1][:, [0, 2, 3]])


def _gaps_to_differences(envs, rounds):
    """For each instance and round of three steps: the gap between the gradient and a difference along a direction.

    It is relative to the gradient's length. The first instance's actions are zero, and each round begins later.
    """

    def rewards(actions, state):
        def step(state, action):
            state, ts = envs.step(state, action)
            return state, ts.reward + sum(x.reshape(envs.num_envs, -1).sum(axis=1) for x in jax.tree.leaves(ts.obs))

        state, each = jax.lax.scan(step, state, actions)
        return each.sum(), (each.sum(axis=0), state)

    is_fine = all(x.dtype == np.float64 for x in jax.tree.leaves(jax.eval_shape(envs.reset, key())[1]))
    size = 2.0**-20 if is_fine else 2.0**-13
    gradient, state, gaps = jax.jit(jax.grad(rewards, has_aux=True)), jax.jit(envs.reset)(key())[0], []
    actions = some_actions(envs, 3).astype(envs.action_space.dtype)
    actions[:, 0], way = 0, np.random.default_rng(1).choice([-size, size], actions.shape).astype(actions.dtype)
    for _ in range(rounds):
        above, below = (np.float64(gradient(actions + x, state)[1][0]) for x in (way, -way))
        slopes, (_, state) = jax.device_get(gradient(actions, state))
        assert np.isfinite(slopes).all()
        misses = (slopes * way).sum(axis=(0, 2)) - (above - below) / 2
        gaps.append(np.abs(misses) / (size * np.sqrt(np.square(slopes).sum(axis=(0, 2))) + 1e-12))
    return np.array(gaps)


@pytest.mark.parametrize("env_id", TASKS)
@pytest.mark.slow
def test_a_tasks_gradient_is_the_difference_of_its_steps(env_id):
    with jax.enable_x64(True):
        gaps = _gaps_to_differences(jaxenv.make_vec(env_id, 8, **TASKS[env_id]), rounds=30)
    assert np.median(gaps) < 1e-2
    assert np.quantile(gaps[:, 1:], 0.75) < 0.1
