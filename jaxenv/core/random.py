"""Random streams and draws."""

import enum

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_key
from jaxenv.core.threefry import random_bits, threefry


class Purpose(enum.IntEnum):
    """Keeps apart the streams that come from one key, and apart from what `jax.random.split` gives for it."""

    INSTANCES = 0x6A780001
    POLICY = 0x6A780002
    IMAGINATION = 0x6A780003
    WRAPPERS = 0x6A780100  # Plus the number of wrappers so far that use keys.


def stream(key: jax.Array, purpose: int) -> jax.Array:
    """A stream is Threefry key data: a plain array, which gives a key for each pair of counters."""
    return random_bits(jax.random.fold_in(checked_key(key), purpose), (2,))


def instance_streams(key: jax.Array, purpose: int, num_envs: int) -> jax.Array:
    """A stream for each instance, which depends on the key and on the instance's number alone."""
    return jnp.stack(threefry(stream(key, purpose), 0, jnp.arange(num_envs)), axis=-1)


def key_at(stream: jax.Array, first: ArrayLike, second: ArrayLike = 0) -> jax.Array:
    """The stream's key for a pair of counters. A key that nothing uses costs nothing."""
    return jax.random.wrap_key_data(jnp.stack(threefry(stream, first, second)), impl="threefry2x32")


def uniform(key: jax.Array, shape: tuple[int, ...] = (), low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> jax.Array:
    """Uniform floats of the default precision in [low, high), with 24 random bits."""
    unit = (random_bits(key, shape) >> 8).astype(jnp.int32).astype(float) * 2.0**-24
    low, high = jnp.broadcast_to(low, shape), jnp.broadcast_to(high, shape)
    return low + unit * (high - low)


def normal_from(centered: jax.Array) -> jax.Array:
    """Standard normal floats from those of `uniform` in [-1, 1). The shift is half their spacing, and keeps -1 out."""
    return 2**0.5 * jax.lax.erf_inv(centered + 2.0**-24)


def integers(key: jax.Array, shape: tuple[int, ...], count: int) -> jax.Array:
    """Uniform int32 values from 0 to `count - 1`."""
    if count > 256:  # The remainder of 32 bits favours low values by up to count / 2**32.
        return jax.random.randint(key, shape, 0, count, jnp.int32)
    return (random_bits(key, shape) % count).astype(jnp.int32)
