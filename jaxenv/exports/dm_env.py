"""An Env as dm_env's."""

from typing import Any

import dm_env
import numpy as np
from dm_env import specs
from gymnasium import spaces

from jaxenv.core.env import Env
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.single import Single


class DmEnv(Guarded, dm_env.Environment):
    def __init__(self, env: Env, seed: int | None) -> None:
        self._single, self._needs_reset = Single(env), True
        self._single.seed(seed)
        self._guard(env)

    def reset(self) -> dm_env.TimeStep:
        self._needs_reset = False
        return dm_env.restart(self._single.reset()[0])

    def step(self, action: Any) -> dm_env.TimeStep:
        if self._needs_reset:
            return self.reset()
        obs, reward, terminated, truncated, _ = self._single.step(action)
        self._needs_reset = terminated or truncated
        if terminated:
            return dm_env.termination(reward, obs)
        return (dm_env.truncation if truncated else dm_env.transition)(reward, obs)

    def observation_spec(self) -> Any:
        return _spec(self._single.observation_space)

    def action_spec(self) -> Any:
        return _spec(self._single.action_space)

    def render(self) -> np.ndarray:
        return self._single.render()


def _spec(space: Any) -> Any:
    bounds: tuple[Any, Any]
    match space:
        case spaces.Dict():
            return {name: _spec(part) for name, part in space.items()}
        case spaces.Tuple():
            return tuple(map(_spec, space))
        case spaces.Discrete() if space.start == 0:
            return specs.DiscreteArray(int(space.n), space.dtype)
        case spaces.Box():
            bounds = space.low, space.high
        case spaces.MultiBinary():
            bounds = 0, 1
        case _:
            bounds = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return specs.BoundedArray(space.shape, space.dtype, *bounds)
