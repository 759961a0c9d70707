import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from tests.helpers import Counter, Noisy, counters, equal, idle, idle_policy, key, random_policy


def collect(envs, policy, num_steps, **options):
    return jaxenv.rollout(envs, envs.reset(key())[0], policy, key(), num_steps, **options)


def counting_policy(key, carry, obs):
    return carry + 1, jnp.zeros(len(obs), int), {"before": carry}


def test_every_row_is_a_real_transition():
    envs = jaxenv.vectorize(Counter(), 2)
    _, traj = collect(envs, idle_policy(envs), 9)
    equal(traj.obs[:, 0, 0], [0, 1, 2] * 3)
    equal(traj.next_obs, traj.obs + 1)
    equal(traj.episode_return[traj.done], [3] * 6)
    equal(traj.episode_length[traj.done], [3] * 6)
    equal(traj.info["count"], traj.next_obs[..., 0])
    assert traj.extras is traj.final_carry is None


def test_a_rollout_goes_on_where_the_last_one_stopped():
    envs = jaxenv.vectorize(Noisy(), 4)
    state, first = collect(envs, idle_policy(envs), 4)
    _, second = jaxenv.rollout(envs, state, idle_policy(envs), key(1), 6)
    equal(np.concatenate([first.obs, second.obs]), collect(envs, idle_policy(envs), 10)[1].obs)


def test_the_policy_gets_a_new_key_each_step_unrelated_to_the_envs():
    envs = jaxenv.vectorize(Noisy(), 1000)
    _, traj = collect(envs, random_policy(envs), 3)
    assert np.abs(np.corrcoef([*traj.action[..., 0], traj.obs[0, :, 0]]) - np.eye(4)).max() < 0.12


def test_a_carry_returns_to_its_start_when_the_episode_ends():
    _, traj = collect(counters([2.0, 3.0]), counting_policy, 4, carry=jnp.array([10, 20]))
    equal(traj.extras["before"].T, [[10, 11, 10, 11], [20, 21, 22, 20]])
    equal(traj.final_carry, [10, 21])


def test_the_initial_carry_can_differ_from_the_first():
    _, traj = collect(counters([2.0]), counting_policy, 4, carry=jnp.array([7]), initial_carry=jnp.array([0]))
    equal(traj.extras["before"][:, 0], [7, 8, 0, 1])


def test_extras_need_no_memory():
    envs = counters([2.0])
    _, traj = collect(envs, lambda key, carry, obs: (carry, idle(envs), 2 * obs), 2, carry=())
    equal(traj.extras, 2 * traj.obs)


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit])
def test_a_rollout_too_large_for_memory_is_refused_with_its_size(wrap):
    envs = jaxenv.make_vec("CartPole-v1", 1000)
    with pytest.raises(MemoryError, match=r"1,000,000,000 steps of 1,000 instances needs 54,000.0 GB"):
        wrap(lambda: collect(envs, idle_policy(envs), 10**9))()


def test_an_outer_vmap_counts_towards_the_size():
    envs = jaxenv.make_vec("CartPole-v1", 1000)
    over_seeds = jax.vmap(jax.vmap(lambda k: jaxenv.rollout(envs, envs.reset(k)[0], idle_policy(envs), k, 10**6)))
    with pytest.raises(MemoryError, match=r"steps of 1,000,000 instances needs 50,004.0 GB"):
        jax.jit(over_seeds).lower(jax.random.split(key(), (100, 10)))


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        (lambda obs: obs, {}, r"policy\(key, obs\)"),
        (counting_policy, {}, r"pass carry=\(\)"),
        (counting_policy, {"carry": jnp.zeros(5)}, "one row for each of 2 instances"),
        (lambda key, carry, obs: (carry, obs), {"carry": ()}, r"return \(carry, actions, extras\)"),
        (lambda key, obs: 0, {}, r"actions must have shape \(2,\)"),
    ],
)
def test_a_bad_policy_is_refused(policy, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        collect(counters([2.0, 2.0]), policy, 3, **options)


def test_a_single_env_is_refused():
    with pytest.raises(TypeError, match="make_vec"):
        jaxenv.rollout(Counter(), None, counting_policy, key(), 3)


def test_a_policy_that_knows_its_initial_carry_returns_to_it():
    class Counts:
        def initial_carry(self, num_envs):
            return jnp.zeros(num_envs)

        def __call__(self, key, carry, obs):
            return carry + 1, jnp.zeros(1, int), carry

    _, traj = collect(counters([2.0]), Counts(), 4, carry=jnp.array([7.0]))
    equal(traj.extras[:, 0], [7, 8, 0, 1])
