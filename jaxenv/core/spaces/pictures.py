"""Which arrays of an observation are pictures, and where their rows and columns are."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box, MultiBinary, Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree

SHORTEST_SIDE = 7  # MiniGrid's view.
_SHORTEST_SIDE_OF_FLOATS = 32  # A smaller matrix of floats is more often a stack of vectors.


def is_picture(part: ArraySpace) -> bool:
    if not isinstance(part, Box | MultiBinary) or len(part.shape) < 2:
        return False
    is_matrix_of_floats = len(part.shape) == 2 and jnp.issubdtype(part.dtype, jnp.floating)
    return shorter_side(part) >= (_SHORTEST_SIDE_OF_FLOATS if is_matrix_of_floats else SHORTEST_SIDE)


def shorter_side(part: ArraySpace) -> int:
    return min(part.shape[_row_axis(part) :][:2])


def pictures_in(space: Space) -> tuple[ArraySpace, ...]:
    return tuple(filter(is_picture, jax.tree.leaves(as_tree(space))))


def divided_by_bound(part: ArraySpace, batch: jax.Array) -> jax.Array:
    """The picture as floats, within -1 to 1 if there are bounds."""
    largest = float(np.abs([part.low.astype(float), part.high.astype(float)]).max())
    return batch.astype(jnp.float32) / (largest if 0 < largest < math.inf else 1)


def with_channels_last(part: ArraySpace, batch: jax.Array) -> jax.Array:
    """The pictures in the shape [rows, height, width, channels]. Frames count as channels."""
    axis = 1 + _row_axis(part)
    moved = jnp.moveaxis(batch, (axis, axis + 1), (1, 2))
    return moved.reshape(*moved.shape[:3], -1)


def _row_axis(part: ArraySpace) -> int:
    """The first of the two neighbouring axes whose shorter one is longest."""
    return max(range(len(part.shape) - 1), key=lambda axis: min(part.shape[axis : axis + 2]))
