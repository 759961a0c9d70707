"""An Env, or a VectorEnv of one instance, as dm_env's."""

from collections import OrderedDict
from typing import Any

import dm_env
import numpy as np
from dm_env import specs

from jaxenv.core.env import Env
from jaxenv.core.spaces import Box, Dict, Discrete, Tuple
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.joints import is_about_joints
from jaxenv.exports.single_wrapped import single_of


class DmEnv(Guarded, dm_env.Environment):
    def __init__(self, env: Env | VectorEnv, seed: int | None) -> None:
        self._single, self._needs_reset = single_of(env, "to_dm_env"), True
        self._single.seed(seed)
        self._observations, self._actions = env.observation_space, env.action_space
        self._observation_spec = self.observation_spec()
        self._guard(self._single.env)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not is_about_joints(self._single.env, name):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return self._single.get_attr(name)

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
        return _spec(self._observations)

    def action_spec(self) -> Any:
        return _declared_spec(self._actions)

    def render(self) -> np.ndarray:
        return self._single.render()

    def close(self) -> None:
        self._single.close()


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
