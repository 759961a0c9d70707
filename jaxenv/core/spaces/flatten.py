"""Members of any space as float32 vectors, with discrete values one-hot, as in Gymnasium."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box, Discrete, MultiDiscrete, Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.trees import PyTree


def flat_space(space: Space) -> Box:
    lows, highs = zip(*map(_flat_bounds, jax.tree.leaves(as_tree(space))), strict=True)
    return Box(np.concatenate(lows), np.concatenate(highs))


def flatten(space: Space, x: PyTree) -> jax.Array:
    """Flatten members of `space`, keeping any leading batch axes."""
    parts = jax.tree.leaves(jax.tree.map(_flatten_part, as_tree(space), x))
    return jnp.concatenate(parts, axis=-1, dtype=jnp.float32)


def _flat_bounds(space: ArraySpace) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, Discrete | MultiDiscrete):
        size = np.sum(space.high - space.low + 1)
        return np.zeros(size), np.ones(size)
    return space.low.ravel(), space.high.ravel()


def _flatten_part(space: ArraySpace, x: jax.Array) -> jax.Array:
    entries = jnp.reshape(x, (*jnp.shape(x)[: jnp.ndim(x) - len(space.shape)], space.low.size))
    if not isinstance(space, Discrete | MultiDiscrete):
        return entries
    bounds = enumerate(zip(space.low.flat, space.high.flat, strict=True))
    return jnp.concatenate([jax.nn.one_hot(entries[..., i] - low, high - low + 1) for i, (low, high) in bounds], -1)
