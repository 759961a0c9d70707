"""The collider of any two convex shapes, which matches `mjc_Convex` with a search that has converged."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp

from jaxenv.kernels import is_differentiated
from jaxenv.kernels.records import read, repeat
from jaxenv.physics.math.scalars import Scalar, epsilon, is_known, plus, where
from jaxenv.physics.math.space import Axes, Vec3, Z
from jaxenv.physics.math.vectors import choose
from jaxenv.physics.mujoco.collision import epa, gjk
from jaxenv.physics.mujoco.collision.convex_shapes import Convex, Hulls
from jaxenv.physics.mujoco.collision.gjk import Search, Simplex, Vertex
from jaxenv.physics.mujoco.collision.multicontact import Touching, spread
from jaxenv.physics.mujoco.collision.prisms import if_any_lane as where_any_lane
from jaxenv.physics.mujoco.collision.refinement import Deepest, refined
from jaxenv.physics.mujoco.collision.shapes import Contact, Report, if_any_lane

T = TypeVar("T")
TOLERANCE = 1e-6  # MuJoCo's default `ccd_tolerance`, in metres. Shapes without curves are searched to the end.
_SHARE_OF_RADII = 1e-5  # The tolerance of a small shape.
_ROUNDINGS, _FINEST = 2, 1e-13  # The noise in the search is so many epsilons of the size, or at least that share of it.
_FLUSH = 8  # Sides within so many times that are flush, as those of a gripper's two fingers are. Poses have noise too.
# A round shape deep inside another overlaps it almost equally in all directions, and no search closes that gap.
_WIDEST_GAP, _HARMLESS_GAP = 0.1, 100  # Between the bounds, as a share of the overlap, and in tolerances.


class Outcome(NamedTuple):
    deepest: Deepest
    numbers: list[tuple[Any, ...]]  # For each shape, the vertices of the simplex.
    gave_up: Scalar


def convex_convex(
    hulls: Hulls,
    first: Convex,
    second: Convex,
    size: Scalar,
    margin: Scalar,
    wanted: tuple[Scalar, Scalar],
    report: Report[T],
    contacts: T,
) -> tuple[T, Scalar, Scalar]:
    """Return the longer list, a lower bound on the distance, and whether the search gave up.

    No two points of the shapes are further apart than `size`. They are placed in the second's frame, whose axes then
    cost no products. `wanted` has a flag for the bound, and one for the contacts too.
    """
    frame = second
    first = Convex(frame.axes.undo(first.center - frame.center), Axes(*map(frame.axes.undo, first.axes)), first.form)
    second, radii = Convex(Vec3(), Axes(), second.form), plus(first.form.radius, second.form.radius)

    def furthest(direction: Vec3, wanted: Scalar) -> Vertex:
        (a, i), (b, j) = first.furthest(hulls, direction, wanted), second.furthest(hulls, -direction, wanted)
        return Vertex(a - b, a, (i, j))

    def report_in_the_world(contacts: T, contact: Contact, touches: Scalar) -> T:
        point, normal = frame.axes.apply(contact.point, frame.center), frame.axes.apply(contact.normal)
        # The solver also reads a contact that does not count, so that must be finite.
        return report(contacts, choose(touches, Contact(point, normal, contact.dist), Contact(Vec3(), Z, 0.0)), touches)

    search = search_of(furthest, first, second, size)
    simplex, overlaps = gjk.nearest(search, -first.center, plus(radii, margin), wanted[0])
    is_near = wanted[1] & (simplex.upper > -plus(radii, margin))

    def collide(state: tuple[T, Scalar]) -> tuple[T, Scalar]:
        (point, normal, overlap), numbers, gave_up = completed(search, first, second, simplex, overlaps, is_near)
        dist = -overlap - radii
        touches = is_near & (dist < margin)
        contact = Contact(point + normal * plus(first.form.radius, dist / 2), normal, dist)
        touching = Touching(hulls, (first, second), numbers, contact, margin, _FLUSH * search.rounding)
        patch, count = spread(touching, touches)
        return repeat(count, lambda i, x: report_in_the_world(x, read(patch, i), i < count), state[0]), gave_up

    contacts, gave_up = if_any_lane(is_near, collide, (contacts, False))
    return contacts, -simplex.upper - radii, gave_up


def search_of(furthest: Callable[[Vec3, Scalar], Vertex], first: Convex, second: Convex, size: Scalar) -> Search:
    rounding, radii = max(_ROUNDINGS * epsilon(), _FINEST) * size, (first.form.radii + second.form.radii).length()
    tolerance = jnp.maximum(rounding, jnp.minimum(_SHARE_OF_RADII * radii, TOLERANCE))
    return Search(
        furthest, rounding, tolerance, lambda x: (first.carried(x.on_first), second.carried(x.on_first - x.point))
    )


def completed(
    search: Search, first: Convex, second: Convex, simplex: Simplex, overlaps: Scalar, wanted: Scalar
) -> Outcome:
    """Go on from where `gjk.nearest` has stopped."""
    simplex = where_any_lane(wanted & overlaps, lambda: epa.deepest(search, simplex, wanted & overlaps), simplex)
    simplex = gjk.carried(search, simplex) if is_differentiated() else simplex
    deepest = Deepest(simplex.on_first(), simplex.normal, where(overlaps, simplex.upper, simplex.lower))
    if not is_known(is_curved := first.form.is_curved | second.form.is_curved, False):
        rough = deepest
        deepest = where_any_lane(
            wanted & is_curved, lambda: refined(search, first, second, simplex, rough, wanted & is_curved), rough
        )
    widest = jnp.maximum(_WIDEST_GAP * abs(simplex.upper), _HARMLESS_GAP * jnp.maximum(search.tolerance, TOLERANCE))
    numbers = list(zip(*(vertex.numbers for vertex in simplex.vertices), strict=True))
    return Outcome(deepest, numbers, wanted & (simplex.upper - simplex.lower > widest))
