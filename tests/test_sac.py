"""The targets, the buffer and the refusals of examples/sac.py."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from examples import sac
from jaxenv import spaces
from tests.helpers import Counter, Fragile, close, equal, idle_policy, key


def windows(env, num_steps, n, **options):
    """Of one instance, with a discount of 0.5."""
    envs = jaxenv.vectorize(env, 1, **options)

    def collect(key):
        _, traj = jaxenv.rollout(envs, envs.reset(key)[0], idle_policy(envs), key, num_steps)
        return sac.n_step_transitions(traj, n, 0.5)

    return jax.device_get(jax.jit(collect)(key()))


def targets(batch):
    """With V(s) = s."""
    return (batch.reward + batch.discount * batch.next_obs[:, 0]).tolist()


@pytest.mark.parametrize(
    ("n", "expected"), [(1, [1.5, 2, 2.5]), (2, [2, 2.25, 2.5]), (3, [2.125, 2.25, 2.5]), (5, [2.125, 2.25, 2.5])]
)
def test_a_time_limit_ends_a_window_and_is_bootstrapped_from_the_final_observation(n, expected):
    batch = windows(Counter(), 6, n)
    assert targets(batch) == 2 * expected
    equal(batch.obs[:, 0], [0, 1, 2, 0, 1, 2])
    assert batch.trusted.all()


@pytest.mark.parametrize("limit", [None, 3], ids=["alone", "on the limit"])
def test_a_termination_ends_a_window_and_is_not_bootstrapped(limit):
    assert targets(windows(Counter(goal=3), 6, 2, max_episode_steps=limit)) == 2 * [2, 1.5, 1]


def test_a_window_stops_at_the_end_of_the_rollout():
    batch = windows(Counter(), 4, 3, max_episode_steps=None)
    equal(batch.next_obs[:, 0], [3, 4, 4, 4])
    assert targets(batch) == [2.125, 2.25, 2.5, 3]


def test_a_window_that_holds_a_failed_step_is_not_trusted():
    batch = windows(Fragile(spoils="reward"), 5, 2)
    equal(batch.trusted, [True, False, False, True, True])
    assert np.isfinite(targets(batch)).all()


def test_the_buffer_gives_only_what_it_holds_as_it_fills_and_wraps_round():
    envs = jaxenv.vectorize(Counter(), 2, max_episode_steps=None)

    @jax.jit
    def collect(state):
        state, traj = jaxenv.rollout(envs, state, idle_policy(envs), key(), 3)
        return state, sac.n_step_transitions(traj, 2, 0.5)

    state, _ = envs.reset(key())
    buffer = sac.Buffer.empty(collect(state)[1], 2)
    sample = jax.jit(lambda buffer: buffer.sample(key(), 300))
    for held in [range(3), range(6), range(3, 9), range(6, 12)]:
        state, new = collect(state)
        buffer = jax.jit(sac.Buffer.add)(buffer, new)
        batch = jax.device_get(sample(buffer))
        expected = {(s, 1 + (s + 1) / 2 if s % 3 == 2 else 1.5 + (s + 2) / 4) for s in held}
        assert set(zip(batch.obs[:, 0].tolist(), targets(batch), strict=True)) == expected


def test_the_moments_are_those_of_all_batches():
    batches = np.random.default_rng(0).normal(np.arange(3)[:, None, None], 2, (3, 50, 2)).astype(np.float32)
    moments = sac.Moments(np.zeros(2), np.ones(2))
    for count, batch in enumerate(batches, start=1):
        moments = moments.updated(batch, 1 / count)
    close(moments, [batches.mean(axis=(0, 1)), batches.var(axis=(0, 1))])


class Echo(jaxenv.Env):
    """Observes its last action, beside a secret."""

    actions: spaces.Space = jaxenv.field(default=spaces.Box(-1, 1, (1,)), static=True)

    @property
    def action_space(self):
        return self.actions

    @property
    def observation_space(self):
        action = spaces.Box(-np.inf, np.inf, self.actions.shape)
        return spaces.Dict({"action": action, "privileged_state": spaces.Box(0, 9, (1,))})

    def reset(self, key):
        return (), self.observe(jnp.zeros(self.actions.shape))

    def step(self, key, state, action):
        return state, jaxenv.TimeStep(obs=self.observe(action), reward=0.0, terminated=False)

    def observe(self, action):
        return {"action": action.astype(jnp.float32), "privileged_state": jnp.full(1, 7, jnp.float32)}


def test_actions_span_any_box_and_the_policy_sees_no_privileged_state():
    box = spaces.Box(np.array([[0, -3], [5, -np.inf]]), np.array([[4, -1], [5, np.inf]]))
    envs = sac.prepared(jaxenv.vectorize(Echo(actions=box), 3), max_action=10)
    actions = np.repeat(np.float32([[-1], [0], [1]]), 4, axis=1)
    obs = jax.jit(lambda key: envs.step(envs.reset(key)[0], actions)[1].obs)(key())
    equal(obs, [[0, -3, 5, -10], [2, -2, 5, 0], [4, -1, 5, 10]])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (spaces.Discrete(2), "Box of floats"),
        (spaces.Box(0, 3, (1,), np.int32), "Box of floats"),
        (spaces.Box(0, np.inf, (1,)), "--max-action"),
        (spaces.Box(-1, 1, (64, 64)), "pictures"),
    ],
)
def test_an_unsupported_space_is_refused(actions, message):
    with pytest.raises(ValueError, match=message):
        sac.prepared(jaxenv.vectorize(Echo(actions=actions), 1))


@pytest.mark.parametrize("setting", [{"n_step": 17}, {"batch_size": 0}, {"gamma": 1.5}, {"tau": np.nan}], ids=str)
def test_a_setting_out_of_range_is_refused(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        sac.Config(**setting)
