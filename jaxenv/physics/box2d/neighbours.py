"""The obstacles near a body, as `b2ContactManager::FindNewContacts` lists them.

The newest comes first. Box2D solves and reports contacts in that order, and the results show it.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import records
from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.boxes import Box
from jaxenv.physics.box2d.course import NO_BOX, NOTHING, BroadPhase, Obstacle
from jaxenv.physics.box2d.settings import SKIN
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import Vec, choose

MOST_NEIGHBOURS = 12  # The walker's hull lies over at most eight edges and three boxes.
_MARGIN = SKIN / 2 + 0.1  # A shape's skin, and the room that it has to move in before its fat AABB moves.
_STEPS_AHEAD = 2


class Neighbours(NamedTuple):
    aabb: Box = Box(*NO_BOX)  # The body's fat AABB.
    obstacles: tuple[Scalar, ...] = (NOTHING,) * MOST_NEIGHBOURS  # The numbers of those whose own fat AABB overlaps it.

    def moved(self, shape: Shape, start: Motion, end: Motion, broad_phase: BroadPhase) -> "Neighbours":
        """Return the neighbours after a move between these poses, with the fat AABB of `b2DynamicTree::MoveProxy`."""
        swept = Box.around([pose.to_world(vertex) for pose in (start, end) for vertex in shape.vertices])
        stays = self.aabb.contains(swept.grown(SKIN / 2))
        aabb = choose(stays, self.aabb, _stretched(swept.grown(_MARGIN), (end.linear - start.linear) * _STEPS_AHEAD))
        return Neighbours(aabb, _within(aabb.grown(_MARGIN), broad_phase, self.obstacles))


def _stretched(box: Box, way: Vec) -> Box:
    left, bottom = box.left + jnp.minimum(way.x, 0), box.bottom + jnp.minimum(way.y, 0)
    return Box(left, box.right + jnp.maximum(way.x, 0), bottom, box.top + jnp.maximum(way.y, 0))


def _within(area: Box, broad_phase: BroadPhase, known: tuple[Scalar, ...]) -> tuple[Scalar, ...]:
    def note(found: tuple[jax.Array, Scalar], obstacle: Obstacle) -> tuple[jax.Array, Scalar]:
        numbers, count = found
        is_wanted = obstacle.is_near & area.overlaps(Box.around(obstacle.form.corners))
        numbers = records.write(numbers, count, jnp.where(is_wanted, obstacle.number, NOTHING))
        return numbers, jnp.minimum(count + is_wanted.astype(count.dtype), MOST_NEIGHBOURS)

    def note_if_new(found: tuple[jax.Array, Scalar], obstacle: Obstacle) -> tuple[jax.Array, Scalar]:
        is_new = functools.reduce(jnp.logical_and, [number != obstacle.number for number in known])
        return note(found, obstacle._replace(is_near=obstacle.is_near & is_new))

    empty = jnp.full(MOST_NEIGHBOURS + 1, NOTHING, float), records.ZERO
    numbers, _ = broad_phase.visit(known, note, broad_phase.query(area.left, area.right, note_if_new, empty))
    return tuple(records.read(numbers, records.ZERO + i) for i in range(MOST_NEIGHBOURS))
