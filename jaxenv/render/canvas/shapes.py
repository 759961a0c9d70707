"""The shapes of a canvas. Each knows a point's distance from its edge, negative inside, and the box that it lies in."""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp

Point = tuple[Any, Any]
Box = tuple[Point, Point]  # The range of x, and that of y.


class Everywhere(NamedTuple):
    def distance(self, x: Any, y: Any) -> Any:
        return -math.inf

    def box(self) -> Box:
        return (-math.inf, math.inf), (-math.inf, math.inf)


class Circle(NamedTuple):
    center: Point
    radius: Any

    def distance(self, x: Any, y: Any) -> Any:
        return _length(x - self.center[0], y - self.center[1]) - self.radius

    def box(self) -> Box:
        return _around([self.center], self.radius)


class Line(NamedTuple):
    start: Point
    end: Point
    width: Any

    def distance(self, x: Any, y: Any) -> Any:
        return jnp.sqrt(_square_to_segment(x, y, self.start, self.end)) - self.width / 2

    def box(self) -> Box:
        return _around([self.start, self.end], self.width / 2)


class Rectangle(NamedTuple):
    center: Point
    size: Point
    sin: Any
    cos: Any
    rounding: Any  # None for sharp corners, which need no square root.

    def distance(self, x: Any, y: Any) -> Any:
        x, y = x - self.center[0], y - self.center[1]
        beyond_x = jnp.abs(self.cos * x + self.sin * y) - self.size[0] / 2
        beyond_y = jnp.abs(self.cos * y - self.sin * x) - self.size[1] / 2
        if self.rounding is None:
            return jnp.maximum(beyond_x, beyond_y)
        beyond_x, beyond_y = beyond_x + self.rounding, beyond_y + self.rounding
        outside = _length(jnp.maximum(beyond_x, 0), jnp.maximum(beyond_y, 0))
        return outside + jnp.minimum(jnp.maximum(beyond_x, beyond_y), 0) - self.rounding

    def box(self) -> Box:
        (x, y), (width, height), sin, cos = self.center, self.size, jnp.abs(self.sin), jnp.abs(self.cos)
        across, up = (cos * width + sin * height) / 2, (sin * width + cos * height) / 2
        return (x - across, x + across), (y - up, y + up)


class Polygon(NamedTuple):
    corners: tuple[Point, ...]

    def distance(self, x: Any, y: Any) -> Any:
        square, inside = jnp.asarray(math.inf), jnp.asarray(False)
        for i, end in enumerate(self.corners):
            start = self.corners[i - 1]
            square = jnp.minimum(square, _square_to_segment(x, y, start, end))
            # A pixel is inside if a ray to its right crosses an odd number of edges.
            on_left = (end[0] - start[0]) * (y - start[1]) > (end[1] - start[1]) * (x - start[0])
            inside ^= ((start[1] > y) != (end[1] > y)) & (on_left == (end[1] > start[1]))
        return jnp.where(inside, -1, 1) * jnp.sqrt(square)

    def box(self) -> Box:
        return _around(list(self.corners), 0.0)


def _length(x: Any, y: Any) -> Any:
    return jnp.sqrt(x * x + y * y)


def _square_to_segment(x: Any, y: Any, start: Point, end: Point) -> Any:
    x, y, run, rise = x - start[0], y - start[1], end[0] - start[0], end[1] - start[1]
    along = jnp.clip((x * run + y * rise) * (1 / (run**2 + rise**2 + 1e-20)), 0, 1)
    return (x - along * run) ** 2 + (y - along * rise) ** 2


def _around(points: list[Point], margin: Any) -> Box:
    def span(values: Any) -> Point:
        return functools.reduce(jnp.minimum, values) - margin, functools.reduce(jnp.maximum, values) + margin

    return span([x for x, _ in points]), span([y for _, y in points])
