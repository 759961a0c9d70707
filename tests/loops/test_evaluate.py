import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from tests.helpers import Counter, Noisy, close, counters, equal, idle_policy, key


def score(envs, num_episodes, **options):
    return jaxenv.evaluate(envs, idle_policy(envs), key(), num_episodes, **options)


def test_short_episodes_are_not_favoured():
    result = score(counters([2.0, 100.0]), 10)
    assert result.lengths.mean() == result.returns.mean() == 51


@pytest.mark.parametrize(("num_episodes", "lengths"), [(2, [1, 2]), (7, [1, 2, 3, 1, 2, 3, 1])])
def test_exactly_the_episodes_asked_for(num_episodes, lengths):
    equal(score(counters([1.0, 2.0, 3.0]), num_episodes).lengths, lengths)


def test_max_steps_cuts_each_episode():
    equal(score(counters([2.0, 5.0, np.inf]), 6, max_steps=5).returns, [2, 5, 5, 2, 5, 5])


@pytest.mark.parametrize("limit", [None, 2**31 - 1])
def test_an_endless_episode_is_an_error_and_no_hang(limit):
    envs = counters([2.0, np.inf], max_episode_steps=limit)
    with pytest.raises(RuntimeError, match="max_steps="):
        score(envs, 2)
    equal(jax.jit(lambda: score(envs, 2))().returns, [2, np.nan])


def test_a_policy_with_memory_starts_each_episode_afresh():
    class PaysAction(Counter):
        def step(self, key, state, action):
            state, ts = super().step(key, state, action)
            return state, ts.replace(reward=action)

    def only_first_step(key, carry, obs):
        return jnp.zeros_like(carry), carry, None

    ones = jnp.ones(2, int)
    for options in ({"carry": ones}, {"carry": ones, "max_steps": 2}, {"carry": 0 * ones, "initial_carry": ones}):
        envs = jaxenv.vectorize(PaysAction(), 2)
        equal(jaxenv.evaluate(envs, only_first_step, key(), 6, **options).returns, [1] * 6)


@pytest.mark.slow
def test_the_same_on_several_devices():
    one, four = (score(jaxenv.vectorize(Noisy(), 8, devices=devices), 21) for devices in (None, jax.devices()))
    close(one.returns, four.returns)


def test_more_episodes_than_can_be_counted_are_refused():
    envs = counters([2.0])
    with pytest.raises(ValueError, match="num_episodes must be at most 2,147,483,647"):
        jaxenv.evaluate(envs, idle_policy(envs), key(), 10**11)
