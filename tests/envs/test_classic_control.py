"""Parity with Gymnasium, stepped from the same states."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxenv
from tests.helpers import close, equal, key, optimized

NUM_STATES = 4000
# The corners of a box around every state that an episode can reach.
BOXES = {
    "CartPole-v1": ([-2.5, -4, -0.22, -4], [2.5, 4, 0.22, 4]),
    "Pendulum-v1": ([-np.pi, -8], [np.pi, 8]),
    "Acrobot-v1": ([-np.pi, -np.pi, -4 * np.pi, -9 * np.pi], [np.pi, np.pi, 4 * np.pi, 9 * np.pi]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
}
CASES = [
    *((env_id, {}) for env_id in BOXES),
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {"g": 3.7}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
]


def states_anywhere(env_id):
    low, high = BOXES[env_id]
    return np.random.default_rng(0).uniform(low, high, (NUM_STATES, len(low))).astype(np.float32)


def states_visited(env_id):
    """By Gymnasium, under random actions and under a push along the motion, which builds up energy."""
    env, states = gymnasium.make(env_id), []
    env.reset(seed=0)
    env.action_space.seed(0)
    for t in range(NUM_STATES):
        states.append(np.array(env.unwrapped.state))
        action, forwards = env.action_space.sample(), states[-1][-1] > 0
        if t % 2000 >= 1000:
            space = env.action_space
            action = forwards * (space.n - 1) if action.shape == () else space.high if forwards else space.low
        if any(env.step(action)[2:4]):
            env.reset()
    return np.array(states, np.float32)


def step_both(env_id, parameters, states):
    """Our observations, rewards and terminations, and Gymnasium's."""
    ours, theirs = jaxenv.make(env_id, **parameters), gymnasium.make(env_id, **parameters).unwrapped
    actions = np.asarray(ours.action_space.sample(key(), len(states)))
    actions = actions * np.float32(1.5) if actions.ndim == 2 else actions  # Some are out of bounds.

    def step(values, action):
        state, _ = ours.reset(key())
        _, ts = ours.step(key(), state._replace(**dict(zip(state._fields, values, strict=False))), action)
        return ts.obs, ts.reward, ts.terminated

    expected = []
    for state, action in zip(states, actions, strict=True):
        theirs.state, theirs.steps_beyond_terminated = state.astype(np.float64), None
        expected.append(theirs.step(action)[:3])
    return optimized(jax.vmap(step))(jnp.asarray(states, float), actions), map(np.array, zip(*expected, strict=True))


def assert_same_steps(env_id, parameters, states, tolerance):
    (obs, reward, terminated), (their_obs, their_reward, their_terminated) = step_both(env_id, parameters, states)
    close(obs, their_obs, tolerance)
    close(reward, their_reward, tolerance)
    equal(terminated, their_terminated)
    assert their_terminated.any() or env_id == "Pendulum-v1" or parameters


@pytest.mark.parametrize(("env_id", "parameters"), CASES)
def test_float32_steps_match_along_episodes(env_id, parameters):
    assert_same_steps(env_id, parameters, states_visited(env_id), 1e-5)


@pytest.mark.parametrize(("env_id", "parameters"), [case for case in CASES if case[0] != "Acrobot-v1"])
def test_float32_steps_match_anywhere(env_id, parameters):
    assert_same_steps(env_id, parameters, states_anywhere(env_id), 1e-5)


@pytest.mark.parametrize("env_id", BOXES)
@pytest.mark.sampled
def test_float64_steps_match_anywhere_to_the_observations_rounding(env_id):
    with jax.enable_x64(True):
        assert_same_steps(env_id, {}, states_anywhere(env_id), 2e-7)


@pytest.mark.parametrize("env_id", BOXES)
@pytest.mark.sampled
def test_starts_have_gymnasiums_distribution(env_id):
    ours = np.asarray(jaxenv.make_vec(env_id, 10_000).reset(key())[1])
    env = gymnasium.make(env_id).unwrapped
    env.reset(seed=0)
    theirs = np.array([env.reset()[0] for _ in range(10_000)])
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-3
    varying = ours[:, ours.std(axis=0) > 0]
    assert np.abs(np.corrcoef(varying.T) - np.eye(varying.shape[1])).max() < 0.05
