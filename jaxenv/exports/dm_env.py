"""An Env as dm_env's."""

from collections import OrderedDict
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from jaxenv.core.env import Env
from jaxenv.core.spaces import Box, Dict, Discrete, Tuple
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.single import Single


class DmEnv(Guarded, dm_env.Environment):
    def __init__(self, env: Env, seed: int | None) -> None:
        self._single, self._needs_reset = Single(env), True
        self._single.seed(seed)
        self._observation_spec = self.observation_spec()
        self._guard(env)

    def reset(self) -> dm_env.TimeStep:
        self._needs_reset = False
        return dm_env.restart(_as_specified(self._observation_spec, self._single.reset()[0]))

    def step(self, action: Any) -> dm_env.TimeStep:
        if self._needs_reset:
            return self.reset()
        obs, reward, terminated, truncated, _ = self._single.step(action)
        obs, self._needs_reset = _as_specified(self._observation_spec, obs), terminated or truncated
        if terminated:
            return dm_env.termination(reward, obs)
        return (dm_env.truncation if truncated else dm_env.transition)(reward, obs)

    def observation_spec(self) -> Any:
        return _spec(self._single.env.observation_space)

    def action_spec(self) -> Any:
        return _declared_spec(self._single.env.action_space)

    def render(self) -> np.ndarray:
        return self._single.render()


def _spec(space: Any, name: str | None = None) -> Any:
    if isinstance(space, Dict):
        return OrderedDict((key, _declared_spec(space[key], key)) for key in space.order)
    if isinstance(space, Tuple):
        return tuple(map(_spec, space))
    dtype = to_gymnasium(space).dtype
    if isinstance(space, Discrete) and space.start == 0:
        return specs.DiscreteArray(space.n, dtype, name)
    return specs.BoundedArray(space.shape, dtype, space.low, space.high, name)


def _declared_spec(space: Any, name: str | None = None) -> Any:
    """For an action or a Dict's entry. A Box keeps its declared dtype, and an entry drops infinite bounds."""
    if not isinstance(space, Box):
        return _spec(space, name)
    if name is not None and np.isinf(space.low).all() and np.isinf(space.high).all():
        return specs.Array(space.shape, space._declared_dtype, name)
    return specs.BoundedArray(space.shape, space._declared_dtype, space.low, space.high, name)


def _as_specified(spec: Any, obs: Any) -> Any:
    if isinstance(spec, OrderedDict):
        return OrderedDict((key, _as_specified(part, obs[key])) for key, part in spec.items())
    if isinstance(spec, tuple):
        return tuple(map(_as_specified, spec, obs))
    return np.asarray(obs, spec.dtype)[()]
