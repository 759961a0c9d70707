"""A capsule or a sphere against a cylinder.

MuJoCo searches for the direction in which they overlap least, to within a tolerance. Here every kind of direction that
can be the best is worked out, and the best is kept.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.kernels import any_lane
from jaxenv.kernels.records import blank, read, repeat, write
from jaxenv.physics.mujoco.spatial.colliders import Contact, Report, Shape, nearest_shares, tangents
from jaxenv.physics.scalars import Scalar, where
from jaxenv.physics.space import Quaternion, Vec3
from jaxenv.physics.vectors import least

T = TypeVar("T")
_TILT, _DISTINCT, _NUM_ATTEMPTS = 1e-3, 1e-3, 5
_NEWTON_STEPS = 12


def collide_with_cylinder(capsule: Shape, cylinder: Shape, margin: Scalar, report: Report[T], contacts: T) -> T:
    """As in MuJoCo, the two are then tilted against each other in four ways, and each new point is a contact too."""
    reach = jnp.minimum(sum(capsule.size[:2]), jnp.sqrt(cylinder.size.radius**2 + cylinder.size.half_length**2))

    def attempt(n: Any, first: Contact, earlier: Any, contacts: T) -> tuple[Any, ...]:
        axes, angle = tangents(first.normal), where(n == 0, 0.0, where(n & 1 == 1, -_TILT, _TILT))
        tilt = Quaternion.about(axes[0].unless(n > 2, axes[1]), angle)
        contact = _deepest(_turned(capsule, tilt, first.point), _turned(cylinder, tilt.inverse(), first.point))
        first = jax.tree.map(lambda new, old: where(n == 0, new, old), contact, first)

        def is_still_new(i: Any, is_new: Scalar) -> Scalar:
            point, counts = read(earlier, i)
            return is_new & ~(counts & ((point - contact.point).length() <= _DISTINCT * reach))

        allowed = (n == 0) | ((first.gap < margin) & (capsule.size.half_length > 0))
        touches = repeat(n, is_still_new, allowed & (contact.gap < margin))
        contacts = report(contacts, contact._replace(gap=first.gap), touches)
        return n + 1, first, write(earlier, n, (contact.point, touches)), contacts

    def goes_on(n: Any, first: Contact, *_: Any) -> Scalar:
        return any_lane((n == 0) | ((n < _NUM_ATTEMPTS) & (first.gap < margin)))

    start = 0, Contact(Vec3(), Vec3(), 0.0), blank((Vec3(), False), _NUM_ATTEMPTS), contacts
    end: T = jax.lax.while_loop(lambda x: goes_on(*x), lambda x: attempt(*x), start)[-1]
    return end


def _turned(shape: Shape, turn: Quaternion, pivot: Vec3) -> Shape:
    rotation = turn.axes()
    return Shape(rotation.apply(shape.center - pivot, pivot), rotation.apply(shape.half), shape.size)


def _deepest(capsule: Shape, cylinder: Shape) -> Contact:
    axis, offset = cylinder.half * (1 / cylinder.size.half_length), capsule.center - cylinder.center

    def overlap(direction: Vec3) -> Scalar:
        """Of the cylinder and the capsule's axis, seen along this."""
        of_cylinder = cylinder.size.radius * direction.cross(axis).length() + jnp.abs(direction.dot(cylinder.half))
        return of_cylinder + jnp.abs(direction.dot(capsule.half)) - direction.dot(offset)

    candidates = [*_from_the_ends(capsule, cylinder, axis), *_from_the_side(capsule, cylinder, axis)]
    depth, (outward, share) = least((overlap(each[0]), each) for each in candidates)
    gap = -depth - capsule.size.radius
    return Contact(capsule.at(share) - outward * (capsule.size.radius + gap / 2), -outward, gap)


def _from_the_ends(capsule: Shape, cylinder: Shape, axis: Vec3) -> Iterator[tuple[Vec3, Scalar]]:
    """Directions out of the cylinder, each with where along the capsule's axis it would touch."""
    up, any_side = axis * _sign(axis.dot(capsule.center - cylinder.center)), tangents(axis)[0]
    yield up, -_sign(up.dot(capsule.half))
    for end in (-1.0, 1.0):
        offset = capsule.at(end) - cylinder.center
        height = axis.dot(offset)
        radial = offset - axis * height
        side = radial.direction(any_side)
        beyond_side, beyond_cap = radial.length() - cylinder.size.radius, jnp.abs(height) - cylinder.size.half_length
        from_rim = (side * beyond_side + axis * (_sign(height) * beyond_cap)).direction(side)
        yield side.unless((beyond_side > 0) & (beyond_cap > 0), from_rim), end


def _from_the_side(capsule: Shape, cylinder: Shape, axis: Vec3) -> Iterator[tuple[Vec3, Scalar]]:
    """Seen along the capsule, the cylinder has two straight sides, and half an ellipse at each end."""
    offset, radius = capsule.center - cylinder.center, cylinder.size.radius
    along = capsule.half.direction(axis)
    side = axis.cross(along).direction(tangents(axis)[0], shortest=1e-6)
    side, up = (each * _sign(each.dot(offset)) for each in (side, along.cross(side)))
    yield side, nearest_shares(capsule, cylinder)[0]

    cap = cylinder.half * _sign(up.dot(axis))
    slope = _slope_to_ellipse(radius, axis.dot(along) ** 2, side.dot(offset), up.dot(offset - cap))
    outward = (side * slope + up).direction(up)
    on_rim = cylinder.center + cap + (outward - axis * axis.dot(outward)).direction(Vec3()) * radius
    yield outward, capsule.share_nearest(on_rim)


def _slope_to_ellipse(radius: Scalar, flatness: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """The normal at the point of an ellipse's top that is nearest to (x, y), as x over y.

    Its half axes are `radius` and `radius * sqrt(flatness)`. Newton's method climbs a concave function to the root.
    """
    reach = radius * (1 - flatness)

    def improved(_: Any, slope: Scalar) -> Scalar:
        shrink = jax.lax.rsqrt(slope * slope + flatness + 1e-12)
        miss, rate = x - slope * (reach * shrink + y), reach * flatness * shrink**3 + y
        return jnp.clip(jnp.where(rate > 0, slope + miss / rate, slope), 0, 1e6)

    return repeat(_NEWTON_STEPS, improved, jnp.where(y > 0, jnp.clip((x - reach) / y, 0, 1e6), 0))


def _sign(x: Scalar) -> Scalar:
    return where(x < 0, -1.0, 1.0)
