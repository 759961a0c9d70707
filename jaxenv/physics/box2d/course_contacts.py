"""A body's contacts with a course's obstacles, as in `b2ContactManager::Collide`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import records, traced_once
from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.collision import NO_MANIFOLD, Manifold
from jaxenv.physics.box2d.contacts import Contact
from jaxenv.physics.box2d.course import NOTHING, BroadPhase, Obstacle
from jaxenv.physics.box2d.lists import Listed
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import choose

MOST_CONTACTS = 6  # The walker's leg can lie on four edges and two boxes. Its hull ends the episode with its first.


class CachedContact(NamedTuple):
    obstacle: Scalar = NOTHING
    contact: Contact = Contact()


class CourseContactCache(NamedTuple):
    """A body's contacts with obstacles. Its two flags are those of a `ContactCache`."""

    contacts: tuple[CachedContact, ...] = (CachedContact(),) * MOST_CONTACTS
    grounded: Scalar = False
    has_touched: Scalar = False

    def with_impulses(self, impulses: Listed) -> "CourseContactCache":
        pairs = zip(self.contacts, _rows(impulses.columns), strict=True)
        contacts = (CachedContact(x.obstacle, x.contact._replace(impulses=new)) for x, new in pairs)
        return self._replace(contacts=tuple(contacts))

    def without(self, obstacle: Scalar) -> "CourseContactCache":
        ended = sum(cached.obstacle == obstacle for cached in self.contacts) > 0
        contacts = tuple(choose(cached.obstacle == obstacle, CachedContact(), cached) for cached in self.contacts)
        return CourseContactCache(contacts, self.grounded & ~ended, self.has_touched)


class ContactUpdate(NamedTuple):
    """A body's new contact cache, and the manifolds and the impulses of its contacts in the same order."""

    cache: CourseContactCache
    manifolds: Listed
    impulses: Listed


class _Found(NamedTuple):
    columns: Any  # Those of a Manifold and a CachedContact.
    count: Scalar
    last_event: Scalar  # 1 if a contact began, -1 if one ended, and 0 before either.
    has_touched: Scalar


def update_contacts(
    shape: Shape,
    pose: Motion,
    broad_phase: BroadPhase,
    near: Sequence[Scalar],
    before: CourseContactCache,
    hit: Scalar | None = None,
) -> ContactUpdate:
    """Find which of the obstacles that are `near` a body touches now. One that it has `hit` comes first in any case."""

    def update(found: _Found, obstacle: Obstacle) -> _Found:
        manifold = obstacle.collide(shape, pose)
        cached, touched = _matched(before.contacts, obstacle.number, manifold)
        is_first = False if hit is None else obstacle.is_near & (obstacle.number == hit)
        is_later = jnp.logical_not(is_first)
        # What does not touch is overwritten by the next, and is harmless if there is none.
        columns = records.write(found.columns, jnp.where(is_first, records.ZERO, found.count), (manifold, cached))
        count = jnp.minimum(found.count + (manifold.touching & is_later).astype(np.int32), MOST_CONTACTS)
        is_last = obstacle.is_near & (manifold.touching != touched) & (is_later | (found.last_event == 0))
        last_event = jnp.where(is_last, jnp.where(touched, -1.0, 1.0), found.last_event)
        return _Found(columns, count, last_event, found.has_touched | manifold.touching)

    empty = jax.tree.map(lambda x: jnp.full(MOST_CONTACTS + 1, x, type(x)), (NO_MANIFOLD, CachedContact()))
    found = broad_phase.visit(near, update, _Found(empty, np.int32(hit is not None), jnp.zeros(()), before.has_touched))
    manifolds, contacts = found.columns
    grounded = jnp.where(found.last_event == 0, before.grounded, found.last_event > 0)
    cache = CourseContactCache(tuple(_rows(contacts)), grounded, found.has_touched)
    return ContactUpdate(cache, Listed(manifolds, found.count), Listed(contacts.contact.impulses, found.count))


@traced_once
def _matched(contacts: tuple[CachedContact, ...], obstacle: Scalar, manifold: Manifold) -> tuple[CachedContact, Scalar]:
    """Return the contact that a manifold makes, and whether one of these was with the same obstacle."""
    earlier = Contact()
    for cached in contacts:
        earlier = choose(cached.obstacle == obstacle, cached.contact, earlier)
    return CachedContact(jnp.where(manifold.touching, obstacle, NOTHING), earlier.updated(manifold)), earlier.touching


def _rows(columns: Any) -> list[Any]:
    return [records.read(columns, np.int32(i)) for i in range(MOST_CONTACTS)]
