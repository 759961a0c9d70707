"""One env as the vector layer sees it: with a time limit, auto-reset and a row of the table."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxenv.bridges.host.global_random import States, seed_globals, seeded
from jaxenv.bridges.host.legacy import LegacyEnv
from jaxenv.bridges.host.table import Table


class Blueprint(NamedTuple):
    """How to build an instance. Each callable is a `Pickled`."""

    factory: Callable[[], Callable[[], Any]]
    reset_options: Callable[[], Any]
    max_episode_steps: int | None
    seed: int  # For what the constructor draws from the global generators.
    may_use_globals: bool  # False for an env that is known never to draw from them.
    restart_seed: int | None = None  # If it replaces an instance that was lost: the seed of its first episode.

    def build(self) -> LegacyEnv:
        return LegacyEnv(self.factory()())


class Instance:
    """One Gym env. Whoever calls it loads its `random` before, and stores it after."""

    def __init__(self, blueprint: Blueprint, row: int) -> None:
        with seeded(blueprint.seed):
            self.env, self._row, self.random = blueprint.build(), row, States()
        self._reset_options, self._limit = blueprint.reset_options(), blueprint.max_episode_steps
        self._restart_seed = blueprint.restart_seed
        self._length: int | None = None  # None before the first reset.
        self._final_frame: np.ndarray | None = None

    def reset(self, table: Table, seed: int | None) -> None:
        seed = self._restart_seed if seed is None else seed
        if seed is not None:
            seed_globals(seed)
        self._start_episode(table, seed)
        self._restart_seed = self._final_frame = None

    def render(self) -> np.ndarray:
        with seeded(0):  # Looking must not change what happens next.
            if self._length is None:
                self.env.reset(0, self._reset_options)
                self._length = 0
            return self.env.render()

    def frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The env's frame as it is, and as its last step left it."""
        frame = self.render()
        return frame, frame if self._final_frame is None else self._final_frame

    def step(self, table: Table, action: Any, keep_final_frame: bool) -> None:
        if self._restart_seed is not None:
            return self._restart(table)
        obs, reward, terminated, truncated, info = self.env.step(action)
        length = self._length = (self._length or 0) + 1
        terminated, truncated = bool(terminated), bool(truncated) or length == self._limit
        done = terminated or truncated
        # Written at once: the env may use the same arrays for its reset, and so may the next env.
        if done or not table.took_plain_step(self._row, obs, reward):
            table.write_obs(self._row, obs, info, done)
            table.write_outcome(self._row, reward, terminated, truncated, info)
        self._final_frame = self.render() if done and keep_final_frame else None
        if done:
            began = time.perf_counter()
            self._start_episode(table, None)
            table.reset_seconds[self._row] = time.perf_counter() - began

    def _restart(self, table: Table) -> None:
        self.reset(table, None)
        table.write_outcome(self._row, np.zeros_like(table.reward.array[0]), terminated=False, truncated=True, info={})
        table.restarted.array[self._row] = True

    def _start_episode(self, table: Table, seed: int | None) -> None:
        obs, info = self.env.reset(seed, self._reset_options)
        # Comparing spaces costs more than a cheap env's episode, so only a seeded reset looks for a change in place.
        if seed is not None or self.env.has_new_spaces:
            self.env.read_spaces()
            table.signature.check_spaces(self.env.observation_space, self.env.action_space)
        table.write_obs(self._row, obs, info)
        self._length = 0
