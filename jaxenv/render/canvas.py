"""A few antialiased shapes, drawn with array operations alone, so they work under `jit` and `vmap`."""

import contextlib
import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_image_size
from jaxenv.render import palette
from jaxenv.render.text import rasterize
from jaxenv.runtime.xla import materialize

Point: TypeAlias = Any  # An (x, y) pair in world units.
Color: TypeAlias = Any  # "#rrggbb", or red, green and blue from 0 to 255.


class Canvas:
    """A picture of a window on the world. Later shapes cover earlier ones.

    Positions, sizes, colours and opacities may be traced. A position or an opacity may also hold a value for
    each pixel, which draws a shape in every cell of a grid at the cost of one.

        canvas = Canvas((200, 300), x=(-3, 3), y=(-2, 2))
        canvas.circle((state.x, state.y), 0.2, "#2f6db5")
        frame = canvas.image()

    Args:
        size: The height and width in pixels.
        x: The world coordinates of the left and right edges.
        y: Those of the bottom and top edges.
        background: The colour to start with.

    Attributes:
        x: The world coordinate of each column of pixels, with shape [1, width].
        y: That of each row, with shape [height, 1].
    """

    def __init__(self, size: tuple[int, int], x: Point, y: Point, background: Color = "#ffffff") -> None:
        height, width = self._size = checked_image_size("size", size)
        self._left, self._top = x[0], y[1]
        self._pixel_width, self._pixel_height = (x[1] - x[0]) / width, (y[0] - y[1]) / height
        self.x = self._left + self._pixel_width * (jnp.arange(width, dtype=jnp.float32)[None, :] + 0.5)
        self.y = self._top + self._pixel_height * (jnp.arange(height, dtype=jnp.float32)[:, None] + 0.5)
        self._channels = [jnp.full(self._size, value, jnp.float32) for value in _rgb(background)]
        self._stored: jax.Array | None = None  # The channels as `_pixels` gave them, until the next shape.

    def fill(self, distance: jax.Array, color: Color, opacity: ArrayLike = 1.0) -> None:
        """Paint any shape, given each pixel's distance from its edge in world units, negative inside."""
        pixel = (abs(self._pixel_width) + abs(self._pixel_height)) / 2
        self._blend(jnp.clip(0.5 - distance * (1 / pixel), 0, 1) * opacity, color)

    def circle(self, center: Point, radius: ArrayLike, color: Color, opacity: ArrayLike = 1.0) -> None:
        self.fill(_length(self.x - center[0], self.y - center[1]) - radius, color, opacity)

    def line(self, start: Point, end: Point, width: ArrayLike, color: Color, opacity: ArrayLike = 1.0) -> None:
        """A segment with round ends."""
        self.fill(self._distance_to_segment(start, end) - width / 2, color, opacity)

    def rectangle(
        self,
        center: Point,
        size: Point,
        color: Color,
        opacity: ArrayLike = 1.0,
        *,
        angle: ArrayLike = 0.0,
        rounding: ArrayLike = 0.0,
    ) -> None:
        """A rectangle of (width, height) `size`, turned by `angle` radians, with corners of radius `rounding`."""
        x, y = self.x - center[0], self.y - center[1]
        sin, cos = materialize((jnp.sin(angle), jnp.cos(angle)))
        beyond_x = jnp.abs(cos * x + sin * y) - size[0] / 2 + rounding
        beyond_y = jnp.abs(cos * y - sin * x) - size[1] / 2 + rounding
        outside = _length(jnp.maximum(beyond_x, 0), jnp.maximum(beyond_y, 0))
        self.fill(outside + jnp.minimum(jnp.maximum(beyond_x, beyond_y), 0) - rounding, color, opacity)

    def polygon(self, corners: Sequence[Point], color: Color, opacity: ArrayLike = 1.0) -> None:
        """A polygon, convex or not."""
        distance, inside = jnp.asarray(math.inf), jnp.asarray(False)
        for i, end in enumerate(corners):
            start = corners[i - 1]
            distance = jnp.minimum(distance, self._distance_to_segment(start, end))
            # A pixel is inside if a ray to its right crosses an odd number of edges.
            on_left = (end[0] - start[0]) * (self.y - start[1]) > (end[1] - start[1]) * (self.x - start[0])
            inside ^= ((start[1] > self.y) != (end[1] > self.y)) & (on_left == (end[1] > start[1]))
        self.fill(jnp.where(inside, -distance, distance), color, opacity)

    def flag(self, foot: Point, height: float, color: Color = palette.GREEN, opacity: ArrayLike = 1.0) -> None:
        """A pennant on a pole. The height is negative on a canvas whose y runs downwards."""
        x, y = foot
        cloth = [(x, y + height), (x + 0.62 * abs(height), y + 0.77 * height), (x, y + 0.54 * height)]
        self.polygon(cloth, color, opacity)
        self.line(foot, (x, y + height), 0.07 * abs(height), palette.INK, opacity)

    def text(
        self,
        center: Point,
        text: str | Sequence[str],
        height: float,
        color: Color,
        opacity: ArrayLike = 1.0,
        *,
        index: ArrayLike = 0,
    ) -> None:
        """Write a string, or the one at a traced `index` among several. The place and the window must be concrete."""
        options = [text] if isinstance(text, str) else text
        sprites = rasterize(options, height / abs(self._pixel_height), abs(self._pixel_height / self._pixel_width))
        row = round((center[1] - self._top) / self._pixel_height - sprites.shape[1] / 2)
        column = round((center[0] - self._left) / self._pixel_width - sprites.shape[2] / 2)
        margins = [
            (before, whole - before - own, 0)
            for before, whole, own in zip((row, column), self._size, sprites.shape[1:], strict=True)
        ]
        coverage = jax.lax.pad(jnp.asarray(sprites)[index], np.uint8(0), margins)
        self._blend(materialize(coverage) * (1 / 255) * opacity, color)

    def image(self) -> jax.Array:
        """The picture as a uint8 array of shape [height, width, 3]."""
        return jax.lax.bitcast_convert_type(self._pixels(), jnp.uint8)[..., :3]

    @contextlib.contextmanager
    def _around(self, center: Point, radius: float) -> Iterator["Canvas"]:
        """A canvas on the pixels within `radius` of a point, on which small shapes cost far less. Not for text."""
        steps, offsets = (self._pixel_height, self._pixel_width), (center[1] - self._top, center[0] - self._left)
        size = [
            min(whole, 2 * math.ceil(radius / abs(step)) + 2) for whole, step in zip(self._size, steps, strict=True)
        ]
        row, column = (
            jnp.maximum(jnp.asarray(offset / step).astype(jnp.int32) - count // 2, 0)
            for offset, step, count in zip(offsets, steps, size, strict=True)
        )
        part, pixels = copy.copy(self), self._pixels()
        part.x = materialize(jax.lax.dynamic_slice_in_dim(self.x, column, size[1], axis=1))
        part.y = materialize(jax.lax.dynamic_slice_in_dim(self.y, row, size[0]))
        part._load(materialize(jax.lax.dynamic_slice(pixels, (row, column), size)))
        yield part
        self._load(jax.lax.dynamic_update_slice(pixels, part._pixels(), (row, column)))

    def _pixels(self) -> jax.Array:
        """Each pixel's three bytes in one word, so that one pass over the shapes computes all its channels."""
        if self._stored is not None:
            return self._stored
        red, green, blue = (jnp.clip(jnp.round(channel), 0, 255).astype(jnp.int32) for channel in self._channels)
        return materialize(red | green << 8 | blue << 16)

    def _load(self, pixels: jax.Array) -> None:
        self._stored, self._channels = pixels, [(pixels >> shift & 255).astype(jnp.float32) for shift in (0, 8, 16)]

    def _blend(self, coverage: jax.Array, color: Color) -> None:
        coverage, self._stored = coverage.astype(jnp.float32), None
        self._channels = [
            old * (1 - coverage) + new * coverage for old, new in zip(self._channels, _rgb(color), strict=True)
        ]

    def _distance_to_segment(self, start: Point, end: Point) -> jax.Array:
        x, y = self.x - start[0], self.y - start[1]
        run, rise = end[0] - start[0], end[1] - start[1]
        along = jnp.clip((x * run + y * rise) / (run**2 + rise**2 + 1e-20), 0, 1)
        return _length(x - along * run, y - along * rise)


def _length(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.sqrt(x * x + y * y)


def _rgb(color: Color) -> list[Any]:
    if not isinstance(color, str):
        return [jnp.asarray(value, jnp.float32) for value in color]
    from PIL import ImageColor

    return [float(value) for value in ImageColor.getrgb(color)[:3]]
