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
    point: Vec3
    normal: Vec3  # From the first shape to the second.
    gap: Scalar


class Push(NamedTuple):
    """A contact's force along its normal, or a part of that. The point is from the first tree's base."""

    bodies: tuple[Any, ...]
    point: Vec3
    normal: Vec3
    force: Scalar


Report = Callable[[T, Contact, Scalar], T]  # Adds a contact to a list, if the flag is set.


class Size(NamedTuple):
    """Of a sphere, a capsule or a cylinder."""

    radius: Scalar
    half_length: Scalar
    per_square: Scalar  # One over the square of that, or zero for a sphere.

    @classmethod
    def of(cls, geom: Geom) -> "Size":
        radius, half_length, _ = geom.size
        return cls(radius, 0.0, 0.0) if geom.kind == "sphere" else cls(radius, half_length, half_length**-2)


class Shape(NamedTuple):
    center: Vec3
    half: Vec3  # From there to one end of its axis.
    size: Size
    axis: Vec3  # Its z axis, which a sphere has too.
    spoke: Vec3  # A cylinder's x axis.

    def at(self, share: Scalar) -> Vec3:
        """A point on its axis, for a share from -1 to 1."""
        return self.center + self.half * share

    def share_nearest(self, point: Vec3) -> Scalar:
        return clamp((point - self.center).dot(self.half) * self.size.per_square, -1, 1)


class Foot(NamedTuple):
    """A ball or a point with which a geom may touch the floor."""

    center: Vec3
    radius: float
    along: Vec3  # The friction pyramid is turned this way.


def rounding() -> float:
    """A length or a sine below this is noise, and has no direction."""
    return 5 * epsilon()


def feet(geom: Geom, at: Placed) -> Iterator[Foot]:
    radius, half_length, _ = geom.size
    if geom.kind == "box":  # The lower end of each diagonal.
        x, y, z = map(Vec3.__mul__, at.axes, geom.size)
        for half in (x + y + z, x + y - z, x - y + z, x - y - z):
            yield Foot(at.center + half * where(half.z > 0, -1.0, 1.0), 0.0, Y)
    elif geom.kind == "sphere":
        yield Foot(at.center, radius, Y)
    elif geom.kind == "capsule":
        yield from (Foot(at.center + at.axes.z * end, radius, at.axes.z) for end in (half_length, -half_length))
    else:  # A triangle on the lower rim of a cylinder, and the lowest point of the upper.
        down = at.axes.z * where(at.axes.z.z > 0, -1.0, 1.0)
        outward = down.cross(down.cross(Z)).direction(at.axes.x, shortest=rounding()) * radius
        lower, sideways = at.center + down * half_length, outward.cross(down) * (math.sqrt(3) / 2)
        back = lower - outward * 0.5
        points = lower + outward, at.center - down * half_length + outward, back + sideways, back - sideways
        yield from (Foot(point, 0.0, Y) for point in points)


def tangents(normal: Vec3) -> tuple[Vec3, Vec3]:
    """The axes that MuJoCo gives a contact between two bodies."""
    hint = Z.unless(jnp.abs(normal.y) < 0.5, Y)
    first = (hint - normal * normal.dot(hint)).direction(X)
    return first, normal.cross(first)


def nearest_shares(first: Shape, second: Shape) -> tuple[Scalar, Scalar]:
    """Where along each of the two axes they are nearest."""
    across = first.half.cross(second.half)
    crossing = (second.center - first.center).cross(second.half).dot(across) / jnp.maximum(across.dot(across), 1e-30)
    share = second.share_nearest(first.at(clamp(crossing, -1, 1)))
    return first.share_nearest(second.at(share)), share


def gap_between_capsules(first: Shape, second: Shape) -> Scalar:
    shares = nearest_shares(first, second)
    return (second.at(shares[1]) - first.at(shares[0])).length() - (first.size.radius + second.size.radius)


def collide_capsules(first: Shape, second: Shape, margin: Scalar, report: Report[T], contacts: T) -> T:
    """A sphere is a capsule without length. Parallel capsules touch at both ends of the stretch that they share."""
    across, nearest = first.half.cross(second.half), nearest_shares(first, second)[0]
    are_parallel = across.dot(across) < (_PARALLEL * first.size.half_length * second.size.half_length) ** 2
    ends = [first.share_nearest(second.at(end)) for end in (-1.0, 1.0)]

    def attempt(n: Any, contacts: T) -> T:
        share = where(are_parallel, where(n == 0, *ends), nearest)
        other_share = where(are_parallel & (jnp.abs(share) < 1), 2.0 * n - 1, second.share_nearest(first.at(share)))
        contact = _between_balls(first, share, second, other_share)
        return report(contacts, contact, (contact.gap < margin) & (are_parallel | (n == 0)))

    return repeat(jnp.where(are_parallel, 2, 1), attempt, contacts)


def across_both(first: Shape, second: Shape) -> Vec3:
    """The normal that MuJoCo takes where two axes meet."""
    return first.axis.cross(second.axis).direction(X, shortest=rounding())


def _between_balls(first: Shape, share: Scalar, second: Shape, other_share: Scalar) -> Contact:
    center = first.at(share)
    apart = second.at(other_share) - center
    normal = apart.direction(across_both(first, second), shortest=rounding())
    gap = apart.length() - (first.size.radius + second.size.radius)
    return Contact(center + normal * (first.size.radius + gap / 2), normal, gap)
