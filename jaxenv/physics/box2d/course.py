"""A long terrain with boxes in it, of which a step sees only the stretch around the bodies."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import records
from jaxenv.kernels.any_lane import any_lane
from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.boxes import Box, box_clearance, collide_with_box
from jaxenv.physics.box2d.collision import Manifold, collide
from jaxenv.physics.box2d.terrain import Edge, clearance, edge_between
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import Vec, clamp

T = TypeVar("T")
FIRST_BOX = 1000  # As an obstacle, an edge has its own number, and a box has its number plus this.
NOTHING = -1.0
NO_BOX = (1e4, 1e4 + 1, 0.0, 1.0)


class Course(NamedTuple):
    heights: jax.Array  # Of evenly spaced points, from x = 0 on.
    boxes: jax.Array  # A row like a Box for each, from left to right. None reaches over another. NO_BOX fills it.

    def stretch(self, spacing: float, start: jax.Array, num_points: int, num_boxes: int) -> "Stretch":
        """Cut out the part from the x coordinate `start` on, or as near to that as the course's ends allow."""
        first_point = jnp.clip(jnp.floor(start / spacing), 0, len(self.heights) - num_points)
        heights = jax.lax.dynamic_slice_in_dim(self.heights, first_point.astype(jnp.int32), num_points)
        if not len(self.boxes):
            return Stretch(first_point, heights, jnp.zeros(()), None)
        first_box = jnp.minimum((self.boxes[:, 1] < start).sum(), len(self.boxes) - num_boxes)
        boxes = jax.lax.dynamic_slice_in_dim(self.boxes, first_box, num_boxes)
        return Stretch(first_point, heights, first_box.astype(float), boxes)


class Stretch(NamedTuple):
    first_point: Any
    heights: Any
    first_box: Any
    boxes: Any  # None if the course has none.


class Obstacle(NamedTuple):
    """A static fixture: an edge of the terrain, or a box."""

    form: Edge | Box
    number: Scalar
    slot: Scalar  # Its index among the stretch's obstacles.
    is_near: Scalar  # If not, it is there only because another lane has more, and must be ignored.

    def collide(self, shape: Shape, pose: Motion) -> Manifold:
        form = self.form
        manifold = collide(shape, pose, form) if isinstance(form, Edge) else collide_with_box(shape, pose, form)
        return manifold.unless(~self.is_near)

    def clearance(self, shape: Shape, poses: Sequence[Motion]) -> Scalar:
        form = self.form
        return clearance(shape, poses, form) if isinstance(form, Edge) else box_clearance(shape, poses, form)


class BroadPhase:
    """The obstacles of a stretch inside a kernel, where they are found by position as in `b2BroadPhase`."""

    def __init__(self, stretch: Stretch, spacing: float) -> None:
        self._stretch, self._spacing, self._heights = stretch, spacing, records.table(stretch.heights)
        self._boxes = [Box(*row) for row in stretch.boxes or ()]
        self._box_table = records.table(self._boxes) if self._boxes else None
        self._num_edges = len(stretch.heights) - 1
        self.size = self._num_edges + len(self._boxes)

    def visit(self, numbers: Sequence[Scalar], function: Callable[[T, Obstacle], T], carry: T) -> T:
        """Fold over the obstacles with these numbers, after the last of which comes only NOTHING."""
        listed = records.table(numbers)

        def take_turn(turn: Scalar, carry: T) -> T:
            number = records.read(listed, turn)
            is_edge = (number != NOTHING) & (number < FIRST_BOX)
            carry = function(carry, self._edge(number - self._stretch.first_point, is_edge))
            if not self._boxes:
                return carry
            box = self._box(number - FIRST_BOX - self._stretch.first_box, number >= FIRST_BOX)
            return jax.lax.cond(any_lane(box.is_near), function, lambda carry, _: carry, carry, box)

        count = sum(jnp.where(number == NOTHING, 0.0, 1.0) for number in numbers)
        return records.repeat(jnp.asarray(count, np.int32), take_turn, carry)

    def query(self, left: Scalar, right: Scalar, function: Callable[[T, Obstacle], T], carry: T) -> T:
        """Fold over all between two x coordinates, from the last that was made to the first: edges, and then boxes."""
        first, last = (jnp.floor(x / self._spacing) - self._stretch.first_point for x in (left, right))
        carry = _fold_backwards(
            jnp.maximum(first, 0), jnp.minimum(last, self._num_edges - 1), self._edge, function, carry
        )
        if not self._boxes:
            return carry
        first = sum(jnp.where(box.right < left, 1.0, 0.0) for box in self._boxes)
        last = sum(jnp.where(box.left <= right, 1.0, 0.0) for box in self._boxes) - 1
        return _fold_backwards(first, last, self._box, function, carry)

    def _edge(self, i: Scalar, is_near: Scalar) -> Obstacle:
        slot, number = _index(i, self._num_edges), self._stretch.first_point + i
        start, end = (Vec((number + j) * self._spacing, records.read(self._heights, slot + j)) for j in range(2))
        return Obstacle(edge_between(start, end), number, slot, is_near)

    def _box(self, i: Scalar, is_near: Scalar) -> Obstacle:
        slot = _index(i, len(self._boxes))
        box: Any = records.read(self._box_table, slot)
        return Obstacle(box, FIRST_BOX + self._stretch.first_box + i, slot + self._num_edges, is_near)


def _fold_backwards(first: Scalar, last: Scalar, obstacle: Any, function: Callable[[T, Obstacle], T], carry: T) -> T:
    def take_turn(turn: Scalar, carry: T) -> T:
        i = last - turn.astype(float)
        return function(carry, obstacle(i, i >= first))

    count = jnp.where(last >= first, last - first + 1, 0)  # Also for NaN.
    return records.repeat(count.astype(np.int32), take_turn, carry)


def _index(i: Scalar, size: int) -> Scalar:
    return clamp(i, 0, size - 1).astype(np.int32)
