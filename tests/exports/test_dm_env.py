import unittest

import numpy as np
import pytest
from dm_env import StepType, test_utils

import jaxenv
from jaxenv.spaces import Box, Dict, Discrete, MultiBinary
from tests.helpers import Counter


class TestBox(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return jaxenv.to_dm_env(jaxenv.make("Pendulum-v1", max_episode_steps=5), seed=0)


class TestTupleOfDiscretes(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return jaxenv.to_dm_env(jaxenv.make("Blackjack-v1"), seed=0)


class Nested(jaxenv.Env):
    max_episode_steps = 5
    observation_space = Dict.ordered({"z": Box(-np.inf, np.inf, (2,), np.float64), "a": Dict(flags=MultiBinary(2))})
    action_space = Dict.ordered({"push": Box(-1, 1, (2,), np.float64), "gear": Discrete(3, start=-1)})

    def reset(self, key):
        return (), self.observation_space.sample(key)

    def step(self, key, state, action):
        return state, jaxenv.TimeStep(obs=self.observation_space.sample(key), reward=1.0, terminated=False)


class TestDicts(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return jaxenv.to_dm_env(Nested(), seed=0)

    def test_the_order_and_the_dtypes_are_those_that_the_space_declares(self):
        obs = self.environment.reset().observation
        assert list(obs) == list(self.environment.observation_spec()) == ["z", "a"]
        assert obs["z"].dtype == self.environment.action_spec()["push"].dtype == np.float64


def test_an_observation_that_is_one_box_has_the_dtype_that_jax_computes_in():
    spec = jaxenv.to_dm_env(jaxenv.make("InvertedPendulum-v5")).observation_spec()
    assert (spec.dtype, spec.maximum.min()) == (np.float32, np.inf)


@pytest.mark.parametrize(("goal", "length", "discount"), [(2.0, 2, 0), (3.0, 3, 0), (9.0, 3, 1)])
def test_the_last_discount_is_zero_only_on_termination(goal, length, discount):
    env = jaxenv.to_dm_env(Counter(goal=goal))
    first, *middle, last, again = (env.step(0) for _ in range(length + 2))
    assert [(each.step_type, each.discount) for each in middle] == [(StepType.MID, 1)] * (length - 1)
    assert (last.step_type, last.discount, last.observation) == (StepType.LAST, discount, length)
    assert first == again == (StepType.FIRST, None, None, 0)
