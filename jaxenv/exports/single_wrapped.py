"""A VectorEnv of one instance as a single env, so that wrappers reach the exports that have no batch."""

import operator
from typing import Any, NoReturn

import jax
import numpy as np

from jaxenv.core.env import Env
from jaxenv.core.timestep import is_game_over
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.driver import Driver
from jaxenv.exports.shared import check_one_instance, own_actions, row
from jaxenv.exports.single import Single


class SingleWrapped:
    """It does what `Single` does. The envs reset themselves, so `reset` after an ending only shows the new start."""

    def __init__(self, envs: VectorEnv) -> None:
        self._driver = Driver(envs, "rgb_array")
        self.observation_space, self.action_space = self._driver.observation_space, self._driver.action_space
        self._seed: int | None = None

    @property
    def env(self) -> Env | None:
        return self._driver.env

    def seed(self, seed: int | None) -> None:
        """Seed the episodes from the next reset on."""
        self._seed = seed

    def seed_at_once(self, seed: int) -> NoReturn:
        raise AttributeError("A VectorEnv and its wrappers have streams of their own. Seed them with reset(seed=...).")

    def reset(self) -> tuple[Any, dict[str, Any]]:
        seed, self._seed = self._seed, None
        obs = self._driver.copied(self._driver.reset(seed))
        return _only_row(obs), row(jax.tree.map(np.asarray, self._driver.reset_info()), 0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._driver.waiting[0]:
            raise RuntimeError("This episode has ended. Call reset before the next step.")
        action = own_actions(self._driver.envs.action_space, action)
        ts = self._driver.step(jax.tree.map(operator.itemgetter(None), action))
        step = self._driver.to_numpy(ts)
        (info,) = step.infos([0])
        if is_game_over(step)[0]:
            info |= {"episode_return": ts.episode_return.item(), "episode_length": ts.episode_length.item()}
        return _only_row(step.final_obs), step.reward.item(), step.terminated.item(), step.truncated.item(), info

    def render(self) -> np.ndarray:
        return self._driver.frames(self._driver.waiting)[0]

    def get_attr(self, name: str) -> Any:
        if self._driver.bridge:  # A worker would send a copy, and what was done to that would be lost.
            raise AttributeError(f"This export has no {name!r}. Ask the bridged envs, with their get_attr or call.")
        return self._driver.get_attr(name, [0])[0]

    def close(self) -> None:
        self._driver.envs.close()


def single_of(env: Env | VectorEnv, export: str) -> Single | SingleWrapped:
    if isinstance(env, Env):
        return Single(env)
    check_one_instance(env, export)
    return SingleWrapped(env)


def _only_row(obs: PyTree) -> Any:
    """As from `Single`, an observation without axes is still an array, and a dict keeps its order."""
    if isinstance(obs, dict):
        return {name: _only_row(part) for name, part in obs.items()}
    return tuple(map(_only_row, obs)) if isinstance(obs, tuple) else obs[0, ...]
