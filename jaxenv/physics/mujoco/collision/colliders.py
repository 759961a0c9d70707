"""Where shapes touch. MuJoCo puts a contact midway between the two surfaces."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp

from jaxenv.kernels.records import repeat
from jaxenv.physics.math.scalars import Scalar, epsilon, where
from jaxenv.physics.math.space import Vec3, X, Y, Z
from jaxenv.physics.math.vectors import clamp
from jaxenv.physics.mujoco.model import Geom
from jaxenv.physics.mujoco.smooth.kinematics import Placed

T = TypeVar("T")
_PARALLEL = 1e-4  # The sine of the angle below which MuJoCo takes two capsules to be.


class Contact(NamedTuple):
    """A contact, like `mjContact`. Its point is midway between the two surfaces."""

    point: Vec3
    normal: Vec3  # From the first shape to the second.
    gap: Scalar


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


def feet(geom: Geom, at: Placed) -> Iterator[FloorPoint]:
    radius, half_length, _ = geom.size
    if geom.kind == "box":  # The lower end of each diagonal.
        x, y, z = map(Vec3.__mul__, at.axes, geom.size)
        for half in (x + y + z, x + y - z, x - y + z, x - y - z):
            yield FloorPoint(at.center + half * where(half.z > 0, -1.0, 1.0), 0.0, Y)
    elif geom.kind == "sphere":
        yield FloorPoint(at.center, radius, Y)
    elif geom.kind == "capsule":
        yield from (FloorPoint(at.center + at.axes.z * end, radius, at.axes.z) for end in (half_length, -half_length))
    else:  # A triangle on the lower rim of a cylinder, and the lowest point of the upper.
        down = at.axes.z * where(at.axes.z.z > 0, -1.0, 1.0)
        outward = down.cross(down.cross(Z)).direction(at.axes.x, shortest=noise_floor()) * radius
        lower, sideways = at.center + down * half_length, outward.cross(down) * (math.sqrt(3) / 2)
        back = lower - outward * 0.5
        points = lower + outward, at.center - down * half_length + outward, back + sideways, back - sideways
        yield from (FloorPoint(point, 0.0, Y) for point in points)


def tangents(normal: Vec3) -> tuple[Vec3, Vec3]:
    """Return the two tangents that `mju_makeFrame` gives a contact between bodies."""
    hint = Z.unless(jnp.abs(normal.y) < 0.5, Y)
    first = (hint - normal * normal.dot(hint)).direction(X)
    return first, normal.cross(first)


def nearest_ts(first: Shape, second: Shape) -> tuple[Scalar, Scalar]:
    """Return the parameters at which the two axes are nearest."""
    across = first.half.cross(second.half)
    crossing = (second.center - first.center).cross(second.half).dot(across) / jnp.maximum(across.dot(across), 1e-30)
    t = second.nearest_t(first.at(clamp(crossing, -1, 1)))
    return first.nearest_t(second.at(t)), t


def capsule_distance(first: Shape, second: Shape) -> Scalar:
    ts = nearest_ts(first, second)
    return (second.at(ts[1]) - first.at(ts[0])).length() - (first.size.radius + second.size.radius)


def capsule_capsule(first: Shape, second: Shape, margin: Scalar, report: Report[T], contacts: T) -> T:
    """Report the nearest points, or for parallel capsules, both ends of the stretch that they share."""
    across, nearest = first.half.cross(second.half), nearest_ts(first, second)[0]
    are_parallel = across.dot(across) < (_PARALLEL * first.size.half_length * second.size.half_length) ** 2
    ends = [first.nearest_t(second.at(end)) for end in (-1.0, 1.0)]

    def attempt(n: Any, contacts: T) -> T:
        t = where(are_parallel, where(n == 0, *ends), nearest)
        other_t = where(are_parallel & (jnp.abs(t) < 1), 2.0 * n - 1, second.nearest_t(first.at(t)))
        contact = _sphere_sphere(first, t, second, other_t)
        return report(contacts, contact, (contact.gap < margin) & (are_parallel | (n == 0)))

    return repeat(jnp.where(are_parallel, 2, 1), attempt, contacts)


def across_both(first: Shape, second: Shape) -> Vec3:
    """Return the normal that MuJoCo takes where two axes meet."""
    return first.axis.cross(second.axis).direction(X, shortest=noise_floor())


def _sphere_sphere(first: Shape, t: Scalar, second: Shape, other_t: Scalar) -> Contact:
    center = first.at(t)
    apart = second.at(other_t) - center
    normal = apart.direction(across_both(first, second), shortest=noise_floor())
    gap = apart.length() - (first.size.radius + second.size.radius)
    return Contact(center + normal * (first.size.radius + gap / 2), normal, gap)
