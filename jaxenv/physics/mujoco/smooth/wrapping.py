"""Where a tendon meets and leaves a sphere or an endless cylinder, as in `mju_wrap`. Places are in the geom's frame."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import constant, is_differentiated
from jaxenv.kernels.records import repeat
from jaxenv.physics.math.scalars import TINY, Scalar, dot, epsilon, is_known, where
from jaxenv.physics.math.space import Vec3, X, Y, Z
from jaxenv.physics.math.vectors import Vec, choose, least


class Side(NamedTuple):
    """A side site. The tendon passes the geom on its side, or through the geom if the site is inside."""

    place: Vec3
    is_inside: Scalar
    by_half_plane: bool  # Whether the rule is MuJoCo 3's.


class Arc(NamedTuple):
    """The part of a tendon that lies on a geom. The other fields mean nothing unless it `touches`."""

    start: Any
    end: Any
    length: Scalar
    touches: Scalar


def wrap(kind: str, radius: float, start: Vec3, end: Vec3, side: Side | None) -> Arc:
    x, y = _plane_through(start, end) if kind == "sphere" else (X, Y)

    def in_plane(point: Vec3) -> Vec:
        return Vec(point.dot(x), point.dot(y))

    a, b = in_plane(start), in_plane(end)
    if side is None:
        arc = _around(radius, a, b, None)
    else:
        arc = (_around_by_half_plane if side.by_half_plane else _around)(radius, a, b, in_plane(side.place))
        if not is_known(side.is_inside, False):
            arc = choose(side.is_inside, _through(radius, a, b, side.is_inside), arc)
    meets, leaves = (x * point.x + y * point.y for point in arc[:2])
    if kind == "sphere":
        return arc._replace(start=meets, end=leaves)
    before, after = (arc.start - a).length(), (b - arc.end).length()
    slope = (end.z - start.z) / (before + arc.length + after)  # Unrolled, the path is a straight line.
    meets, leaves = meets + Z * (start.z + slope * before), leaves + Z * (end.z - slope * after)
    return Arc(meets, leaves, arc.length * jnp.sqrt(1 + slope * slope), arc.touches)


def _plane_through(start: Vec3, end: Vec3) -> tuple[Vec3, Vec3]:
    """Return two axes of the plane through the centre and both points. If those are in line, MuJoCo chooses it so."""
    x = start.direction(X)
    a, b, c = map(jnp.abs, x)
    other = Vec3(0.0, 1.0, 1.0).unless((b > a) & (b > c), Vec3(1.0, 0.0, 1.0))
    other = other.unless((c > a) & (c > b), Vec3(1.0, 1.0, 0.0))
    normal = start.cross(end)
    return x, normal.unless(normal.length() < TINY, x.cross(other)).cross(x).direction(Y)


def _around(radius: float, a: Vec, b: Vec, side: Vec | None) -> Arc:
    """Return the arc of the shortest way past a circle that winds around it as the way through `side` does."""
    winding = jnp.arctan2(a.cross(b), a.dot(b))
    if side is not None:
        first, second = a.cross(side), side.cross(b)
        goes_the_long_way = (first * second > 0) & (first * winding < 0)
        winding = jnp.where(goes_the_long_way, winding - jnp.sign(winding) * (2 * math.pi), winding)
    to_a, to_b = _tangent(radius, a), _tangent(radius, b)
    angle = jnp.abs(winding) - jnp.arctan2(radius * (to_a + to_b), radius**2 - to_a * to_b)
    ends = _ends(radius, a, b, jnp.where(winding < 0, -1.0, 1.0))
    return Arc(*ends, radius * angle, (angle > 0) & _are_outside(radius, a, b))


def _around_by_half_plane(radius: float, a: Vec, b: Vec, side: Vec) -> Arc:
    """Return the arc whose chord is nearer to `side`, unless the straight line is clear of the circle on that side."""
    winding, nearest = jnp.arctan2(a.cross(b), a.dot(b)), _nearest_to_center(a, b)
    of_a, of_b = (jnp.arctan2(_tangent(radius, point), radius) for point in (a, b))  # The angles that tangents span.

    def way(sign: float) -> tuple[Scalar, Arc]:
        angle = jnp.where(sign * winding < 0, 2 * math.pi, 0.0) + sign * winding - of_a - of_b
        loops = angle < -100 * epsilon()  # An arc that has only just begun may round to below zero.
        crosses_itself = loops & (2 * jnp.minimum(of_a, of_b) >= -angle)
        meets, leaves = _ends(radius, a, b, sign)
        arc = Arc(meets, leaves, radius * jnp.where(loops, angle + 2 * math.pi, angle), ~crosses_itself)
        return jnp.where(crosses_itself, jnp.inf, -_unit(meets + leaves).dot(side)), arc

    _, arc = least(map(way, (1.0, -1.0)))
    is_clear = (nearest.length() > radius) & (nearest.dot(side) >= 0)
    return arc._replace(touches=arc.touches & ~is_clear & _are_outside(radius, a, b))


def _ends(radius: float, a: Vec, b: Vec, sign: Scalar) -> tuple[Vec, Vec]:
    """Return where the tangents from both points touch the circle, for a way that is anticlockwise if `sign` is 1."""
    meets = (a * radius + a.left() * (sign * _tangent(radius, a))) * (radius / jnp.maximum(a.dot(a), TINY))
    return meets, (b * radius + b.right() * (sign * _tangent(radius, b))) * (radius / jnp.maximum(b.dot(b), TINY))


def _tangent(radius: float, point: Vec) -> Scalar:
    """Return the length of a tangent from the point."""
    return jnp.sqrt(jnp.maximum(point.dot(point) - radius**2, 0.0))


def _are_outside(radius: float, a: Vec, b: Vec) -> Scalar:
    return jnp.minimum(a.dot(a), b.dot(b)) >= radius**2


def _nearest_to_center(a: Vec, b: Vec) -> Vec:
    way = b - a
    return a + way * jnp.clip(-a.dot(way) / jnp.maximum(way.dot(way), TINY), 0.0, 1.0)


def _through(radius: float, a: Vec, b: Vec, is_wanted: Scalar) -> Arc:
    """Return the point of a ring that makes the way shortest, if the straight line misses the ring's hole."""
    first, second = _unit(a), _unit(b)

    def on_ring(share: Scalar) -> Vec:
        return _unit(first + (second - first) * share) * radius

    def pull(point: Vec) -> Scalar:
        return point.cross(_unit(a - point) + _unit(b - point))

    def halve(_: Any, search: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        share, step = search
        return share + jnp.where(pull(on_ring(share)) * a.cross(b) > 0, step, -step), step / 2

    touches = _nearest_to_center(a, b).length() > radius
    halvings = where(touches & is_wanted, round(-math.log2(epsilon())), 0)
    point = on_ring(repeat(halvings, halve, (jnp.asarray(0.5, float), jnp.asarray(0.25, float)))[0])
    if is_differentiated():  # Halving has no derivative, but one of Newton's steps along the ring has.
        point = constant(point)
        miss, slope = jax.jvp(pull, [point], [point.left()])
        point -= point.left() * (miss / constant(slope))
    return Arc(point, point, 0.0, touches)


def _unit(v: Vec) -> Vec:
    return v * (1 / jnp.sqrt(dot((v.x, v.y), (v.x, v.y), TINY**2)))
