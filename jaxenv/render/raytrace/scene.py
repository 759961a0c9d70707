"""What the ray tracer draws. The z axis points up."""

import math
from typing import Any, NamedTuple

from jaxenv.physics.math.rays import SHAPES

KINDS = ("sphere", *SHAPES)


class Shape(NamedTuple):
    """A solid that is centred on its own origin.

    Attributes:
        kind: One of `KINDS`.
        size: Three numbers. A sphere has its radius first. A capsule or a cylinder has its radius, and then half of its
            length along its z axis. An ellipsoid or a box has half of its extent along each axis.
        color: Red, green and blue, from 0 to 1.
    """

    kind: str
    size: tuple[float, ...]
    color: tuple[float, ...]

    @property
    def reach(self) -> float:
        """The radius of a ball that holds it."""
        return {"sphere": self.size[0], "capsule": sum(self.size[:2])}.get(self.kind, math.hypot(*self.size))


class Scene(NamedTuple):
    """What stays the same from frame to frame, and is compiled into the kernel."""

    shapes: tuple[Shape, ...]
    floor: float | None = None  # Its height, if there is one.
    tile: float = 1.0  # The side of the floor's squares.


class Poses(NamedTuple):
    """Where the camera looks, and where the shapes are.

    Attributes:
        target: The point that the camera looks at, of shape [3].
        offsets: From the target to each shape's centre, of shape [shapes, 3]. So they stay precise far from the origin.
        axes: Each shape's own x, y and z axis, of shape [shapes, 3, 3].
    """

    target: Any
    offsets: Any
    axes: Any
