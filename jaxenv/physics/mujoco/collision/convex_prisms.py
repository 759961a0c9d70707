"""An ellipsoid, a cylinder or a mesh against one prism of a height field, by the search of `convex.py`.

As in `prisms.py`, points are measured from the geom's centre, in the field's axes.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels.records import ZERO
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.physics.math.vectors import choose, least
from jaxenv.physics.mujoco.collision import gjk
from jaxenv.physics.mujoco.collision.convex import Outcome, completed, search_of
from jaxenv.physics.mujoco.collision.convex_shapes import Convex, Form, Hulls
from jaxenv.physics.mujoco.collision.hull_table import hull_table
from jaxenv.physics.mujoco.collision.multicontact import Touching, spread
from jaxenv.physics.mujoco.collision.prisms import Gap, Prism, highest, rounding
from jaxenv.physics.mujoco.collision.shapes import Contact


class ConvexSolid(NamedTuple):
    """It stands where a `Solid` would, but need not be symmetric."""

    hulls: Hulls
    shape: Convex
    rbound: Scalar
    radius: Scalar = 0.0

    def corner(self, direction: Vec3) -> Vec3:
        return self.shape.furthest(self.hulls, direction)[0]

    def reach(self, direction: Vec3) -> Scalar:
        return direction.dot(self.corner(direction))

    def reach_back(self, direction: Vec3) -> Scalar:
        return self.reach(-direction)

    def extent(self, axis: Vec3) -> Scalar:
        return jnp.maximum(self.reach(axis), self.reach_back(axis))

    def width(self) -> Scalar:
        return 2 * self.rbound


class Searched(NamedTuple):
    gap: Gap
    sides: list[Scalar]  # As in `Touch`.
    found: Outcome


def searched(prism: Prism, solid: ConvexSolid, margin: Scalar, wanted: Scalar) -> Searched:
    """The prism's vertices are numbered 0 to 2 at its top, and 3 to 5 below those."""
    corners, length = prism.corners(), prism.size + solid.rbound + margin
    # A bottom further down than this is never the way out, and would cost precision.
    bottom = jnp.maximum(prism.bottom, -highest([0.0, *(-x.z for x in corners)]) - length)

    def furthest(direction: Vec3, wanted: Scalar) -> gjk.Vertex:
        is_down = direction.z < 0
        points = [Vec3(x, y, where(is_down, bottom, z)) for x, y, z in corners]
        _, (a, i) = least((-direction.dot(point), (point, ZERO + n)) for n, point in enumerate(points))
        b, j = solid.shape.furthest(solid.hulls, -direction, wanted)
        return gjk.Vertex(a - b, a, (i + where(is_down, ZERO + 3, ZERO), j))

    def ends_of(vertex: gjk.Vertex) -> tuple[Vec3, Vec3]:
        """A prism changes its shape with the heights."""
        number = vertex.numbers[0]
        x, y, z = corners[0].unless(_at_the_top(number) == 1, corners[1]).unless(_at_the_top(number) == 2, corners[2])
        return Vec3(x, y, where(number > 2, bottom, z)), solid.shape.carried(vertex.on_first - vertex.point)

    top, size = _top(prism), length + highest([abs(x.z) for x in corners])
    search = search_of(furthest, top, solid.shape, size)._replace(ends_of=ends_of)
    simplex, overlaps = gjk.nearest(search, prism.up, margin, wanted)
    found = completed(search, top, solid.shape, simplex, overlaps, wanted := wanted & (simplex.upper > -margin))
    point, normal, overlap = found.deepest
    numbers = [_at_the_top(n) for n in found.numbers[0]]
    sides = [(numbers[0] != n) & (numbers[1] != n) & (numbers[2] != n) for n in (2, 0, 1)]
    return Searched(Gap(where(wanted, -overlap, margin), normal, point), sides, found)


def patch_on(
    prism: Prism, solid: ConvexSolid, found: Outcome, contact: Contact, is_moved: Scalar, margin: Scalar, wanted: Scalar
) -> tuple[Contact, Any]:
    """Return what `spread` gives. A contact that was moved is between the whole top and the geom's lowest vertex."""
    top, is_below = _top(prism), contact.normal.z < 0
    lowest = solid.shape.furthest(solid.hulls, -contact.normal, wanted & is_moved)[1]
    own, other = choose(is_moved, ([ZERO + n for n in range(3)], [lowest] * 3), tuple(map(list, found.numbers)))
    # The bottom is the top's mirror image, so two of its vertices change places.
    under = _top(prism.underside())
    under = under._replace(axes=Axes(under.axes.y, under.axes.x, under.axes.z))
    own = [where(is_below & (n > 0), 3 - n, n) for n in map(_at_the_top, own)]
    shapes = Convex(*choose(is_below, under[:2], top[:2]), top.form), solid.shape
    touching = Touching(solid.hulls, shapes, (own, other), contact, margin, rounding() * prism.size)
    contacts, count = spread(touching, wanted & (abs(contact.normal.z) > rounding()))
    return contacts, jnp.maximum(count, wanted)


def _top(prism: Prism) -> Convex:
    form = Form(Vec3(1.0, 1.0, 1.0), Vec3(), 0.0, *hull_table(()).entries["prism"][:3])
    return Convex(prism.sides[0].start, Axes(prism.sides[0].edge, -prism.sides[2].edge, prism.up), form)


def _at_the_top(number: Any) -> Any:
    return where(number > 2, number - 3, number)
