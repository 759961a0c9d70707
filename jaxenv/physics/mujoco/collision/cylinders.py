"""A capsule or a sphere against a cylinder.

MuJoCo searches for the direction in which they overlap least, to within a tolerance. Here every kind of direction that
can be the best is worked out, and the best is kept.
"""

import math
from collections.abc import Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.kernels.records import repeat
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.math.vectors import clamp, least
from jaxenv.physics.mujoco.collision.colliders import Contact, Report, Shape, across_both, nearest_shares, rounding

T = TypeVar("T")
_LYING, _FACING = 0.0888, 0.996  # The sine and the cosine of the angle within which a capsule lies on a cap.
_NUM_SIDES = 16  # Of the polygon that stands for a cap.
_NEWTON_STEPS = 12


def collide_with_cylinder(capsule: Shape, cylinder: Shape, margin: Scalar, report: Report[T], contacts: T) -> T:
    """A capsule that lies on a cap touches at both ends of what is over it."""
    deepest, axis = _deepest(capsule, cylinder), cylinder.axis
    up = axis * -_sign(axis.dot(deepest.normal))
    is_lying = (jnp.abs(capsule.half.dot(up)) < _LYING * capsule.size.half_length) & (up.dot(deepest.normal) < -_FACING)
    shares = _shares_over_cap(capsule, cylinder)
    # The solver reads a contact that does not count too, so it must not be far enough away to overflow.
    first, last = (_on_cap(capsule, clamp(share, -1, 1), cylinder, up) for share in shares)
    has_first, has_last = (is_lying & (shares[0] <= shares[1]) & (each.gap < margin) for each in (first, last))
    contacts = report(contacts, _either(has_first, first, _either(has_last, last, deepest)), deepest.gap < margin)
    return report(contacts, last, has_first & has_last)


def _shares_over_cap(line: Shape, cylinder: Shape) -> tuple[Scalar, Scalar]:
    """Where a line enters and leaves the polygon. If it misses, the first is the larger."""
    offset, angle = line.center - cylinder.center, math.pi / _NUM_SIDES
    reach, spoke = cylinder.size.radius * math.cos(angle), cylinder.spoke
    other_spoke = cylinder.axis.cross(spoke)
    first: Scalar = -1.0
    last: Scalar = 1.0
    for side in range(1, _NUM_SIDES, 2):  # Each with the side opposite.
        outward = spoke * math.cos(side * angle) + other_spoke * math.sin(side * angle)
        rate = outward.dot(line.half)
        start, rate = outward.dot(offset) * _sign(rate), jnp.maximum(jnp.abs(rate), 1e-20)
        first, last = jnp.maximum(first, (-reach - start) / rate), jnp.minimum(last, (reach - start) / rate)
    return first, last


def _on_cap(capsule: Shape, share: Scalar, cylinder: Shape, up: Vec3) -> Contact:
    gap = up.dot(capsule.at(share) - cylinder.center) - (cylinder.size.half_length + capsule.size.radius)
    return Contact(capsule.at(share) - up * (capsule.size.radius + gap / 2), -up, gap)


def _either(flag: Scalar, if_true: Contact, if_false: Contact) -> Contact:
    chosen: Contact = jax.tree.map(lambda *both: where(flag, *both), if_true, if_false)
    return chosen


def _deepest(capsule: Shape, cylinder: Shape) -> Contact:
    axis, offset = cylinder.axis, capsule.center - cylinder.center

    def overlap(direction: Vec3) -> Scalar:
        """Of the cylinder and the capsule's axis, seen along this."""
        of_cylinder = cylinder.size.radius * direction.cross(axis).length() + jnp.abs(direction.dot(cylinder.half))
        return of_cylinder + jnp.abs(direction.dot(capsule.half)) - direction.dot(offset)

    side = _across(capsule, cylinder)
    candidates = [*_from_the_ends(capsule, cylinder, side), *_from_the_side(capsule, cylinder, side)]
    depth, outward = least((overlap(each), each) for each in candidates)
    gap, share = -depth - capsule.size.radius, _touching_share(capsule, cylinder, outward, depth)
    return Contact(capsule.at(share) - outward * (capsule.size.radius + gap / 2), -outward, gap)


def _across(capsule: Shape, cylinder: Shape) -> Vec3:
    """At right angles to both axes, even if they are all but parallel."""
    axis, rough = cylinder.axis, -across_both(capsule, cylinder)
    return (rough - axis * axis.dot(rough)).direction(cylinder.spoke, shortest=1e-3)


def _from_the_ends(capsule: Shape, cylinder: Shape, any_side: Vec3) -> Iterator[Vec3]:
    """Directions out of the cylinder: through a cap, and through its side or a rim to each end of the capsule."""
    axis = cylinder.axis
    yield axis * _sign(axis.dot(capsule.center - cylinder.center))
    for end in (-1.0, 1.0):
        offset = capsule.at(end) - cylinder.center
        height, radial = axis.dot(offset), axis.cross(offset).cross(axis)
        side = radial.direction(any_side, shortest=rounding())
        beyond_side, beyond_cap = radial.length() - cylinder.size.radius, jnp.abs(height) - cylinder.size.half_length
        from_rim = (side * beyond_side + axis * (_sign(height) * beyond_cap)).direction(side)
        yield side.unless((beyond_side > 0) & (beyond_cap > 0), from_rim)


def _from_the_side(capsule: Shape, cylinder: Shape, side: Vec3) -> Iterator[Vec3]:
    """Seen along the capsule, the cylinder has two straight sides, and half an ellipse at each end."""
    axis, offset = cylinder.axis, capsule.center - cylinder.center
    side, up = (each * _sign(each.dot(offset)) for each in (side, capsule.axis.cross(side)))
    yield side

    cap, flatness = cylinder.half * _sign(up.dot(axis)), axis.dot(capsule.axis) ** 2
    slope = _slope_to_ellipse(cylinder.size.radius, flatness, side.dot(offset), up.dot(offset - cap))
    yield (side * slope + up).direction(up)


def _touching_share(capsule: Shape, cylinder: Shape, outward: Vec3, depth: Scalar) -> Scalar:
    """Where along its axis the capsule touches. Candidates tie in symmetric poses, so only the direction counts."""
    axis, lean, rise = cylinder.axis, outward.dot(capsule.axis), outward.dot(cylinder.axis)
    radial = axis.cross(outward).cross(axis).direction(Vec3(), shortest=rounding())
    on_rim = cylinder.center + cylinder.half * _sign(rise) + radial * cylinder.size.radius
    level = where(jnp.abs(rise) > rounding(), capsule.share_nearest(on_rim), _share_on_side(capsule, cylinder))
    share = where(jnp.abs(lean) > rounding(), -_sign(lean), level)
    # An end that is the lower by next to nothing can lie beyond the cylinder.
    return capsule.share_nearest(_nearest_in(cylinder, capsule.at(share) + outward * depth) - outward * depth)


def _share_on_side(capsule: Shape, cylinder: Shape) -> Scalar:
    """Parallel axes touch along a line. MuJoCo's search then ends equally far along each, from opposite ends."""
    reach = capsule.size.half_length + cylinder.size.half_length
    along_line = clamp(capsule.axis.dot(cylinder.center - capsule.center) / reach, -1, 1)
    are_parallel = capsule.axis.cross(cylinder.axis).length() < rounding()
    return where(are_parallel, along_line, nearest_shares(capsule, cylinder)[0])


def _nearest_in(cylinder: Shape, point: Vec3) -> Vec3:
    radial = cylinder.axis.cross(point - cylinder.center).cross(cylinder.axis)
    shrink = cylinder.size.radius / jnp.maximum(radial.length(), cylinder.size.radius)
    return cylinder.at(cylinder.share_nearest(point)) + radial * shrink


def _slope_to_ellipse(radius: Scalar, flatness: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """The normal at the point of an ellipse's top that is nearest to (x, y), as x over y.

    Its half axes are `radius` and `radius * sqrt(flatness)`. Newton's method climbs a concave function to the root.
    """
    reach = radius * (1 - flatness)

    def improved(_: Any, slope: Scalar) -> Scalar:
        shrink = jax.lax.rsqrt(slope * slope + flatness + rounding() ** 2)
        miss, rate = x - slope * (reach * shrink + y), reach * flatness * shrink**3 + y
        return jnp.clip(jnp.where(rate > 0, slope + miss / rate, slope), 0, 1e6)

    return repeat(_NEWTON_STEPS, improved, jnp.where(y > 0, jnp.clip((x - reach) / y, 0, 1e6), 0))


def _sign(x: Scalar) -> Scalar:
    return where(x > 0, 1.0, -1.0)
