"""Which of a course's obstacles a body touches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import records, traced_once
from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.collision import NO_MANIFOLD, Manifold
from jaxenv.physics.box2d.contacts import Contact, after_events
from jaxenv.physics.box2d.course import Obstacle, Scenery
from jaxenv.physics.box2d.lists import Listed
from jaxenv.physics.scalars import Scalar
from jaxenv.physics.vectors import choose

NOTHING = -1.0
MOST_TOUCHES = 6  # The walker's leg can lie on four edges and two boxes. Its hull ends the episode with its first.


class Touch(NamedTuple):
    obstacle: Scalar = NOTHING
    contact: Contact = Contact()


class Foothold(NamedTuple):
    """What a `Footing` is on a course."""

    touches: tuple[Touch, ...] = (Touch(),) * MOST_TOUCHES
    grounded: Scalar = False
    has_touched: Scalar = False

    def with_impulses(self, impulses: Listed) -> "Foothold":
        pairs = zip(self.touches, _rows(impulses.columns), strict=True)
        return self._replace(touches=tuple(Touch(x.obstacle, x.contact._replace(impulses=new)) for x, new in pairs))

    def without(self, obstacle: Scalar) -> "Foothold":
        ended = sum(touch.obstacle == obstacle for touch in self.touches) > 0
        touches = tuple(choose(touch.obstacle == obstacle, Touch(), touch) for touch in self.touches)
        return Foothold(touches, *after_events(self, jnp.asarray(False), ended))


class Survey(NamedTuple):
    """The two lists are in the order of the foothold's touches."""

    foothold: Foothold
    manifolds: Listed
    impulses: Listed


def survey(shape: Shape, pose: Motion, scenery: Scenery, before: Foothold, hit: Scalar | None = None) -> Survey:
    """Find what a body touches now. An obstacle that it has `hit` gets the first place, whether it touches or not."""

    def look_at(found: tuple[Any, Scalar, Scalar], obstacle: Obstacle) -> tuple[Any, Scalar, Scalar]:
        columns, count, num_kept = found
        manifold = obstacle.collide(shape, pose)
        touch, is_kept = _followed(before.touches, obstacle.number, manifold)
        is_first = False if hit is None else obstacle.is_near & (obstacle.number == hit)
        # What does not touch is overwritten by the next, and is harmless if there is none.
        columns = records.write(columns, jnp.where(is_first, records.ZERO, count), (manifold, touch))
        count += (manifold.touching & jnp.logical_not(is_first)).astype(np.int32)
        return columns, jnp.minimum(count, MOST_TOUCHES), num_kept + jnp.where(is_kept, 1.0, 0.0)

    empty = jax.tree.map(lambda x: jnp.full(MOST_TOUCHES + 1, x, type(x)), (NO_MANIFOLD, Touch()))
    start = empty, np.int32(hit is not None), jnp.zeros(())
    (manifolds, touches), count, num_kept = scenery.visit(shape, [pose], look_at, start)
    now = tuple(_rows(touches))
    began, ended = _number_of(now) > num_kept, _number_of(before.touches) > num_kept
    foothold = Foothold(now, *after_events(before, began, ended))
    return Survey(foothold, Listed(manifolds, count), Listed(touches.contact.impulses, count))


@traced_once
def _followed(touches: tuple[Touch, ...], obstacle: Scalar, manifold: Manifold) -> tuple[Touch, Scalar]:
    """The touch that a manifold makes, and whether it goes on from one of these."""
    earlier = Contact()
    for touch in touches:
        earlier = choose(touch.obstacle == obstacle, touch.contact, earlier)
    touch = Touch(jnp.where(manifold.touching, obstacle, NOTHING), earlier.updated(manifold))
    return touch, earlier.touching & manifold.touching


def _number_of(touches: tuple[Touch, ...]) -> Scalar:
    return sum(jnp.where(touch.obstacle == NOTHING, 0.0, 1.0) for touch in touches)


def _rows(columns: Any) -> list[Any]:
    return [records.read(columns, np.int32(i)) for i in range(MOST_TOUCHES)]
