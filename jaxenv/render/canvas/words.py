"""Pixels as words, with red in the lowest byte. Whole words are much quicker to move about than bytes."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels import targets

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)  # ITU-R BT.601
_MOST_IN_A_RUN = 128  # Pixels.


def word_of(channels: Iterable[Any]) -> Any:
    """From floats between 0 and 255. Adding 2^23 rounds one, and leaves it in the lowest bits."""
    parts = [jax.lax.bitcast_convert_type(jnp.float32(x) + 2.0**23, np.uint32) & 255 for x in channels]
    return functools.reduce(jnp.bitwise_or, (part << 8 * i for i, part in enumerate(parts)))


def channels_of(word: Any, count: int) -> tuple[Any, ...]:
    return tuple((word >> 8 * i & 255).astype(np.int32).astype(np.float32) for i in range(count))


def without_gaps(pixels: Sequence[Any], num_channels: int) -> list[Any]:
    """Four pixels as a word for each channel."""
    if num_channels == 1:
        return [pixels[0] | pixels[1] << 8 | pixels[2] << 16 | pixels[3] << 24]
    return [pixels[i] >> 8 * i | pixels[i + 1] << 24 - 8 * i for i in range(3)]


def grey(frame: jax.Array) -> jax.Array:
    """XLA would read every third byte one at a time, so on a CPU a kernel converts runs of pixels."""
    lengths = [n for n in range(4, _MOST_IN_A_RUN + 1, 4) if frame.size // 3 % n == 0]
    if not lengths or frame.dtype != np.uint8 or frame.shape[2:] != (3,) or targets.is_turned_off():
        return _grey_by_xla(frame)

    def by_runs(frame: jax.Array) -> jax.Array:
        return jax.vmap(_grey_run)(frame.reshape(-1, 3 * lengths[-1] // 4, 4)).reshape(frame.shape[:2])

    result: jax.Array = jax.lax.platform_dependent(frame, cpu=by_runs, default=_grey_by_xla)
    return result


def luma(channels: Iterable[Any]) -> Any:
    return sum(weight * channel for weight, channel in zip(_LUMA_WEIGHTS, channels, strict=True))


def _grey_by_xla(frame: jax.Array) -> jax.Array:
    return jnp.round(luma(frame[..., i].astype(jnp.float32) for i in range(3))).astype(jnp.uint8)


@kernel(static_argnums=(), safeguards=False)
def _grey_run(fours: jax.Array) -> jax.Array:
    """From the bytes of coloured pixels to those of grey ones, each in fours."""
    words = jax.lax.bitcast_convert_type(fours, np.uint32)
    pixels = jnp.stack(channels_of(words, 4), axis=1).reshape(-1, 4, 3)
    return jax.lax.bitcast_convert_type(word_of(luma(jnp.unstack(pixels, axis=2)).T), np.uint8)
