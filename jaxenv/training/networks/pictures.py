"""Cutting pictures up."""

import jax
import jax.numpy as jnp
import numpy as np


def patches(x: jax.Array, size: int) -> jax.Array:
    """Each square of `size` by `size` pixels as one pixel with all their channels. Zeros fill the last ones."""
    x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % size), (0, -x.shape[2] % size), (0, 0)])
    rows, height, width, channels = x.shape
    x = x.reshape(rows, height // size, size, width // size, size * channels)
    return jnp.concatenate([x[:, :, i] for i in range(size)], axis=-1)


def windows(x: jax.Array, size: int) -> jax.Array:
    """Like `patches`, for every square that fits, so that the squares overlap."""
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    return jnp.concatenate([x[:, i : i + height, j : j + width] for i, j in np.ndindex(size, size)], axis=-1)
