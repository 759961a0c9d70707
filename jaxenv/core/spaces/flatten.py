"""Members of any space as float32 vectors, with discrete values one-hot and a dict's entries in its own order."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box, Dict, Discrete, MultiDiscrete, Space, Tuple
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.trees import PyTree


def flat_space(space: Space) -> Box:
    lows, highs = zip(*map(_flat_bounds, _in_own_order(space, as_tree(space))), strict=True)
    return Box(np.concatenate(lows), np.concatenate(highs))


def flatten(space: Space, x: PyTree) -> jax.Array:
    """Flatten members of `space`, keeping any leading batch axes."""
    parts = _in_own_order(space, jax.tree.map(_flatten_part, as_tree(space), x))
    return jnp.concatenate(parts, axis=-1, dtype=jnp.float32)


def _in_own_order(space: Space, tree: PyTree) -> list[PyTree]:
    """The leaves of a tree that is shaped like the space's members."""
    if isinstance(space, Dict):
        return [leaf for name in space.order for leaf in _in_own_order(space[name], tree[name])]
    if isinstance(space, Tuple):
        return [leaf for part, branch in zip(space, tree, strict=True) for leaf in _in_own_order(part, branch)]
    return [tree]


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
