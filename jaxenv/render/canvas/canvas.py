"""A few antialiased shapes, which work under `jit` and `vmap`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_image_size
from jaxenv.render import palette
from jaxenv.render.canvas import shapes
from jaxenv.render.canvas.painting import paint
from jaxenv.render.canvas.scene import Layer, Scene, Window
from jaxenv.render.canvas.text import rasterize
from jaxenv.runtime.xla import materialize

Point: TypeAlias = Any  # An (x, y) pair in world units.
Color: TypeAlias = Any  # "#rrggbb", or red, green and blue from 0 to 255.


class Canvas:
    """A picture of a window on the world. Later shapes cover earlier ones.

    Positions, sizes, colours and opacities may be traced. A position or an opacity may also hold a value for
    each pixel, which draws a shape in every cell of a grid at the cost of one. On a CPU, any other shape costs time
    only where it can be, while `fill` costs it at every pixel.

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
        self._window = Window(x[0], y[1], (x[1] - x[0]) / width, (y[0] - y[1]) / height)
        self.x = self._window.x(jnp.arange(width, dtype=jnp.float32)[None, :])
        self.y = self._window.y(jnp.arange(height, dtype=jnp.float32)[:, None])
        self._layers = [Layer(shapes.Everywhere(), _rgb(background), 1.0)]

    def fill(self, distance: jax.Array, color: Color, opacity: ArrayLike = 1.0) -> None:
        """Paint any shape, given each pixel's distance from its edge in world units, negative inside."""
        self._add(shapes.Everywhere(), color, self._window.coverage(distance) * opacity)

    def circle(self, center: Point, radius: ArrayLike, color: Color, opacity: ArrayLike = 1.0) -> None:
        self._add(shapes.Circle(_pair(center), radius), color, opacity)

    def line(self, start: Point, end: Point, width: ArrayLike, color: Color, opacity: ArrayLike = 1.0) -> None:
        """A segment with round ends."""
        self._add(shapes.Line(_pair(start), _pair(end), width), color, opacity)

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
        radius = None if isinstance(rounding, int | float) and not rounding else rounding
        self._add(shapes.Rectangle(_pair(center), _pair(size), jnp.sin(angle), jnp.cos(angle), radius), color, opacity)

    def polygon(self, corners: Sequence[Point], color: Color, opacity: ArrayLike = 1.0) -> None:
        """A polygon, convex or not."""
        if len(corners):
            self._add(shapes.Polygon(tuple(map(_pair, corners))), color, opacity)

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
        left, top, pixel_width, pixel_height = self._window
        sprites = rasterize(options, height / abs(pixel_height), abs(pixel_height / pixel_width))
        row = round((center[1] - top) / pixel_height - sprites.shape[1] / 2)
        column = round((center[0] - left) / pixel_width - sprites.shape[2] / 2)
        margins = [
            (before, whole - before - own, 0)
            for before, whole, own in zip((row, column), self._size, sprites.shape[1:], strict=True)
        ]
        coverage = jax.lax.pad(jnp.asarray(sprites)[index], np.uint8(0), margins)
        self._add(shapes.Everywhere(), color, materialize(coverage) * (1 / 255) * opacity)

    def image(self) -> jax.Array:
        """The picture as a uint8 array of shape [height, width, 3]."""
        return paint(Scene(self._window, self._layers), self._size)

    def _outline(self, width: float, color: Color) -> None:
        """Around the last shape."""
        self._layers[-1] = self._layers[-1]._replace(rim=(width, _rgb(color)))

    def _add(self, shape: Any, color: Color, opacity: ArrayLike) -> None:
        layer = Layer(shape, _rgb(color), opacity)  # It is painted later, when the caller may have refilled its arrays.
        self._layers.append(jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, layer))


def _pair(point: Point) -> shapes.Point:
    return point[0], point[1]


def _rgb(color: Color) -> tuple[Any, ...]:
    if not isinstance(color, str):
        return tuple(color)
    from PIL import ImageColor

    return ImageColor.getrgb(color)[:3]
