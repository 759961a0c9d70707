"""JAX's random bits, computed in a form that XLA fuses."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_THREEFRY_PARITY = 0x1BD11BDA


@jax.jit
def threefry(key_data: jax.Array, first: ArrayLike, second: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The Threefry-2x32 block cipher of Salmon et al. (2011), bit for bit as in `jax.random`.

    On a CPU, JAX runs the 20 rounds as a loop of separate kernels. Written out, they fuse into one.
    """
    schedule = (key_data[0], key_data[1], key_data[0] ^ key_data[1] ^ np.uint32(_THREEFRY_PARITY))
    x = jnp.asarray(first).astype(jnp.uint32) + schedule[0]
    y = jnp.asarray(second).astype(jnp.uint32) + schedule[1]
    for group in range(1, 6):
        for rotation in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = x ^ ((y << rotation) | (y >> (32 - rotation)))
        x = x + schedule[group % 3]
        y = y + schedule[(group + 1) % 3] + group
    return x, y


def random_bits(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """What `jax.random.bits` gives for uint32, sooner."""
    config = jax.config.values
    default_generator = jax.random.key_impl(key) == "threefry2x32" and config.get("jax_threefry_partitionable", True)
    # The key-reuse checker sees only JAX's own functions.
    if not default_generator or config["jax_debug_key_reuse"] or math.prod(shape) >= 2**32:
        return jax.random.bits(key, shape, jnp.uint32)
    x, y = threefry(jax.random.key_data(key), 0, jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape))
    return x ^ y
