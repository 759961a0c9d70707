"""The shapes that colliders take, and the contacts that they give."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, epsilon
from jaxenv.physics.math.space import Axes, Vec3, X, Y, Z
from jaxenv.physics.math.vectors import clamp
from jaxenv.physics.mujoco.model import Geom

T = TypeVar("T")


class Contact(NamedTuple):
    """A contact, like `mjContact`. Its point is midway between the two surfaces."""

    point: Vec3
    normal: Vec3  # From the first shape to the second.
    dist: Scalar


class ContactForce(NamedTuple):
    """A contact's force along its normal, or one row's part of it. The point is measured from the first tree's base."""

    bodies: tuple[Any, ...]
    point: Vec3
    normal: Vec3
    force: Scalar


Report = Callable[[T, Contact, Scalar], T]  # Adds a contact to a list, if the flag is set.


class Size(NamedTuple):
    """The size of a sphere, a capsule or a cylinder. The capsule of the same size bounds it in the broad phase."""

    radius: Scalar
    half_length: Scalar
    per_square: Scalar  # One over the square of that, or zero for a sphere.

    @classmethod
    def of(cls, geom: Geom) -> "Size":
        radius, half_length, _ = geom.size
        return cls(radius, 0.0, 0.0) if geom.kind == "sphere" else cls(radius, half_length, half_length**-2)


class Shape(NamedTuple):
    """A geom in its present pose, as a collider between bodies sees it."""

    center: Vec3
    half: Vec3  # From there to one end of its axis.
    size: Size
    axis: Vec3  # Its z axis, which a sphere has too.
    spoke: Vec3  # A cylinder's x axis.

    @classmethod
    def of(cls, geom: Geom, center: Vec3, axes: Axes) -> "Shape":
        size = Size.of(geom)
        return cls(center, axes.z * size.half_length, size, axes.z, axes.x if geom.kind == "cylinder" else Vec3())

    def at(self, t: Scalar) -> Vec3:
        """Return the point of its axis with the parameter t, which runs from -1 to 1."""
        return self.center + self.half * t

    def nearest_t(self, point: Vec3) -> Scalar:
        return clamp((point - self.center).dot(self.half) * self.size.per_square, -1, 1)


class FloorPoint(NamedTuple):
    """A ball or a point with which a geom may touch the floor."""

    center: Vec3
    radius: float
    along: Vec3  # The friction pyramid is turned this way.


def noise_floor() -> float:
    """Return the length or the sine below which a vector is rounding noise, and has no direction."""
    return 5 * epsilon()


def tangents(normal: Vec3) -> tuple[Vec3, Vec3]:
    """Return the two tangents that `mju_makeFrame` gives a contact between bodies."""
    hint = Z.unless(jnp.abs(normal.y) < 0.5, Y)
    first = (hint - normal * normal.dot(hint)).direction(X)
    return first, normal.cross(first)
