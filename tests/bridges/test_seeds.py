"""Envs that draw from generators which `reset(seed=...)` does not reach."""

import random
from random import gauss

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import jaxenv
from jaxenv.bridges.host import global_random
from jaxenv.bridges.sources import may_use_globals
from tests.bridges.test_transitions import random_rollout
from tests.helpers import equal, idle, key, python


class Gusty(gymnasium.Env):
    """Draws only from step 20 on, and does not pass its seed on."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (5,)), spaces.Discrete(2)

    def __init__(self, own_seed=None):
        self.own_seed = own_seed

    def reset(self, seed=None, options=None):
        self.count = 0
        if self.own_seed is not None:
            np.random.seed(self.own_seed)
            random.seed(self.own_seed)
        return np.zeros(5, np.float32), {}

    def step(self, action):
        self.count += 1
        return self.gust() if self.count >= 20 else np.zeros(5, np.float32), 0.0, False, False, {}

    def gust(self):
        return np.float32([np.random.rand(), np.random.normal(), random.random(), gauss(), self.np_random.random()])


def gusts(envs, seed=0):
    return np.asarray(random_rollout(envs, 24, seed).next_obs[19:])


def test_late_draws_depend_on_the_key_alone(bridge):
    alone, shared = bridge(Gusty, 3), bridge(Gusty, 3, num_workers=2)
    expected = gusts(alone)
    equal(gusts(shared), expected)
    equal(shared.call("gust"), alone.call("gust"))
    equal(gusts(alone), expected)
    assert np.unique([expected, gusts(alone, seed=1)]).size == 2 * expected.size


def test_so_do_those_in_a_sync_vector_env():
    with jaxenv.from_gym_vector(SyncVectorEnv([Gusty] * 2)) as envs:
        equal(gusts(envs)[..., :4], gusts(envs)[..., :4])


@pytest.mark.parametrize("states", [global_random.ByteStates, global_random.PortableStates])
def test_the_env_and_the_caller_each_draw_what_they_would_alone(bridge, monkeypatch, states):
    assert global_random.States is global_random.ByteStates
    monkeypatch.setattr("jaxenv.bridges.host.global_random.States", states)
    monkeypatch.setattr("jaxenv.bridges.host.instance.States", states)
    env, caller, envs = Gusty(own_seed=7), Gusty(own_seed=8), bridge(Gusty, 2, own_seed=7)
    env.reset()
    its_own = [env.step(0)[0][:4] for _ in range(24)]
    caller.reset()
    callers_own = [caller.gust()[:4] for _ in range(24)]
    caller.reset()
    state, _ = envs.reset(key())
    for its, callers in zip(its_own, callers_own, strict=True):
        state, ts = envs.step(state, idle(envs))
        equal(ts.obs[:, :4], [its, its])
        equal(caller.gust()[:4], callers)


def test_the_envs_that_go_without_swaps_draw_nothing_from_the_globals():
    before = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()
    ids = [each for each, spec in gymnasium.registry.items() if spec.namespace is None and not may_use_globals(each)]
    assert {"CartPole-v1", "Blackjack-v1"} <= set(ids)
    for env_id in ids:
        env = gymnasium.make(gymnasium.spec(env_id), disable_env_checker=True)
        for seed in range(3):
            env.reset(seed=seed)
            env.step(env.action_space.sample())
    assert (np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()) == before


def test_what_a_constructor_draws_is_fixed_until_the_caller_seeds_numpy(tmp_path):
    program = """
import gymnasium, numpy as np, jaxenv

def maze():
    env = gymnasium.make("CartPole-v1")
    env.walls = np.random.rand()
    return env

def walls():
    with jaxenv.from_gym(maze, 2, num_workers=0) as envs:
        return envs.get_attr("walls")

assert walls() == [np.random.RandomState(np.random.MT19937(i)).rand() for i in range(2)]
seeded = [np.random.seed(seed) or walls() for seed in (1, 2, 1)]
assert seeded[0] == seeded[2] != seeded[1]
"""
    assert python(tmp_path, "-c", program).returncode == 0
