import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.wrappers import FrameStack, NormalizeObservation, NormalizeReward, TransformObservation
from jaxenv.wrappers.statistics import RunningStatistics
from tests.helpers import Noisy, close, counters, equal, idle, idle_policy, key, play, scan


def test_observations_are_standardised_by_all_that_policies_have_seen():
    raw = jaxenv.vectorize(Noisy(), 8, per_env={"scale": np.arange(8)})
    seen = np.concatenate([raw.reset(key())[1], *play(raw, 10).obs])
    ts = play(NormalizeObservation(raw), 10)
    close(ts.obs[-1], (seen[-8:] - seen.mean(0)) / seen.std(0), 1e-4)
    close(ts.final_obs[-1], (np.asarray(play(raw, 10).final_obs[-1]) - seen.mean(0)) / seen.std(0), 1e-4)


def test_only_active_and_restarted_instances_are_counted():
    envs = NormalizeObservation(counters([9.0, 9.0]))
    state, _ = scan(envs, envs.reset(key())[0], 3, mask=np.array([True, False]))
    state, _ = envs.reset_where(state, np.array([True, False]))
    assert state.own.num_samples == 6
    close(state.own.mean, [np.mean([0, 0, 1, 2, 3, 0])])


def test_each_box_in_a_nested_observation_is_standardised_and_the_rest_is_left():
    space = jaxenv.spaces.Dict(count=jaxenv.spaces.Box(0, 9, (1,)), flag=jaxenv.spaces.Discrete(2))
    envs = NormalizeObservation(TransformObservation(counters([9.0]), lambda x: {"count": x, "flag": 1}, space))
    ts = play(envs, 1)
    close(ts.obs["count"], [[[1.0]]])
    equal(ts.obs["flag"], [[1]])
    with pytest.raises(TypeError, match="FlattenObservation"):
        NormalizeObservation(jaxenv.make_vec("Taxi-v4", 2))


def test_the_reward_normaliser_counts_each_step_and_restarts_after_both_endings():
    envs = NormalizeReward(counters([2.0, 9.0], max_episode_steps=3), gamma=0.5)
    state, ts = scan(envs, envs.reset(key())[0], 12)
    assert state.own.statistics.num_samples == 24
    close(ts.reward[-1], 1 / np.std([1, 1.5] * 6 + [1, 1.5, 1.75] * 4))
    equal(ts.episode_return[-1], [2, 3])


def test_reset_where_restarts_the_discounted_return():
    envs = NormalizeReward(counters([9.0, 9.0]), gamma=0.5)
    state, _ = scan(envs, envs.reset(key())[0], 2)
    equal(envs.reset_where(state, np.array([True, False]))[0].own.discounted_return, [0, 1.5])


@pytest.mark.slow
def test_frozen_statistics_move_to_another_base_and_stay_fixed():
    envs = NormalizeReward(NormalizeObservation(jaxenv.vectorize(Noisy(), 64)))
    trained, _ = scan(envs, envs.reset(key())[0], 20)
    wide, single = envs.frozen(trained), envs.frozen(trained, onto=jaxenv.vectorize(Noisy(), 1))
    state, ts = scan(single, single.reset(key(1))[0], 1000)
    close(ts.obs[:9, 0], play(wide, 9, seed=1).obs[:, 0])
    close(ts.reward[:9, 0], play(wide, 9, seed=1).reward[:, 0])
    chex.assert_trees_all_equal((state.own.statistics, state.inner.own), (trained.own.statistics, trained.inner.own))
    close(wide.observe(trained), envs.observe(trained))
    with pytest.raises(ValueError, match="without wrappers"):
        envs.frozen(trained, onto=envs)


@pytest.mark.parametrize(
    "wrap",
    [lambda envs: FrameStack(NormalizeObservation(envs), 2), lambda envs: NormalizeObservation(FrameStack(envs, 2))],
)
def test_a_final_observation_is_treated_as_any_other_in_either_order(wrap):
    envs = wrap(counters([3.0, 9.0]))  # The second instance goes on from where the first one ends.
    ts = play(envs, 3)
    assert ts.done[2, 0]
    equal(ts.final_obs[2, 0], ts.obs[2, 1])


@pytest.mark.parametrize("count", [2**24 - 2, 2**31 - 2, 2**32 - 2])
def test_the_count_keeps_growing(count):
    statistics = RunningStatistics(jnp.zeros(()), jnp.ones(()), jnp.uint32(count), jnp.uint32(0))
    for _ in range(5):
        statistics = statistics.update(jnp.array([3.0]))
    assert int(statistics.count_high) * 2**32 + int(statistics.count_low) == count + 5
    close(statistics.variance, 1)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
@pytest.mark.sampled
def test_one_bad_instance_leaves_the_statistics_finite(bad):
    envs = NormalizeReward(NormalizeObservation(jaxenv.vectorize(Noisy(), 1024)))
    state, ts = scan(envs, envs.reset(key())[0], 5, idle(envs).at[7].set(bad))
    chex.assert_tree_all_finite((state.own, state.inner.own))
    chex.assert_tree_all_finite(jax.tree.map(lambda x: np.delete(x, 7, axis=1), (ts.obs, ts.reward)))


@pytest.mark.parametrize("epsilon", [1e-8, 0.0])
@pytest.mark.parametrize("count", [10, 100, 100_003])
def test_an_entry_that_never_changes_becomes_zero(count, epsilon):
    batch = np.tile(np.float32([1000.1, -0.3, 1e9, 0]), (count, 1))
    statistics, update = RunningStatistics.empty((4,)), jax.jit(RunningStatistics.update)
    for mask in (np.zeros(count, bool), np.arange(count) > 2, np.ones(count, bool)):
        statistics = update(statistics, batch, mask)
    equal(statistics.standardize(batch[:1], epsilon, 10.0), 0)


def test_a_small_spread_far_from_zero_is_measured():
    batch = np.random.default_rng(0).normal(1000, 0.002, (100_000, 2)).astype(np.float32)
    statistics = jax.jit(RunningStatistics.update)(RunningStatistics.empty((2,)), batch)
    np.testing.assert_allclose(statistics.mean, batch.mean(0, float), rtol=1e-7)
    np.testing.assert_allclose(statistics.variance, batch.var(0, float), rtol=1e-3)


def test_evaluate_refuses_statistics_that_its_reset_would_clear():
    envs = FrameStack(NormalizeObservation(counters([3.0] * 2)), 2)
    with pytest.raises(ValueError, match=r"Pass envs.frozen\(state\)"):
        jaxenv.evaluate(envs, idle_policy(envs), key(), 2)
    equal(jaxenv.evaluate(envs.frozen(envs.reset(key())[0]), idle_policy(envs), key(), 2).returns, [3, 3])


def test_an_action_mask_keeps_its_values():
    masked = TransformObservation(counters([3.0] * 2), lambda x: {"x": x, "action_mask": jnp.array([1.0, 0.0])})
    obs = play(NormalizeObservation(masked), 2).obs
    equal(obs["action_mask"], np.broadcast_to([1, 0], (2, 2, 2)))
    assert (obs["x"][1] != 2).all()
