"""Which of a course's obstacles a body touches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import records, traced_once
from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.collision import NO_MANIFOLD, Manifold
from jaxenv.physics.box2d.contacts import Contact
from jaxenv.physics.box2d.course import NOTHING, Obstacle, Scenery
from jaxenv.physics.box2d.lists import Listed
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import choose

MOST_TOUCHES = 6  # The walker's leg can lie on four edges and two boxes. Its hull ends the episode with its first.


class Touch(NamedTuple):
    obstacle: Scalar = NOTHING
    contact: Contact = Contact()


class CourseContactCache(NamedTuple):
    """What a `ContactCache` is on a course."""

    touches: tuple[Touch, ...] = (Touch(),) * MOST_TOUCHES
    grounded: Scalar = False
    has_touched: Scalar = False

    def with_impulses(self, impulses: Listed) -> "CourseContactCache":
        pairs = zip(self.touches, _rows(impulses.columns), strict=True)
        return self._replace(touches=tuple(Touch(x.obstacle, x.contact._replace(impulses=new)) for x, new in pairs))

    def without(self, obstacle: Scalar) -> "CourseContactCache":
        ended = sum(touch.obstacle == obstacle for touch in self.touches) > 0
        touches = tuple(choose(touch.obstacle == obstacle, Touch(), touch) for touch in self.touches)
        return CourseContactCache(touches, self.grounded & ~ended, self.has_touched)


class Survey(NamedTuple):
    """The two lists are in the order of the foothold's touches."""

    foothold: CourseContactCache
    manifolds: Listed
    impulses: Listed


class _Findings(NamedTuple):
    columns: Any  # Of a manifold and a touch.
    count: Scalar
    last_event: Scalar  # 1 if a contact began, -1 if one ended, and 0 before either.
    has_touched: Scalar


def survey(
    shape: Shape,
    pose: Motion,
    scenery: Scenery,
    near: Sequence[Scalar],
    before: CourseContactCache,
    hit: Scalar | None = None,
) -> Survey:
    """Find which of the obstacles that are `near` a body touches now. One that it has `hit` comes first in any case."""

    def look_at(found: _Findings, obstacle: Obstacle) -> _Findings:
        manifold = obstacle.collide(shape, pose)
        touch, touched = _followed(before.touches, obstacle.number, manifold)
        is_first = False if hit is None else obstacle.is_near & (obstacle.number == hit)
        is_later = jnp.logical_not(is_first)
        # What does not touch is overwritten by the next, and is harmless if there is none.
        columns = records.write(found.columns, jnp.where(is_first, records.ZERO, found.count), (manifold, touch))
        count = jnp.minimum(found.count + (manifold.touching & is_later).astype(np.int32), MOST_TOUCHES)
        is_last = obstacle.is_near & (manifold.touching != touched) & (is_later | (found.last_event == 0))
        last_event = jnp.where(is_last, jnp.where(touched, -1.0, 1.0), found.last_event)
        return _Findings(columns, count, last_event, found.has_touched | manifold.touching)

    empty = jax.tree.map(lambda x: jnp.full(MOST_TOUCHES + 1, x, type(x)), (NO_MANIFOLD, Touch()))
    found = scenery.visit(near, look_at, _Findings(empty, np.int32(hit is not None), jnp.zeros(()), before.has_touched))
    manifolds, touches = found.columns
    grounded = jnp.where(found.last_event == 0, before.grounded, found.last_event > 0)
    foothold = CourseContactCache(tuple(_rows(touches)), grounded, found.has_touched)
    return Survey(foothold, Listed(manifolds, found.count), Listed(touches.contact.impulses, found.count))


@traced_once
def _followed(touches: tuple[Touch, ...], obstacle: Scalar, manifold: Manifold) -> tuple[Touch, Scalar]:
    """The touch that a manifold makes, and whether one of these was with the same obstacle."""
    earlier = Contact()
    for touch in touches:
        earlier = choose(touch.obstacle == obstacle, touch.contact, earlier)
    return Touch(jnp.where(manifold.touching, obstacle, NOTHING), earlier.updated(manifold)), earlier.touching


def _rows(columns: Any) -> list[Any]:
    return [records.read(columns, np.int32(i)) for i in range(MOST_TOUCHES)]
