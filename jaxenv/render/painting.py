"""From a list of shapes to pixels.

On a CPU a kernel paints it, with a row of pixels in each lane, and each shape only in its box. Elsewhere XLA computes
every shape at every pixel, in one pass.
"""

import functools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import any_lane, targets
from jaxenv.kernels.kernel import Kernel
from jaxenv.kernels.primitive import run
from jaxenv.kernels.records import ZERO, blank, read, repeat, write
from jaxenv.runtime.xla import stack_float32

_MOST_COLUMNS, _MOST_NUMBERS = 1024, 2000  # What a kernel has room for, and compiles in seconds.
Channels = tuple[Any, ...]  # Red, green and blue.


class Window(NamedTuple):
    left: Any
    top: Any
    pixel_width: Any
    pixel_height: Any

    def x(self, column: Any) -> Any:
        return self.left + self.pixel_width * (column + 0.5)

    def y(self, row: Any) -> Any:
        return self.top + self.pixel_height * (row + 0.5)

    @property
    def pixel(self) -> Any:
        return (abs(self.pixel_width) + abs(self.pixel_height)) / 2

    def coverage(self, distance: Any) -> Any:
        return jnp.clip(0.5 - distance * (1 / self.pixel), 0, 1)


class Layer(NamedTuple):
    shape: Any
    color: Channels
    opacity: Any

    def over(self, old: Channels, window: Window, x: Any, y: Any) -> Channels:
        share = (window.coverage(self.shape.distance(x, y)) * self.opacity).astype(jnp.float32)
        return tuple(below + share * (own - below) for below, own in zip(old, self.color, strict=True))


class Scene(NamedTuple):
    """A number in a layer may also be an array with a value for each row, column or pixel."""

    window: Window
    layers: Sequence[Layer]


class _Form(NamedTuple):
    """All of a scene but its numbers. Those are in three places: a vector of constants, another, and a list of arrays."""

    size: tuple[int, int]
    structure: Any
    places: tuple[int, ...]

    def filled(self, *places: Any) -> Scene:
        supplies = list(map(iter, places))
        scene: Scene = self.structure.unflatten(next(supplies[place]) for place in self.places)
        return scene


def paint(scene: Scene, size: tuple[int, int]) -> jax.Array:
    leaves, structure = jax.tree.flatten(scene)
    places = tuple(2 if np.ndim(x) else int(isinstance(x, jax.Array)) for x in leaves)
    constants, numbers, arrays = ([x for x, at in zip(leaves, places, strict=True) if at == n] for n in range(3))
    operands = np.array([*constants, 0], np.float32), stack_float32([*numbers, 0]), [_by_row(x, size) for x in arrays]
    fits = size[1] <= _MOST_COLUMNS and len(leaves) + len(arrays) * size[1] // 8 <= _MOST_NUMBERS
    image: jax.Array = _paint(_Form(size, structure, places), fits and not targets.is_turned_off(), *operands)
    return image


def _by_row(array: Any, size: tuple[int, int]) -> jax.Array:
    return jnp.broadcast_to(jnp.asarray(array, jnp.float32), (size[0], 1 if np.shape(array)[-1] == 1 else size[1]))


@jax.jit(static_argnums=(0, 1))
def _paint(form: _Form, may_be_a_kernel: bool, *operands: Any) -> Any:
    at_once, by_rows = (functools.partial(each, form) for each in (_at_once, _by_rows))
    operands = jax.lax.stop_gradient(operands)
    return (
        jax.lax.platform_dependent(*operands, cpu=by_rows, default=at_once) if may_be_a_kernel else at_once(*operands)
    )


def _at_once(form: _Form, constants: jax.Array, numbers: jax.Array, arrays: list[jax.Array]) -> jax.Array:
    window, layers = form.filled(jnp.unstack(constants), jnp.unstack(numbers), arrays)
    rows, columns = (jnp.arange(count, dtype=jnp.float32) for count in form.size)
    channels: Channels = (jnp.zeros(form.size, jnp.float32),) * 3
    for layer in layers:
        channels = layer.over(channels, window, window.x(columns[None]), window.y(rows[:, None]))
    return _as_bytes(channels)


def _by_rows(form: _Form, constants: jax.Array, numbers: jax.Array, arrays: list[jax.Array]) -> jax.Array:
    kernel = _row_painter(form, tuple(x.shape[-1] for x in (constants, numbers, *arrays)))
    rows = jnp.arange(form.size[0], dtype=jnp.float32)
    return jax.vmap(lambda row, *own: run(kernel, row, constants, numbers, *own)[0])(rows, *arrays)


@functools.cache
def _row_painter(form: _Form, lengths: tuple[int, ...]) -> Kernel:
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in ((), *((n,) for n in lengths))]
    return Kernel.trace(f"picture-{zlib.crc32(repr(form).encode()):08x}", functools.partial(_paint_row, form), types)


def _paint_row(form: _Form, row: jax.Array, constants: Any, numbers: Any, *arrays: jax.Array) -> list[jax.Array]:
    width = form.size[1]
    window, layers = form.filled(
        jnp.unstack(constants), jnp.unstack(numbers), [x if x.size > 1 else x[0] for x in arrays]
    )
    pixels: Channels = blank((np.float32(0),) * 3, width)
    for layer in layers:
        pixels = _paint_layer(pixels, window, window.y(row), layer)

    def finish(column: Any, image: jax.Array) -> jax.Array:
        return jax.lax.dynamic_update_index_in_dim(image, _as_bytes(read(pixels, column)), column, 0)

    return [repeat(width, finish, jnp.zeros((width, 3), jnp.uint8))]


def _paint_layer(pixels: Channels, window: Window, y: jax.Array, layer: Layer) -> Channels:
    first, end = _columns(window, y, layer, width := len(pixels[0]))

    def paint_columns(pixels: Channels) -> Channels:
        start = _least_of_lanes(first, width)

        def paint_column(n: Any, pixels: Channels) -> Channels:
            x = window.x((start + n).astype(jnp.float32))
            return write(pixels, start + n, read(layer, start + n).over(read(pixels, start + n), window, x, y))

        return repeat(end - start, paint_column, pixels)

    painted: Channels = jax.lax.cond(any_lane(first < end), paint_columns, lambda pixels: pixels, pixels)
    return painted


def _columns(window: Window, y: jax.Array, layer: Layer, width: int) -> tuple[Any, Any]:
    """Those of this row that the layer may touch. If none, they begin after they end."""
    shows = True if np.ndim(layer.opacity) else layer.opacity != 0
    first, end = 0, width
    if not any(map(np.ndim, jax.tree.leaves(layer.shape))):
        (left, right), (bottom, top) = layer.shape.box()
        shows &= (bottom - window.pixel < y) & (y < top + window.pixel)
        edges = [(x - window.left) / window.pixel_width for x in (left - window.pixel, right + window.pixel)]
        first, end = (jnp.clip(pick(*edges) + 0.5, 0, width).astype(np.int32) for pick in (jnp.minimum, jnp.maximum))
    return jnp.where(shows, first, np.int32(width)), jnp.where(shows, end, ZERO)


def _least_of_lanes(value: jax.Array, most: int) -> Any:
    """Found bit by bit. All lanes share it, so it indexes whole vectors."""
    least: Any = ZERO
    for bit in reversed(range(most.bit_length())):
        least = jnp.where(any_lane(value < least + (1 << bit)), least, least + (1 << bit))
    return least


def _as_bytes(channels: Channels) -> jax.Array:
    return jnp.stack([jnp.round(channel).astype(jnp.uint8) for channel in channels], axis=-1)
