"""Newton's method on the normal of a curved contact.

A search that has the overlap to within 1e-6 has the normal only to the square root of that, and float32 allows little
more. But it has found the edges and faces that touch. The normal is at right angles to those, and Newton's method
settles what freedom is left.
"""

from typing import Any, NamedTuple

from jaxenv.kernels import constant, is_differentiated, with_derivative_of
from jaxenv.kernels.records import ZERO, repeat
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.math.vectors import choose, least
from jaxenv.physics.mujoco.collision.convex_shapes import Convex
from jaxenv.physics.mujoco.collision.gjk import Search, Simplex, across

_STEPS = 3
_ON_CAP = 0.98  # Within this share of a cylinder's radius, a contact is on the cap and not on the rim.
_SQUARE = 5e-3  # The sine within which a rough normal is that of a cap.
_CROSSED = 1e-3  # The sine from which two edges fix a normal.
_FURTHEST_MOVE = 0.05  # Of the contact's point, as a share of the radii.


class Deepest(NamedTuple):
    """Between two cores."""

    on_first: Vec3
    normal: Vec3
    overlap: Scalar


class _Feature(NamedTuple):
    anchor: Vec3  # With the shape's bulge, this is a point of it.
    edges: tuple[Vec3, Vec3]  # Unit vectors along it, or zeros.
    rank: Any  # How many of those there are.


def refined(search: Search, first: Convex, second: Convex, simplex: Simplex, rough: Deepest, wanted: Scalar) -> Deepest:
    """Return the better contact, or the rough one if the features were not the right ones.

    Its derivative is always that of Newton's steps, since a curved shape's furthest point is not fixed to it.
    """
    rough = constant(rough)
    numbers = list(zip(*(vertex.numbers for vertex in simplex.vertices), strict=True))
    a = _feature(first, [x.on_first for x in simplex.vertices], numbers[0], rough.on_first, rough.normal)
    others = [x.on_first - x.point for x in simplex.vertices]
    b = _feature(second, others, numbers[1], rough.on_first - rough.normal * rough.overlap, rough.normal)
    edge, rest = choose(a.rank > 0, (a.edges[0], (a.edges[1], *b.edges)), (b.edges[0], (b.edges[1],) * 3))
    _, fixed = least((-x.dot(x), x) for x in map(edge.cross, rest))
    has_edge, is_fixed = a.rank + b.rank > 0, fixed.length() > _CROSSED
    fixed *= where(fixed.dot(rough.normal) < 0, -1.0, 1.0)
    start = (rough.normal - edge * edge.dot(rough.normal)).unless(is_fixed, fixed).direction(rough.normal)

    def points(normal: Vec3) -> tuple[Vec3, Vec3]:
        return a.anchor + first.bulge(normal), b.anchor + second.bulge(-normal)

    def improved(_: Any, normal: Vec3) -> Vec3:
        u = across(normal).unless(has_edge, normal.cross(edge))
        v, (on_first, on_second) = normal.cross(u), points(normal)
        apart = on_first - on_second
        by_u, by_v = (first.bending(normal, x) + second.bending(-normal, x) - x * normal.dot(apart) for x in (u, v))
        uv, vv, slope = choose(has_edge, (0.0, 1.0, 0.0), (by_u.dot(v), by_v.dot(v), apart.dot(v)))
        determinant = by_u.dot(u) * vv - uv * uv
        step = (u * (apart.dot(u) * vv - slope * uv) + v * (slope * by_u.dot(u) - apart.dot(u) * uv)) * (
            1 / determinant
        )
        return (normal - step).direction(normal).unless(is_fixed | ~(determinant > 1e-20), normal)

    normal = repeat(_STEPS, improved, start)
    overlap, (on_first, on_second) = normal.dot(search.furthest(normal, wanted).point), points(normal)
    along = (on_second - on_first).cross(b.edges[0]).dot(normal) / a.edges[0].cross(b.edges[0]).dot(normal)
    points_on_first = (on_first + a.edges[0] * along).unless(a.rank == 0, on_first), on_second + normal * overlap
    # Two points should agree, but next to a cap, that of a rim is very sensitive to the normal.
    moves = [(point - rough.on_first).length() for point in points_on_first]
    is_second = (b.rank == 0) & ((a.rank > 0) | (moves[1] < moves[0]))
    move, point = choose(is_second, (moves[1], points_on_first[1]), (moves[0], points_on_first[0]))
    is_near = move < _FURTHEST_MOVE * (first.form.radii + second.form.radii).length()
    is_single = (a.rank == 0) | (b.rank == 0) | ((a.rank == 1) & (b.rank == 1) & is_fixed)
    better = Deepest(rough.on_first.unless(is_near & is_single, point), normal, overlap)
    best = choose(wanted & (overlap <= simplex.upper + search.rounding), better, rough)
    if is_differentiated():
        return with_derivative_of(best, better._replace(on_first=rough.on_first.unless(is_single, point)))
    return best


def _feature(shape: Convex, points: list[Vec3], numbers: tuple[Any, ...], touching: Vec3, normal: Vec3) -> _Feature:
    form, axes = shape.form, shape.axes
    has_second = numbers[1] != numbers[0]
    has_third = (numbers[2] != numbers[0]) & (numbers[2] != numbers[1])
    second, third = ((point - points[0]).direction(Vec3()) for point in points[1:])
    edges = Vec3().unless(has_third, third).unless(has_second, second), Vec3().unless(has_second & has_third, third)
    flat = _Feature(points[0], edges, has_second.astype(ZERO.dtype) + has_third)

    is_on_side = has_second | has_third
    off_axis = axes.z.cross(touching - shape.center).length()
    is_within = off_axis < _ON_CAP * form.radii.x
    if is_differentiated():  # Next to the rim, the rough contact would do for the step, but has no derivative.
        is_within |= axes.z.cross(normal).length() < _SQUARE
    is_on_cap = form.is_cylinder & ~is_on_side & is_within
    end = shape.center + axes.z * (form.half_sides.z * where(numbers[0] > 0, 1.0, -1.0))
    edges = Vec3().unless(is_on_side, axes.z).unless(is_on_cap, axes.x), Vec3().unless(is_on_cap, axes.y)
    return choose(form.is_curved, _Feature(end, edges, is_on_side + 2 * is_on_cap.astype(ZERO.dtype)), flat)
