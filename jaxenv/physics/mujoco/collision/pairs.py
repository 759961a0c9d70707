"""Finding the contacts between bodies. Places are from the first tree's base.

Most pairs are far apart. So each geom keeps a bound on how far it has travelled, and a pair is not looked at again
until its two could have closed the gap.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels.records import ZERO, Chosen, blank, choose_among, read, repeat, table, write
from jaxenv.physics.math.scalars import Scalar, is_known, plus
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.collision.colliders import Contact, Shape, Size, collide_capsules, gap_between_capsules
from jaxenv.physics.mujoco.collision.cylinders import collide_with_cylinder
from jaxenv.physics.mujoco.model import Geom
from jaxenv.physics.mujoco.smooth.kinematics import Frame, placed
from jaxenv.physics.mujoco.smooth.tree import Tree

_SLACK = 1e-4  # Metres, for rounding.


class Contacts(NamedTuple):
    """Each lane packs its own into slots. One slot more than the capacity takes what does not fit."""

    slots: tuple[Contact, Any]  # Each with its source.
    size: Any = ZERO

    @classmethod
    def with_room_for(cls, capacity: int) -> "Contacts":
        return cls(blank((Contact(Vec3(), Vec3(), 0.0), 0), capacity + 1))

    def appended(self, contact: Contact, source: Any, touches: Scalar) -> "Contacts":
        return Contacts(write(self.slots, self.size, (contact, source)), self.size + touches)


class _Pair(NamedTuple):
    first: Any  # Among the geoms that are in pairs.
    second: Any
    margin: Scalar
    has_cylinder: Scalar


class Watch(NamedTuple):
    places: list[tuple[Vec3, Vec3]]  # Each geom's centre and half axis.
    travels: list[Scalar]
    due: Any  # For each pair, the sum of its travels at which it could touch.


class Pairs:
    def __init__(self, tree: Tree) -> None:
        model, pairs = tree.model, tree.model.body_pairs()
        numbers = sorted({geom for pair in pairs for geom in pair[:2]})
        self._tree, self._geoms, self._count = tree, [model.geoms[i] for i in numbers], len(pairs)
        margins = [model.surfaces[pair.surface].softness.margin for pair in pairs]
        rows = [
            _Pair(numbers.index(first), numbers.index(second), margin, model.geoms[second].kind == "cylinder")
            for (first, second, _), margin in zip(pairs, margins, strict=True)
        ]
        self._pairs = table(rows)

    def start(self) -> Watch:
        return Watch([(Vec3(), Vec3())] * len(self._geoms), [0.0] * len(self._geoms), blank(0.0, self._count))

    def collide(self, frames: Sequence[Frame], watch: Watch, contacts: Contacts) -> tuple[Watch, Contacts]:
        """A contact's source is the number of its pair."""
        shapes = [self._shape(frames, geom) for geom in self._geoms]
        places = [(shape.center, shape.half) for shape in shapes]
        travels = list(map(plus, watch.travels, map(_furthest_move, watch.places, places)))
        columns = table(shapes)
        due, near = self._near_pairs(columns, table(travels), watch.due)

        def collide_pair(n: Any, contacts: Contacts) -> Any:
            pair = read(self._pairs, i := read(near.indices, n))
            both = read(columns, pair.first), read(columns, pair.second)
            arguments = *both, pair.margin, functools.partial(_report, i)
            capsules = functools.partial(collide_capsules, *arguments)
            cylinder = functools.partial(collide_with_cylinder, *arguments)
            if is_known(pair.has_cylinder):
                return (cylinder if pair.has_cylinder else capsules)(contacts)
            return jax.lax.cond(pair.has_cylinder, cylinder, capsules, contacts)

        return Watch(places, travels, due), repeat(near.size, collide_pair, contacts)

    def _shape(self, frames: Sequence[Frame], geom: Geom) -> Shape:
        at, shift = placed(self._tree, frames, geom), frames[self._tree.link_of[geom.body]].origin_from(frames[0])
        size, spoke = Size.of(geom), at.axes.x if geom.kind == "cylinder" else Vec3()
        return Shape(at.center + shift, at.axes.z * size.half_length, size, at.axes.z, spoke)

    def _near_pairs(self, shapes: Shape, travels: Any, due: Any) -> tuple[Any, Chosen]:
        """A cylinder counts as the capsule around it. Also returns when each pair is next due."""

        def travel_of(pair: _Pair) -> Scalar:
            return read(travels, pair.first) + read(travels, pair.second)

        def measure(n: Any, carry: tuple[Any, Chosen]) -> tuple[Any, Chosen]:
            (due, near), pair = carry, read(self._pairs, i := read(overdue.indices, n))
            room = gap_between_capsules(read(shapes, pair.first), read(shapes, pair.second)) - (pair.margin + _SLACK)
            return write(due, i, travel_of(pair) + room), near.appended(i, room < 0)

        overdue = choose_among(self._count, lambda i: travel_of(read(self._pairs, i)) >= read(due, i))
        return repeat(overdue.size, measure, (due, Chosen(blank(0, self._count))))


def _report(source: Any, contacts: Contacts, contact: Contact, touches: Scalar) -> Contacts:
    return contacts.appended(contact, source, touches)


def _furthest_move(before: tuple[Vec3, Vec3], after: tuple[Vec3, Vec3]) -> Scalar:
    """No point of the axis has moved further."""
    center, half = after[0] - before[0], after[1] - before[1]
    return jnp.sqrt(2 * plus(center.dot(center), half.dot(half)))
