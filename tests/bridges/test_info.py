"""Entries of `info` whose types nobody declared."""

import re

import jax
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

import jaxenv
from tests.bridges.gym_envs import Counter
from tests.helpers import equal, idle, key


class Reporting(Counter):
    """Reports the next of `levels` at each step."""

    def __init__(self, levels):
        super().__init__()
        self.levels = levels

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"level": self.levels[0]}

    def step(self, action):
        return *super().step(action)[:4], {"level": self.levels[self.count - 1]}


def reported(envs, num_steps, read=lambda ts: ts.info["level"]):
    state, rows = envs.reset(key())[0], []
    for _ in range(num_steps):
        state, ts = envs.step(state, idle(envs))
        rows.append(jax.tree.leaves(jax.device_get(read(ts)))[0][0])
    return np.array(rows)


@pytest.mark.parametrize(
    ("levels", "dtype"),
    [
        ([0, 0.5, 1], np.float32),
        ([100, 100, 99.5], np.float32),
        ([0] * 30 + [0.5], np.float32),
        ([False, 0.5], np.float32),
        ([[1, 2], [0.5, 2]], np.float32),
        ([3, 3, 2**30 + 1], np.int32),
        ([0, 0, 1], np.int32),
        ([np.int8(0)] * 3, np.int8),
        ([False, 1.0], bool),
    ],
)
def test_an_entry_gets_a_dtype_that_holds_its_values(bridge, levels, dtype):
    envs = bridge(Reporting, 1, levels=levels, info_keys=["level"])
    np.testing.assert_array_equal(reported(envs, len(levels)), np.array(levels, dtype), strict=True)


def test_so_does_one_in_a_dict_in_the_observation_or_from_a_vector_env(bridge):
    levels = [0, 0.5, 1]
    equal(reported(bridge(Reporting, 1, levels=[{"tank": each} for each in levels], info_keys=["level"]), 3), levels)
    envs = bridge(Reporting, 1, levels=levels, info_to_obs=["level"])
    equal(reported(envs, 3, lambda ts: ts.obs["level"]), levels)
    with jaxenv.from_gym_vector(SyncVectorEnv([lambda: Reporting(levels)]), info_keys=["level"]) as envs:
        equal(reported(envs, 3), levels)


@pytest.mark.parametrize(
    ("first", "late", "mend"),
    [
        (1, 0.7, "info_keys={'level': 0.0}"),
        (1, np.nan, "info_keys={'level': 0.0}"),
        (1, 2**31, "jax_enable_x64"),
        (0, 2**24 + 1, "info_keys={'level': 0}"),
        (True, 2, "info_keys={'level': 0}"),
        (np.uint8(1), -1, "info_keys={'level': 0}"),
        (np.uint32(1), np.int32(-1), "info_keys={'level': 0}"),
        (np.float16(1), 0.1, "info_keys={'level': 0.0}"),
        (0.5, 1e39, "jax_enable_x64"),
        ([1, 2], np.array([1, 2.5]), "info_keys={'level': np.full((2,), 0.0)}"),
    ],
)
def test_a_value_that_the_guess_cannot_hold_is_refused_with_the_way_out(bridge, first, late, mend):
    envs = bridge(Reporting, 1, levels=[first] * 20 + [late], info_keys=["level"])
    with pytest.raises(ValueError, match=rf"info\['level'\] holds .*{re.escape(mend)}"):
        reported(envs, 21)


def test_that_holds_in_the_observation_and_for_a_vector_env_and_the_way_out_works(bridge):
    levels = [1] * 20 + [0.75]
    with pytest.raises(ValueError, match=re.escape("info_to_obs={'level': 0.0}")):
        reported(bridge(Reporting, 1, levels=levels, info_to_obs=["level"]), 21, lambda ts: ts.obs["level"])
    envs = jaxenv.from_gym_vector(SyncVectorEnv([lambda: Reporting(levels)]), info_keys=["level"])
    with envs, pytest.raises(ValueError, match=r"0\.75, which int32 cannot"):
        reported(envs, 21)
    equal(reported(bridge(Reporting, 1, levels=levels, info_keys={"level": 0.0}), 21), levels)


class Giving(Counter):
    """Gives the same observation and reward at every step."""

    def __init__(self, dtype, obs, reward):
        super().__init__()
        self.observation_space, self.outcome = spaces.Box(0, 1, np.shape(obs), dtype), (obs, reward)

    def observe(self):
        return np.zeros(self.observation_space.shape, self.observation_space.dtype)

    def step(self, action):
        return *self.outcome, False, False, {}


@pytest.mark.parametrize(
    ("dtype", "obs", "reward"),
    [
        (np.float64, np.array([1e39]), 0.0),
        (np.float16, np.array([1e5]), 0.0),
        (np.float32, 1e39, 0.0),
        (bool, 2, 0.0),
        (np.uint8, 256, 0.0),
        (np.float32, np.zeros(1), -1e39),
        (np.float32, np.zeros(1), np.array([1e39])),
    ],
)
def test_an_observation_or_a_reward_that_does_not_fit_is_refused(bridge, dtype, obs, reward):
    envs = bridge(Giving, 1, dtype=dtype, obs=obs, reward=reward)
    with pytest.raises(ValueError, match=r"(obs|reward) holds .* cannot"):
        reported(envs, 1, lambda ts: ts.obs)


def test_infinities_arrive(bridge):
    envs = bridge(Giving, 1, dtype=np.float64, obs=np.array([np.inf]), reward=-np.inf)
    _, ts = envs.step(envs.reset(key())[0], idle(envs))
    assert (ts.obs.item(), ts.reward.item()) == (np.inf, -np.inf)


def test_a_declared_dtype_is_enforced(bridge):
    with pytest.raises(jaxenv.BridgeError, match=r"0\.5, which int32 cannot"):
        reported(bridge(Reporting, 1, levels=[0, 0.5], info_keys={"level": 0}), 2)


def test_what_is_no_array_is_named(bridge):
    with pytest.raises(ValueError, match=r"info\['level'\] is \[1, \[2, 3\]\], whose parts differ in shape"):
        bridge(Reporting, 1, levels=[[1, [2, 3]]], info_keys=["level"])

    class Wordy(Counter):
        def reset(self, *, seed=None, options=None):
            return self.observe(), ["ready", "steady"]

    with pytest.raises(ValueError, match="make info a dict"):
        bridge(Wordy, 1).reset(key())


def test_info_may_be_a_pandas_series(bridge):
    class Tabular(Counter):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], pd.Series({"level": 0.0})

        def step(self, action):
            return *super().step(action)[:4], pd.Series({"level": self.count / 2})

    equal(np.ravel(reported(bridge(Tabular, 1, info_keys=["level"]), 2)), [0.5, 1])
