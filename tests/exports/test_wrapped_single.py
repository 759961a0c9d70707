"""Wrappers under the exports that have no batch."""

import copy
import pickle
import unittest

import gymnasium
import numpy as np
import pytest
from dm_env import StepType, test_utils
from gymnasium.utils.env_checker import check_env, data_equivalence

import jaxenv
from jaxenv import wrappers
from tests.exports.cases import ENDINGS, FILMED_FINAL, FILMED_REWARDS, counts_in, flat_and_filmed
from tests.exports.test_dm_env import Nested
from tests.helpers import Counter, Fragile, Noisy, equal


def single(envs, **options):
    return jaxenv.to_gymnasium(envs, single=True, **options)


def test_repeats_pixels_stacks_and_flattening_reach_a_single_env():
    env = single(flat_and_filmed(), render_mode="rgb_array")
    equal(env.reset(seed=0)[0], np.zeros(2 * 8 * 9 * 3))
    obs, rewards, _, truncated, infos = zip(*(env.step([0.0]) for _ in range(3)), strict=True)
    equal(counts_in(obs), FILMED_FINAL[:3])
    assert (list(rewards), truncated) == (FILMED_REWARDS[:3], (False, False, True))
    assert (infos[0]["cost"], infos[2]["episode_return"], infos[2]["episode_length"]) == (1, 5, 5)
    equal(env.render(), 5)
    with pytest.raises(RuntimeError, match="Call reset before the next step"):
        env.step([0.0])
    equal(env.reset()[0], 0)
    equal(env.render(), 0)
    equal(counts_in(env.step([0.0])[0]), FILMED_FINAL[3])


@pytest.mark.parametrize("goal", ENDINGS)
@pytest.mark.sampled
def test_a_vector_of_one_plays_as_its_bare_env(goal):
    def play(env):
        seen = [env.reset(seed=0), env.step(1)]
        for _ in range(2):  # The first of these resets comes in the middle of an episode.
            seen += [env.reset(), *(env.step(1) for _ in range(ENDINGS[goal][0]))]
        return seen

    wrapped, bare = play(single(jaxenv.vectorize(Counter(goal=goal), 1))), play(single(Counter(goal=goal)))
    ends = [step[4] for step in wrapped if "episode_return" in step[-1]]
    assert [(info.pop("episode_return"), info.pop("episode_length")) for info in ends] == [(ENDINGS[goal][0],) * 2] * 2
    assert data_equivalence(wrapped, bare, exact=True)


@pytest.mark.parametrize("goal", ENDINGS)
@pytest.mark.sampled
def test_dm_env_ends_with_the_last_frames_and_starts_with_new_ones(goal):
    env = jaxenv.to_dm_env(wrappers.FrameStack(jaxenv.vectorize(Counter(goal=goal), 1), 2))
    length, terminated, _ = ENDINGS[goal]
    first, *_, last, again = (env.step(0) for _ in range(length + 2))
    assert (last.step_type, last.discount, again.step_type) == (StepType.LAST, 1 - terminated, StepType.FIRST)
    equal([each.observation[:, 0] for each in (first, last, again)], [[0, 0], [length - 1, length], [0, 0]])


@pytest.mark.slow
class TestStackedDicts(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return jaxenv.to_dm_env(wrappers.FrameStack(jaxenv.vectorize(Nested(), 1), 2), seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Blackjack-v1", "Taxi-v4", "CartPole-v1"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_gymnasiums_checker_passes(env_id):
    env = single(wrappers.StickyAction(jaxenv.make_vec(env_id, 1)))
    check_env(env)
    bare = single(jaxenv.make(env_id))
    assert [type(each) for each in env.reset(seed=0)] == [type(each) for each in bare.reset(seed=0)]
    assert env.reset()[1].keys() == bare.reset()[1].keys()


def drawn_scale(key):
    return {"scale": Noisy().reset(key)[0]}


@pytest.mark.slow
def test_seeds_copies_and_parameters():
    envs = jaxenv.vectorize(Noisy(end_rate=1.0), 1, randomize=drawn_scale)
    env = single(wrappers.ClipAction(envs))

    def starts(env, seed):
        return [(env.reset(seed=None if i else seed)[0][0], env.step([0.0]))[0] for i in range(4)]

    assert starts(env, 0) == starts(env, 0)
    assert len({*starts(env, 0), *starts(env, 1)}) == 8
    assert starts(copy.deepcopy(env), None) == starts(pickle.loads(pickle.dumps(env)), None) == starts(env, None)
    assert env.reset()[0][1] == env.unwrapped.scale
    for name, value in {"scale": 2.0, "np_random": np.random.default_rng(0)}.items():
        with pytest.raises(AttributeError, match=r"would not reach|reset\(seed="):
            setattr(env, name, value)


@pytest.mark.slow
def test_a_normalisers_statistics_outlast_episodes_and_seeds():
    env = single(wrappers.NormalizeObservation(jaxenv.vectorize(Counter(), 1)))
    firsts = [(env.reset(seed=0)[0], [env.step(0) for _ in range(3)])[0] for _ in range(2)]
    assert firsts[0] == 0 > firsts[1]


@pytest.mark.slow
def test_a_step_that_cannot_be_trusted_is_truncated_with_a_warning():
    env = single(wrappers.FrameStack(jaxenv.vectorize(Fragile(breaks_at=1.0), 1), 2))
    env.reset(seed=0)
    with pytest.warns(RuntimeWarning, match="A step was truncated"):
        *_, truncated, info = env.step(0)
    assert (truncated, info["status"]) == (True, jaxenv.Status.DIVERGED)


@pytest.mark.slow
def test_a_bridged_env_takes_wrappers_and_is_closed():
    envs = jaxenv.from_gym(lambda: gymnasium.make("CartPole-v1", max_episode_steps=2), 1, num_workers=0)
    env = jaxenv.to_dm_env(wrappers.FrameStack(envs, 3), seed=0)
    steps = [env.step(0) for _ in range(4)]
    assert [each.step_type for each in steps] == [StepType.FIRST, StepType.MID, StepType.LAST, StepType.FIRST]
    equal(steps[2].observation[0], steps[0].observation[2])
    env.close()
    with pytest.raises(jaxenv.BridgeError, match="closed"):
        env.step(0)


@pytest.mark.parametrize("export", [single, jaxenv.to_dm_env])
def test_a_batch_or_an_id_is_refused(export):
    with pytest.raises(ValueError, match="Make them with num_envs=1"):
        export(jaxenv.vectorize(Counter(), 2))
    with pytest.raises(TypeError, match=r"takes a jaxenv\.Env"):
        export("CartPole-v1")
