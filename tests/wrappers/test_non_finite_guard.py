import chex
import jax
import numpy as np
import pytest

import jaxenv
from jaxenv.wrappers import AgentsAsInstances, NonFiniteGuard, PixelObservation, StateObservation, TransformReward
from tests.helpers import Noisy, equal, idle, idle_policy, key, scan
from tests.multi_agent.test_agent_axis import Trio


@pytest.mark.parametrize("limit", [3, 9], ids=["on the last step", "mid-episode"])
@pytest.mark.sampled
def test_a_bad_instance_is_flagged_and_reset_once(limit):
    bare = jaxenv.make_vec("Pendulum-v1", 1024, max_episode_steps=limit)
    envs, step = NonFiniteGuard(bare), jax.jit(NonFiniteGuard.step)
    state, before = scan(envs, envs.reset(key())[0], 2)
    _, clean = step(envs, state, idle(envs))
    after, ts = step(envs, state, idle(envs).at[7].set(np.nan))

    chex.assert_tree_all_finite(ts)
    equal(np.flatnonzero(ts.info["non_finite"]), [7])
    assert (ts.truncated[7], ts.terminated[7], ts.reward[7]) == (True, False, 0)
    equal(ts.final_obs[7], before.obs[-1, 7])
    equal(ts.episode_return[7], before.episode_return[-1, 7])
    equal(ts.obs[7], bare.reset_where(bare.reset(key())[0], np.ones(1024, bool))[1][7])  # Its second episode.
    chex.assert_trees_all_equal(*jax.tree.map(lambda x: np.delete(x, 7, axis=0), (ts, clean)))
    assert step(envs, after, idle(envs))[1].episode_length[7] == 1


def test_a_bad_start_never_reaches_the_policy():
    envs = NonFiniteGuard(jaxenv.vectorize(Noisy(), 2, per_env={"scale": [1, np.nan]}))
    _, traj = jaxenv.rollout(envs, envs.reset(key())[0], idle_policy(envs), key(), 5)
    chex.assert_tree_all_finite(traj)
    equal(traj.info["non_finite"], [[False, True]] * 5)


@pytest.mark.parametrize(
    "wrap", [StateObservation, lambda envs: PixelObservation(envs, (8, 8))], ids=["state", "pixels"]
)
@pytest.mark.sampled
def test_a_wrapper_that_reads_the_state_ends_with_the_one_before_the_bad_step(wrap):
    envs = wrap(NonFiniteGuard(jaxenv.make_vec("Pendulum-v1", 2)))
    state, before = envs.reset(key())
    _, ts = jax.jit(envs.step)(state, idle(envs).at[1].set(np.nan))
    equal(ts.info["non_finite"], [False, True])
    chex.assert_trees_all_equal(*jax.tree.map(lambda x: x[1], (ts.final_obs, before)))


def test_a_bad_starts_state_shows_zeros():
    envs = StateObservation(NonFiniteGuard(jaxenv.vectorize(Noisy(), 2, per_env={"scale": [1, np.nan]})))
    chex.assert_tree_all_finite(jaxenv.rollout(envs, envs.reset(key())[0], idle_policy(envs), key(), 3)[1])


def test_when_one_agent_goes_bad_the_episode_ends_for_its_whole_world():
    def spoil_the_first_agent(reward):
        return reward.at[0].set(np.nan)

    envs = NonFiniteGuard(AgentsAsInstances(TransformReward(jaxenv.vectorize(Trio(), 2), spoil_the_first_agent)))
    _, ts = jax.jit(envs.step)(envs.reset(key())[0], idle(envs), np.arange(6) < 3)
    equal(ts.truncated, [True] * 3 + [False] * 3)
