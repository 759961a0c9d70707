"""The collider of a capsule or a sphere with a cylinder, which matches `mjc_Convex` and `mjc_SphereCylinder`.

`mjc_Convex` searches for the direction of least overlap, to within a tolerance. Here every kind of direction that can
be the best is worked out, and the best is kept.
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
from jaxenv.physics.mujoco.collision.capsules import across_both, nearest_ts
from jaxenv.physics.mujoco.collision.shapes import Contact, Report, Shape, noise_floor

T = TypeVar("T")
_LYING, _FACING = 0.0888, 0.996  # The sine and the cosine of the angle within which a capsule lies on a cap.
_NUM_SIDES = 16  # Of the polygon that stands for a cap.
_NEWTON_STEPS = 12


def capsule_cylinder(capsule: Shape, cylinder: Shape, margin: Scalar, report: Report[T], contacts: T) -> T:
    """Report the deepest contact, or for a capsule that lies on a cap, both ends of the part that is over it."""
    deepest, axis = _deepest(capsule, cylinder), cylinder.axis
    up = axis * -_sign(axis.dot(deepest.normal))
    is_lying = (jnp.abs(capsule.half.dot(up)) < _LYING * capsule.size.half_length) & (up.dot(deepest.normal) < -_FACING)
    ts = _ts_over_cap(capsule, cylinder)
    # The solver reads a contact that does not count too, so it must not be far enough away to overflow.
    first, last = (_on_cap(capsule, clamp(t, -1, 1), cylinder, up) for t in ts)
    has_first, has_last = (is_lying & (ts[0] <= ts[1]) & (each.dist < margin) for each in (first, last))
    contacts = report(contacts, _either(has_first, first, _either(has_last, last, deepest)), deepest.dist < margin)
    return report(contacts, last, has_first & has_last)


def _ts_over_cap(line: Shape, cylinder: Shape) -> tuple[Scalar, Scalar]:
    """Return where a line enters and leaves the cap's polygon. If it misses, the first is the larger."""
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


def _on_cap(capsule: Shape, t: Scalar, cylinder: Shape, up: Vec3) -> Contact:
    dist = up.dot(capsule.at(t) - cylinder.center) - (cylinder.size.half_length + capsule.size.radius)
    return Contact(capsule.at(t) - up * (capsule.size.radius + dist / 2), -up, dist)


def _either(flag: Scalar, if_true: Contact, if_false: Contact) -> Contact:
    chosen: Contact = jax.tree.map(lambda *both: where(flag, *both), if_true, if_false)
    return chosen


def _deepest(capsule: Shape, cylinder: Shape) -> Contact:
    axis, offset = cylinder.axis, capsule.center - cylinder.center

    def overlap(direction: Vec3) -> Scalar:
        """Return the overlap of the cylinder and the capsule's axis along a direction."""
        of_cylinder = cylinder.size.radius * direction.cross(axis).length() + jnp.abs(direction.dot(cylinder.half))
        return of_cylinder + jnp.abs(direction.dot(capsule.half)) - direction.dot(offset)

    side = _across(capsule, cylinder)
    candidates = [*_from_the_ends(capsule, cylinder, side), *_from_the_side(capsule, cylinder, side)]
    depth, outward = least((overlap(each), each) for each in candidates)
    dist, t = -depth - capsule.size.radius, _touching_t(capsule, cylinder, outward, depth)
    return Contact(capsule.at(t) - outward * (capsule.size.radius + dist / 2), -outward, dist)


def _across(capsule: Shape, cylinder: Shape) -> Vec3:
    """Return a direction at right angles to both axes, even if they are all but parallel."""
    axis, rough = cylinder.axis, -across_both(capsule, cylinder)
    return (rough - axis * axis.dot(rough)).direction(cylinder.spoke, shortest=1e-3)


def _from_the_ends(capsule: Shape, cylinder: Shape, any_side: Vec3) -> Iterator[Vec3]:
    """Yield directions out of the cylinder: through a cap, and through its side or a rim to each end of the capsule."""
    axis = cylinder.axis
    yield axis * _sign(axis.dot(capsule.center - cylinder.center))
    for end in (-1.0, 1.0):
        offset = capsule.at(end) - cylinder.center
        height, radial = axis.dot(offset), axis.cross(offset).cross(axis)
        side = radial.direction(any_side, shortest=noise_floor())
        beyond_side, beyond_cap = radial.length() - cylinder.size.radius, jnp.abs(height) - cylinder.size.half_length
        from_rim = (side * beyond_side + axis * (_sign(height) * beyond_cap)).direction(side)
        yield side.unless((beyond_side > 0) & (beyond_cap > 0), from_rim)


def _from_the_side(capsule: Shape, cylinder: Shape, side: Vec3) -> Iterator[Vec3]:
    """Yield directions out of the cylinder at right angles to the capsule.

    Seen along the capsule, the cylinder has two straight sides, and half an ellipse at each end.
    """
    axis, offset = cylinder.axis, capsule.center - cylinder.center
    side, up = (each * _sign(each.dot(offset)) for each in (side, capsule.axis.cross(side)))
    yield side

    cap, flatness = cylinder.half * _sign(up.dot(axis)), axis.dot(capsule.axis) ** 2
    slope = _slope_to_ellipse(cylinder.size.radius, flatness, side.dot(offset), up.dot(offset - cap))
    yield (side * slope + up).direction(up)


def _touching_t(capsule: Shape, cylinder: Shape, outward: Vec3, depth: Scalar) -> Scalar:
    """Return where on its axis the capsule touches. Symmetric poses have ties, so only the direction is used."""
    axis, lean, rise = cylinder.axis, outward.dot(capsule.axis), outward.dot(cylinder.axis)
    radial = axis.cross(outward).cross(axis).direction(Vec3(), shortest=noise_floor())
    on_rim = cylinder.center + cylinder.half * _sign(rise) + radial * cylinder.size.radius
    level = where(jnp.abs(rise) > noise_floor(), capsule.nearest_t(on_rim), _t_on_side(capsule, cylinder))
    t = where(jnp.abs(lean) > noise_floor(), -_sign(lean), level)
    # An end that is the lower by next to nothing can lie beyond the cylinder.
    return capsule.nearest_t(_nearest_in(cylinder, capsule.at(t) + outward * depth) - outward * depth)


def _t_on_side(capsule: Shape, cylinder: Shape) -> Scalar:
    """Return where a capsule touches the side. For parallel axes MuJoCo ends equally far from opposite ends of each."""
    reach = capsule.size.half_length + cylinder.size.half_length
    along_line = clamp(capsule.axis.dot(cylinder.center - capsule.center) / reach, -1, 1)
    are_parallel = capsule.axis.cross(cylinder.axis).length() < noise_floor()
    return where(are_parallel, along_line, nearest_ts(capsule, cylinder)[0])


def _nearest_in(cylinder: Shape, point: Vec3) -> Vec3:
    radial = cylinder.axis.cross(point - cylinder.center).cross(cylinder.axis)
    shrink = cylinder.size.radius / jnp.maximum(radial.length(), cylinder.size.radius)
    return cylinder.at(cylinder.nearest_t(point)) + radial * shrink


def _slope_to_ellipse(radius: Scalar, flatness: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """Return the normal at the point of an ellipse's top that is nearest to (x, y), as x over y.

    Its half axes are `radius` and `radius * sqrt(flatness)`. Newton's method climbs a concave function to the root.
    """
    reach = radius * (1 - flatness)

    def improved(_: Any, slope: Scalar) -> Scalar:
        shrink = jax.lax.rsqrt(slope * slope + flatness + noise_floor() ** 2)
        miss, rate = x - slope * (reach * shrink + y), reach * flatness * shrink**3 + y
        return jnp.clip(jnp.where(rate > 0, slope + miss / rate, slope), 0, 1e6)

    return repeat(_NEWTON_STEPS, improved, jnp.where(y > 0, jnp.clip((x - reach) / y, 0, 1e6), 0))


def _sign(x: Scalar) -> Scalar:
    return where(x > 0, 1.0, -1.0)
