"""Painting on a CPU: a kernel with a row of pixels in each lane, which visits each shape only in its box."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels import any_lane
from jaxenv.kernels.records import ZERO, read, repeat, write
from jaxenv.render.canvas.scene import Form, Layer, Window
from jaxenv.render.canvas.words import channels_of, without_gaps, word_of

_MOST_COLUMNS, _MOST_NUMBERS = 2048, 2000  # What a kernel has room for, and compiles in seconds.


def suits(form: Form, widths_of_arrays: list[int]) -> bool:
    """An array with a value for each column costs a kernel as much as several shapes, and XLA much less."""
    num_wide, num_layers = sum(width > 1 for width in widths_of_arrays), len(form.structure.children()[1].children())
    return form.size[1] <= _MOST_COLUMNS and len(form.places) <= _MOST_NUMBERS and 5 * num_wide <= num_layers


def paint_by_rows(form: Form, constants: jax.Array, *others: jax.Array) -> jax.Array:
    numbers = jnp.stack([*(x for x in others if not x.ndim), 0], dtype=np.float32)
    arrays = [jnp.broadcast_to(x, (form.size[0], x.shape[1])) for x in others if x.ndim]
    rows = jnp.arange(form.size[0], dtype=jnp.float32)
    lines = jax.vmap(lambda row, *own: _paint_row(form, row, constants, numbers, *own))(rows, *arrays)
    return lines.reshape(form.size[0], 4 * -(-form.size[1] // 4), -1)[:, : form.size[1]]


@kernel(static_argnums=0, max_operations=1_000_000, safeguards=False)
def _paint_row(form: Form, row: jax.Array, constants: Any, numbers: Any, *arrays: jax.Array) -> jax.Array:
    """The row's bytes, in fours. It is lengthened to a multiple of four pixels."""
    width, num_fours = form.size[1], -(-form.size[1] // 4)
    entries = [x if x.size > 1 else x[0] for x in arrays]
    window, (background, *layers) = form.filled(constants, jnp.unstack(numbers), entries)

    def clear(column: Any, pixels: jax.Array) -> jax.Array:
        return write(pixels, column, word_of(jnp.clip(x, 0, 255) for x in read(background.color, column)))

    pixels = repeat(width, clear, jnp.zeros(4 * num_fours, np.uint32))
    for layer in layers:
        pixels = _paint_layer(pixels, window, window.y(row), layer, width)

    def close_up(n: Any, words: jax.Array) -> jax.Array:
        four = jnp.unstack(read(pixels.reshape(-1, 4), n))
        return write(words, n, jnp.stack(without_gaps(four, len(background.color))))

    words = repeat(num_fours, close_up, jnp.zeros((num_fours, len(background.color)), np.uint32))
    return jax.lax.bitcast_convert_type(words.ravel(), np.uint8)


@jax.jit(static_argnums=4)  # Shapes of one kind are then traced once.
def _paint_layer(pixels: jax.Array, window: Window, y: jax.Array, layer: Layer, width: int) -> jax.Array:
    first, end = _columns(window, y, layer, width)

    def paint_columns(pixels: jax.Array) -> jax.Array:
        start = _least_of_lanes(first, width)

        def paint_column(n: Any, pixels: jax.Array) -> jax.Array:
            x, old = window.x((start + n).astype(jnp.float32)), channels_of(read(pixels, start + n), len(layer.color))
            return write(pixels, start + n, word_of(read(layer, start + n).over(old, window, x, y)))

        return repeat(end - start, paint_column, pixels)

    painted: jax.Array = jax.lax.cond(any_lane(first < end), paint_columns, lambda pixels: pixels, pixels)
    return painted


def _columns(window: Window, y: jax.Array, layer: Layer, width: int) -> tuple[Any, Any]:
    """Those of this row that the layer may touch. If none, they begin after they end."""
    shows = True if np.ndim(layer.opacity) else layer.opacity != 0
    first: Any = 0
    end: Any = width
    if not any(map(np.ndim, jax.tree.leaves(layer.shape))):
        (left, right), (bottom, top) = layer.shape.box()
        reach = window.pixel + (layer.rim[0] if layer.rim else 0)
        shows &= (bottom - reach < y) & (y < top + reach)
        edges = [(x - window.left) / window.pixel_width for x in (left - reach, right + reach)]
        first, end = (jnp.clip(pick(*edges) + 0.5, 0, width).astype(np.int32) for pick in (jnp.minimum, jnp.maximum))
    return jnp.where(shows, first, np.int32(width)), jnp.where(shows, end, ZERO)


def _least_of_lanes(value: jax.Array, most: int) -> Any:
    """Found bit by bit. All lanes share it, so it indexes whole vectors."""
    least: Any = ZERO
    for bit in reversed(range(most.bit_length())):
        least = jnp.where(any_lane(value < least + (1 << bit)), least, least + (1 << bit))
    return least
