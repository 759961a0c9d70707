"""Gradients through whole tasks: their own code, the vector layer, wrappers and devices."""

import jax
import numpy as np
import pytest

import jaxenv
from jaxenv import wrappers
from tests.helpers import close, equal, key


def total(envs, actions, state=None):
    """The sum of a rollout's rewards and observations."""

    def step(state, action):
        state, ts = envs.step(state, action)
        return state, ts.reward.sum() + sum(x.sum() for x in jax.tree.leaves(ts.obs))

    return jax.lax.scan(step, envs.reset(key())[0] if state is None else state, actions)[1].sum()


def some_actions(envs, num_steps):
    shape = num_steps, envs.num_envs, *envs.action_space.shape
    return np.random.default_rng(0).uniform(-0.3, 0.3, shape).astype(np.float32)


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
    assert_gradient_is_the_difference(through, x, 2.0**-14, 2e-2)


@pytest.mark.slow
def test_devices_give_the_same_gradient():
    def gradient(devices):
        def through(scale, actions):
            return total(jaxenv.make_vec("Hopper-v5", 8, devices=devices, gear_scale=scale), actions)

        return jax.jit(jax.grad(through, (0, 1)))(1.0, some_actions(jaxenv.make_vec("Hopper-v5", 8), 3))

    jax.tree.map(lambda *both: close(*both, 1e-4), gradient(jax.devices()), gradient(None))


@pytest.mark.slow
def test_an_instance_that_diverges_does_not_spoil_the_gradient():
    def through(scale, actions, state):
        return total(jaxenv.make_vec("Hopper-v5", 4, mass_scale=scale), actions, state)

    envs, gradient = jaxenv.make_vec("Hopper-v5", 4), jax.jit(jax.grad(through, (0, 1)))
    state, actions = envs.reset(key())[0], some_actions(envs, 3)
    physics = state.episode.env_state
    wild = state._replace(episode=state.episode._replace(env_state=physics._replace(qvel=physics.qvel.at[1].set(1e30))))
    by_scale, by_actions = gradient(1.0, actions, wild)
    assert np.isfinite(by_scale)
    equal(by_actions[0, 1], 0)
    assert np.isfinite(by_actions).all()
    equal(by_actions[:, [0, 2, 3]], gradient(1.0, actions, state)[1][:, [0, 2, 3]])
