import unittest

import pytest
from dm_env import StepType, test_utils

import jaxenv
from tests.helpers import Counter


class TestBox(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return jaxenv.to_dm_env(jaxenv.make("Pendulum-v1", max_episode_steps=5), seed=0)


class TestTupleOfDiscretes(test_utils.EnvironmentTestMixin, unittest.TestCase):
    def make_object_under_test(self):
        return jaxenv.to_dm_env(jaxenv.make("Blackjack-v1"), seed=0)


@pytest.mark.parametrize(("goal", "length", "discount"), [(2.0, 2, 0), (3.0, 3, 0), (9.0, 3, 1)])
def test_the_last_discount_is_zero_only_on_termination(goal, length, discount):
    env = jaxenv.to_dm_env(Counter(goal=goal))
    first, *middle, last, again = (env.step(0) for _ in range(length + 2))
    assert [(each.step_type, each.discount) for each in middle] == [(StepType.MID, 1)] * (length - 1)
    assert (last.step_type, last.discount, last.observation) == (StepType.LAST, discount, length)
    assert first == again == (StepType.FIRST, None, None, 0)
