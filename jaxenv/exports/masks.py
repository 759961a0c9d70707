"""The legal actions, for trainers that ask the env for them."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from jaxenv.exports.driver import Driver
from jaxenv.exports.shared import has_reset_info, reset_info
from jaxenv.wrappers.entries import ACTION_MASK


class Masks:
    """The current masks.

    They follow the entry `action_mask` of the observation, or else that of a native env's `info`, as Taxi's.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        space = driver.observation_space
        self._is_observed = isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces
        self._flags: np.ndarray | None = None

    @functools.cached_property
    def exist(self) -> bool:
        if self._is_observed or (env := self._driver.env) is None or not has_reset_info(env):
            return self._is_observed
        return ACTION_MASK in jax.eval_shape(lambda: reset_info(env, env.reset(jax.random.key(0))[0]))

    def note(self, obs: Any, info: Mapping[str, Any], began: np.ndarray) -> None:
        """Update the masks.

        Call this after every reset and step. `began` marks the instances that are at an episode's start.
        """
        if self._is_observed:
            self._flags = np.array(obs[ACTION_MASK], bool)
        elif self.exist:
            starts = np.array(self._driver.reset_info()[ACTION_MASK], bool)
            is_start = began.reshape(-1, *[1] * (starts.ndim - 1))
            self._flags = np.where(is_start, starts, info.get(ACTION_MASK, starts)) != 0

    def of(self, i: int) -> np.ndarray:
        """One vector, in which the flags of an action's entries lie end to end."""
        if self._flags is None:
            raise RuntimeError("There are no legal actions yet. Call reset first.")
        flags, actions = self._flags[i], self._driver.action_space
        if isinstance(actions, spaces.MultiDiscrete) and flags.ndim > 1:  # A row each, as long as the longest.
            return np.asarray(flags[np.arange(flags.shape[-1]) < actions.nvec[..., None]])
        return flags.flatten()
