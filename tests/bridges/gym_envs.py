"""Gym envs with good and bad manners. Workers import this, so it must not import JAX."""

import ctypes
import os
import random
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """Observes its steps since reset, pays 1 a step, and terminates at `goal`."""

    observation_space = spaces.Box(0, 1e6, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, goal=1000, delay=0.0):
        self.goal, self.delay, self.count, self.steps_ever = goal, delay, 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = options.pop("start") if options else 0
        return self.observe(), {"count": 0}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        self.count, self.steps_ever = self.count + 1, self.steps_ever + 1
        return self.observe(), 1, self.count >= self.goal, False, {"count": self.count, "action": action}

    def observe(self):
        return np.array([self.count], np.float32)

    def render(self):
        return np.full((4, 6, 3), self.count, np.uint8)

    def evaluate(self, expression):
        return eval(expression)


class Failing(Counter):
    """Fails in the given way on the fifth step of its life. With a `marker` file, only one life does."""

    def __init__(self, how=None, marker=None):
        super().__init__()
        self.how, self.marker = how, marker

    def step(self, action):
        if self.steps_ever == 4 and self.how and not (self.marker and Path(self.marker).exists()):
            if self.marker:
                Path(self.marker).touch()
            FAILURES[self.how]()
        return super().step(action)


def _raise():
    raise KeyError("the gearbox is missing")


FAILURES = {
    "raise": _raise,
    "exit": lambda: os._exit(7),
    "segfault": lambda: ctypes.string_at(0),
    "hang": lambda: ctypes.PyDLL(None).sleep(600),  # With the GIL held.
}


class FourValues:
    """The API before gym 0.26: `seed`, a bare observation from `reset`, and one flag."""

    observation_space = spaces.Box(0, 10, (2,), np.float64)
    action_space = spaces.Discrete(2)

    def seed(self, seed):
        self.rng = np.random.RandomState(seed)

    def reset(self):
        self.count = 0
        return [0, self.rng.rand()]

    def step(self, action):
        self.count += 1
        timed_out = self.count == 3 and not action
        return [self.count, self.rng.rand()], 1, action or timed_out, {"TimeLimit.truncated": timed_out}

    def render(self, mode="human"):
        return np.ones((2, 3, 4), np.uint8) if mode == "rgb_array" else None


class Costly(Counter):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward, 0.5 if self.count == 2 else 0, *rest


class Sloppy(gymnasium.Env):
    """Draws from the global generators, reuses one array between instances, and scribbles on its action."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))
    shared = np.zeros(3)

    def reset(self, *, seed=None, options=None):
        self.kept = np.zeros(1)
        self.shared[:] = np.random.rand(), random.random(), 0
        return self.shared, {}

    def step(self, action):
        self.shared[:] = np.random.rand(), random.random(), self.kept[0]
        action *= 2
        self.kept = action
        return self.shared, np.array([0.5]), np.array([self.shared[0] < 0.3]), 0, None


class Echo(gymnasium.Env):
    """Observes the action that it was given."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return action, 0.0, False, False, {}


class Returning(Counter):
    """Steps to whatever observation it is told to."""

    def __init__(self, space, value):
        super().__init__()
        self.observation_space, self.value = space, value

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.value, 0.0, False, False, {}


class Lazy:
    """Like a lazy frame stack: an array only when asked."""

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values, dtype)
