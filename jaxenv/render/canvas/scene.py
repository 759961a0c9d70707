"""What a canvas has been told to draw."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.render.canvas.words import luma

Channels = tuple[Any, ...]  # Red, green and blue, or only grey.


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
    rim: tuple[Any, Channels] | None = None  # The width and colour of an outline, which is cheaper than a second layer.

    def over(self, old: Channels, window: Window, x: Any, y: Any) -> Channels:
        distance = self.shape.distance(x, y)
        for margin, color in [self.rim, (0, self.color)] if self.rim else [(0, self.color)]:
            share = (window.coverage(distance - margin) * jnp.clip(self.opacity, 0, 1)).astype(jnp.float32)
            old = tuple(below + share * (jnp.clip(own, 0, 255) - below) for below, own in zip(old, color, strict=True))
        return old

    def in_grey(self) -> "Layer":
        return self._replace(color=(luma(self.color),), rim=self.rim and (self.rim[0], (luma(self.rim[1]),)))


class Scene(NamedTuple):
    """A number in a layer may also be an array with a value for each row, column or pixel."""

    window: Window
    layers: Sequence[Layer]


class Form(NamedTuple):
    """All of a scene but its numbers. Those have three places: the constants, the other scalars and the arrays."""

    size: tuple[int, int]
    structure: Any
    places: tuple[int, ...]
    is_grey: bool = False

    def filled(self, constants: Any, numbers: Sequence[Any], arrays: Sequence[Any]) -> Scene:
        supplies = list(map(iter, (jnp.unstack(constants), numbers, arrays)))
        window, layers = self.structure.unflatten(next(supplies[place]) for place in self.places)
        return Scene(window, [layer.in_grey() for layer in layers] if self.is_grey else layers)
