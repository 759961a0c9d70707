"""Other libraries' vector envs, each checked against its own step loop."""

import functools
import operator
import warnings

import chex
import gymnasium
import jax
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import jaxenv
from jaxenv.bridges.state import instance_seeds
from tests.bridges.gym_envs import Counter, Failing
from tests.bridges.test_transitions import random_rollout
from tests.helpers import close, equal, idle, idle_policy, key, play

with warnings.catch_warnings(action="ignore"):
    import envpool

FACTORIES = [functools.partial(Counter, goal) for goal in (2, 3, 7)]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "kind", [SyncVectorEnv, functools.partial(AsyncVectorEnv, context="spawn")], ids=["sync", "async"]
)
@pytest.mark.sampled
def test_gymnasiums_in_each_mode_match_from_gym(bridge, kind, mode):
    with jaxenv.from_gym_vector(kind(FACTORIES, autoreset_mode=mode), info_keys=["count"]) as envs:
        chex.assert_trees_all_equal(play(envs, 15), play(bridge(FACTORIES, info_keys=["count"]), 15))
        equal(jaxenv.evaluate(envs, idle_policy(envs), key(), 6).lengths, [2, 3, 7] * 2)
        equal(jaxenv.evaluate(envs, idle_policy(envs), key(), 6, max_steps=4).lengths, [2, 3, 4] * 2)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_gymnasiums_get_the_same_seeds(bridge, mode):
    theirs = gymnasium.make_vec("Blackjack-v1", 3, "sync", vector_kwargs={"autoreset_mode": mode})
    with jaxenv.from_gym_vector(theirs) as envs:
        chex.assert_trees_all_equal(random_rollout(envs, 30), random_rollout(bridge("Blackjack-v1", 3), 30))


def assert_matches_next_step_loop(traj, theirs, obs):
    """Each instance's real transitions, with the dummy steps of their loop taken out."""
    traj, num_steps = jax.device_get(traj), len(traj.reward)
    times, resetting, everyone = np.zeros(theirs.num_envs, int), np.zeros(theirs.num_envs, bool), range(theirs.num_envs)
    assert traj.done.sum(axis=0).min() >= 2
    while times.max() < num_steps:
        row, real = jax.tree.map(operator.itemgetter((times, everyone)), traj), ~resetting
        close(row.obs[real], obs[real])
        obs, reward, terminated, truncated, _ = theirs.step(row.action)
        for ours, expected in zip(
            (row.next_obs, row.reward, row.terminated, row.truncated), (obs, reward, terminated, truncated), strict=True
        ):
            close(ours[real], expected[real])
        times += real
        resetting = terminated | truncated


@pytest.mark.parametrize(
    "mode", [AutoresetMode.NEXT_STEP, pytest.param(AutoresetMode.SAME_STEP, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("options", [{"max_num_frames_per_episode": 200}, {"episodic_life": True}], ids=str)
@pytest.mark.slow
def test_ale(mode, options):
    with jaxenv.from_gym_vector(AtariVectorEnv("breakout", 2, autoreset_mode=mode, **options)) as envs:
        traj = random_rollout(envs, 250)
    theirs = AtariVectorEnv("breakout", 2, **options)
    assert_matches_next_step_loop(traj, theirs, theirs.reset(seed=np.array(instance_seeds(key(), 2), int))[0])


@pytest.mark.parametrize(
    ("task", "options"),
    [("CartPole-v1", {}), ("HalfCheetah-v4", {"max_episode_steps": 40}), ("Breakout-v5", {"episodic_life": True})],
)
@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.slow
def test_envpool(task, options):
    with jaxenv.from_gym_vector(envpool.make_gymnasium(task, num_envs=3, **options)) as envs:
        traj = random_rollout(envs, 250)
    theirs = envpool.make_gymnasium(task, num_envs=3, **options)
    assert_matches_next_step_loop(traj, theirs, theirs.reset()[0])


@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_envpool_pauses_what_a_mask_leaves_out():
    with jaxenv.from_gym_vector(envpool.make_gymnasium("CartPole-v1", num_envs=2), info_keys=["elapsed_step"]) as envs:
        state, _ = envs.step(envs.reset(key())[0], idle(envs), np.array([False, True]))
        equal(envs.step(state, idle(envs))[1].info["elapsed_step"], [1, 2])


def test_envpools_largest_limit_means_none(monkeypatch):
    monkeypatch.setattr("jaxenv.loops.evaluate._ENDLESS", 50)
    with jaxenv.from_gym_vector(envpool.make_gymnasium("CliffWalking-v0", num_envs=1)) as envs:
        assert envs.max_episode_steps is None
        with pytest.raises(RuntimeError, match="max_steps="):
            jaxenv.evaluate(envs, idle_policy(envs), key(), 1)


def test_what_cannot_be_served_faithfully_is_refused():
    cases = {
        "spends a step on each reset": gymnasium.make_vec("CartPole-v1", 2),
        "vector wrapper": gymnasium.wrappers.vector.RecordEpisodeStatistics(SyncVectorEnv(FACTORIES)),
        "asynchronous": AtariVectorEnv("pong", 2, batch_size=1),
        "use from_gym": Counter(),
    }
    for message, theirs in cases.items():
        with pytest.raises((TypeError, ValueError), match=message):
            jaxenv.from_gym_vector(theirs)

    envs = jaxenv.from_gym_vector(SyncVectorEnv(FACTORIES))
    state, _ = envs.step(envs.reset(key())[0], idle(envs), np.array([True, False, True]))
    with pytest.raises(jaxenv.BridgeError, match="Instance 1 was left out"):
        envs.step(state, idle(envs))


def test_an_exception_arrives():
    envs = jaxenv.from_gym_vector(SyncVectorEnv([lambda: Failing("raise")]))
    with pytest.raises(KeyError, match="gearbox"):
        random_rollout(envs, 9)
