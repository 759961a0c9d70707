"""Noisy sensors."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core import random
from jaxenv.core.arguments import check_broadcasts, check_not_negative
from jaxenv.core.spaces import Box, Dict, Space, Tuple
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.struct import field, is_traced
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.runtime.angles import sin_cos
from jaxenv.runtime.xla import materialize
from jaxenv.wrappers.base import Wrapper
from jaxenv.wrappers.entries import check_entries, sensed_entries

_DISTRIBUTIONS = ("normal", "uniform")


class ObservationNoise(Wrapper):
    """Add noise to the observation's floats, drawn anew for each number and each step. They then have no bounds.

    >>> envs = jaxenv.make_vec("dm_control/cheetah-run-v0", 8)
    >>> envs = jaxenv.wrappers.ObservationNoise(envs, {"position": 0.01, "velocity": 0.5})

    Args:
        envs: The envs to wrap.
        scale: A number, or an array that broadcasts to the observation. For a dict observation it may be a dict of
            those, which leaves the other entries clean. Otherwise only `privileged_state` and `action_mask` stay so.
        distribution: "normal", with `scale` as its standard deviation, or "uniform", from `-scale` to `scale`.
    """

    scale: Any = field(static=False)
    distribution: str = field(default="normal", kw_only=True)

    def _settle_defaults(self, given: Collection[str]) -> None:
        vars(self)["scale"] = _checked_scale(self.scale, "scale")

    def __check_init__(self) -> None:
        if self.distribution not in _DISTRIBUTIONS:
            raise ValueError(f"distribution must be one of {_DISTRIBUTIONS}, but is {self.distribution!r}.")
        self._scales  # noqa: B018 (a scale that does not fit is refused now)

    @property
    def observation_space(self) -> Space:
        return _widened(self.envs.observation_space, self._scales)

    def on_reset(self, key: jax.Array, obs: PyTree) -> PyTree:
        """The memory is the noise of the current observation, with None for its clean arrays."""
        scales, structure = jax.tree.flatten(self._scales)
        ends = np.cumsum([scale.size for scale in scales])
        count = int(ends[-1])
        draws = _normal(key, count) if self.distribution == "normal" else random.uniform(key, (count,), -1, 1)
        parts = jnp.split(materialize(draws), ends[:-1])
        noise = [scale * x.reshape(scale.shape) for scale, x in zip(scales, parts, strict=True)]
        return jax.tree.unflatten(structure, noise)

    def on_step(self, key: jax.Array, memory: PyTree, ts: TimeStep) -> tuple[PyTree, TimeStep]:
        return self.on_reset(key, ts.obs), ts

    def on_observation(self, memory: PyTree, obs: PyTree) -> PyTree:
        return jax.tree.map(lambda x, noise: x if noise is None else x + noise, obs, memory)

    @property
    def _scales(self) -> PyTree:
        space, scale = self.envs.observation_space, self.scale
        if isinstance(space, Dict) and not isinstance(scale, Mapping):
            _check_has_floats(Dict({name: space[name] for name in sensed_entries(space)}), "scale")
            scale = {name: scale for name in sensed_entries(space) if _has_floats(space[name])}
        return _scale_of_each_array(space, scale, "scale")


def _normal(key: jax.Array, count: int) -> jax.Array:
    """Box and Muller's transform. On a CPU, the inverse of erf would cost more than a planar robot's step."""
    area, turn = materialize(random.uniform(key, (2, -(-count // 2))))
    radius = materialize(jnp.sqrt(-2 * jnp.log(1 - area)))
    return jnp.concatenate([radius * x for x in sin_cos(2 * np.pi * turn)])[:count]


def _checked_scale(scale: Any, name: str) -> Any:
    if isinstance(scale, Mapping):
        return {key: _checked_scale(each, f"{name}[{key!r}]") for key, each in scale.items()}
    scale = np.asarray(scale, float) if isinstance(scale, list | tuple) else scale
    if not is_traced(scale):
        check_not_negative(name, np.asarray(scale) if isinstance(scale, jax.Array) else scale)
    return scale


def _scale_of_each_array(space: Space, scale: Any, name: str) -> PyTree:
    """A tree like the space's members, with a scale in each noisy array's shape, and None for the others."""
    if isinstance(scale, Mapping):
        check_entries(name, scale, space)
        assert isinstance(space, Dict)
        return {key: _scale_of_each_array(part, scale.get(key), f"{name}[{key!r}]") for key, part in space.items()}
    if scale is not None:
        _check_has_floats(space, name)

    def broadcast(part: ArraySpace) -> Any:
        if scale is None or not _has_floats(part):
            return None
        check_broadcasts(name, scale, part.shape)
        return (jnp if isinstance(scale, jax.Array) else np).broadcast_to(scale, part.shape).astype(part.dtype)

    return jax.tree.map(broadcast, as_tree(space))


def _has_floats(space: Space) -> bool:
    return any(jnp.issubdtype(part.dtype, jnp.floating) for part in jax.tree.leaves(as_tree(space)))


def _check_has_floats(space: Space, name: str) -> None:
    if not _has_floats(space):
        raise TypeError(
            f"Noise is for floats, and {name} is for {space}, which has none. Convert it with TransformObservation."
        )


def _widened(space: Space, scales: PyTree) -> Space:
    if isinstance(space, Dict):
        return Dict.ordered({name: _widened(space[name], scales[name]) for name in space.order})
    if isinstance(space, Tuple):
        return Tuple(map(_widened, space, scales))
    return space if scales is None else Box(-np.inf, np.inf, scales.shape, scales.dtype)
