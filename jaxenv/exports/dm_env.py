"""An Env as dm_env's."""

from collections import OrderedDict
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
        # Only the Control Suite's tasks have one. They get its specs, which are of float64 whatever JAX computes in.
        self._order: tuple[str, ...] = getattr(env, "_order_in_dm_control", ())
        self._guard(env)

    def reset(self) -> dm_env.TimeStep:
        self._needs_reset = False
        return dm_env.restart(self._as_specified(self._single.reset()[0]))

    def step(self, action: Any) -> dm_env.TimeStep:
        if self._needs_reset:
            return self.reset()
        obs, reward, terminated, truncated, _ = self._single.step(action)
        obs, self._needs_reset = self._as_specified(obs), terminated or truncated
        if terminated:
            return dm_env.termination(reward, obs)
        return (dm_env.truncation if truncated else dm_env.transition)(reward, obs)

    def observation_spec(self) -> Any:
        space: Any = self._single.observation_space
        if self._order:
            return OrderedDict((name, specs.Array(space[name].shape, float, name)) for name in self._order)
        return _spec(space)

    def action_spec(self) -> Any:
        spec = _spec(self._single.action_space)
        return spec.replace(dtype=float) if self._order else spec

    def render(self) -> np.ndarray:
        return self._single.render()

    def _as_specified(self, obs: Any) -> Any:
        return OrderedDict((name, obs[name].astype(float)[()]) for name in self._order) if self._order else obs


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
