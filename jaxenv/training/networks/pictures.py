"""Which arrays of an observation are pictures, where their rows and columns are, and cutting them up."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box, MultiBinary
from jaxenv.core.spaces.arrays import ArraySpace

SHORTEST_SIDE = 7  # MiniGrid's view.
_SHORTEST_SIDE_OF_FLOATS = 32  # A smaller matrix of floats is more often a stack of vectors.


def is_picture(part: ArraySpace) -> bool:
    if not isinstance(part, Box | MultiBinary) or len(part.shape) < 2:
        return False
    is_matrix_of_floats = len(part.shape) == 2 and jnp.issubdtype(part.dtype, jnp.floating)
    return min(part.shape[_row_axis(part) :][:2]) >= (
        _SHORTEST_SIDE_OF_FLOATS if is_matrix_of_floats else SHORTEST_SIDE
    )


def with_channels_last(part: ArraySpace, batch: jax.Array) -> jax.Array:
    """Floats of shape [rows, height, width, channels], within -1 to 1 if there are bounds. Frames count as channels."""
    axis = 1 + _row_axis(part)
    moved = jnp.moveaxis(batch, (axis, axis + 1), (1, 2))
    largest = float(np.abs([part.low.astype(float), part.high.astype(float)]).max())
    return moved.reshape(*moved.shape[:3], -1).astype(jnp.float32) / (largest if 0 < largest < math.inf else 1)


def patches(x: jax.Array, size: int) -> jax.Array:
    """Each square of `size` by `size` pixels as one pixel with all their channels. Zeros fill the last ones."""
    x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % size), (0, -x.shape[2] % size), (0, 0)])
    rows, height, width, channels = x.shape
    x = x.reshape(rows, height // size, size, width // size, size * channels)
    return jnp.concatenate([x[:, :, i] for i in range(size)], axis=-1)


def windows(x: jax.Array, size: int) -> jax.Array:
    """The same for every such square that fits, so that they overlap."""
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    return jnp.concatenate([x[:, i : i + height, j : j + width] for i, j in np.ndindex(size, size)], axis=-1)


def _row_axis(part: ArraySpace) -> int:
    """The first of the two neighbouring axes whose shorter one is longest."""
    return max(range(len(part.shape) - 1), key=lambda axis: min(part.shape[axis : axis + 2]))
