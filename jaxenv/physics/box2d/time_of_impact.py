"""When a moving polygon first reaches an obstacle, by conservative advancement as in `b2TimeOfImpact`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.boxes import Box
from jaxenv.physics.box2d.settings import IMPACT_DISTANCE, IMPACT_TOLERANCE
from jaxenv.physics.box2d.terrain import Edge
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import Rotation, Vec, choose, clamp, least

NEVER = 1.0
_MOST_AXES, _MOST_PUSH_BACKS, _MOST_ROOT_ITERATIONS = 20, 16, 50


class _Axis(NamedTuple):
    """A separating axis from the obstacle towards the body, as in `b2SeparationFunction`."""

    direction: Vec
    turns_with_body: Scalar  # If it is the normal of one of the body's faces. It is then in the body's frame.

    def at(self, pose: Motion) -> Vec:
        return choose(self.turns_with_body, Rotation.by(pose.angular).apply(self.direction), self.direction)


class _Witnesses(NamedTuple):
    """The points of the two shapes that come nearest along an axis, each in its own frame."""

    on_body: Vec
    on_obstacle: Vec

    def separation(self, axis: _Axis, pose: Motion) -> Scalar:
        return axis.at(pose).dot(pose.linear - self.on_obstacle + Rotation.by(pose.angular).apply(self.on_body))


class _Search(NamedTuple):
    time: Scalar  # The shapes are known to be apart until then.
    finished: Scalar = False
    hit: Scalar = False
    count: Scalar = 0


def is_impact(time: Scalar) -> Scalar:
    """Return whether this time is an impact. One at the very end of the sweep does not count."""
    return time < NEVER - 1e-6


def time_of_impact(shape: Shape, start: Motion, end: Motion, obstacle: Edge | Box, skipped: Scalar = False) -> Scalar:
    """Return the fraction of the way from `start` to `end`. It is NEVER for a miss, and for shapes that overlap."""

    def along_next_axis(search: _Search) -> _Search:
        distance, axis = _nearest_features(shape, start.towards(end, search.time), obstacle)
        arrived = distance < IMPACT_DISTANCE + IMPACT_TOLERANCE
        advanced = _advance(shape, start, end, obstacle, axis, _Search(search.time, arrived, arrived & (distance > 0)))
        return advanced._replace(count=search.count + 1)

    first = _Search(0.0, skipped)
    search = jax.lax.while_loop(lambda x: ~x.finished & (x.count < _MOST_AXES), along_next_axis, first)
    return jnp.where(search.hit, search.time, NEVER)


def _nearest_features(shape: Shape, pose: Motion, obstacle: Edge | Box) -> tuple[Scalar, _Axis]:
    """Return the distance between the outlines, which is zero if they overlap, and its axis, as `b2Distance` does."""
    rotation = Rotation.by(pose.angular)
    corners = [rotation.undo(corner - pose.linear) for corner in obstacle.corners]
    sides = [Edge(*(rotation.undo(x) for x in (a - pose.linear, b - pose.linear, t))) for a, b, t in obstacle.sides]

    candidates = [(_offset(vertex, *side)[0], False) for side in sides for vertex in shape.vertices]
    for first, last, normal in shape.faces():
        for point in corners:
            offset, beside_face = _offset(point, first, last, normal.left())
            candidates.append((-offset, beside_face))
    squared, (offset, is_bodys_face) = least((each[0].dot(each[0]), each) for each in candidates)
    direction = offset * jax.lax.rsqrt(jnp.maximum(squared, 1e-20))

    apart = False
    for side in sides:
        heights = [side.tangent.cross(vertex - side.start) for vertex in shape.vertices]
        apart |= functools.reduce(jnp.minimum, heights) > 0
    if isinstance(obstacle, Edge):  # It has an underside too.
        apart |= functools.reduce(jnp.maximum, heights) < 0
    for first, _, normal in shape.faces():
        apart |= functools.reduce(jnp.minimum, [normal.dot(corner - first) for corner in corners]) > 0
    axis = _Axis(choose(is_bodys_face, direction, rotation.apply(direction)), is_bodys_face)
    return jnp.where(apart, jnp.sqrt(squared), 0), axis


def _offset(point: Vec, start: Vec, end: Vec, tangent: Vec) -> tuple[Vec, Scalar]:
    """Return the vector from a segment's nearest point to `point`, and whether that lies between the ends."""
    along, across = tangent.dot(point - start), tangent.cross(point - start)
    beyond = along - clamp(along, 0, tangent.dot(end - start))
    return tangent * beyond + tangent.left() * across, beyond == 0


def _advance(shape: Shape, start: Motion, end: Motion, obstacle: Edge | Box, axis: _Axis, search: _Search) -> _Search:
    """Go as far as this axis shows to be safe, by pushing a deadline back until the deepest point is not too deep."""

    def push_back(carry: tuple[_Search, Scalar, Scalar]) -> tuple[_Search, Scalar, Scalar]:
        search, deadline, _ = carry
        late_pose = start.towards(end, deadline)
        witnesses = _deepest(shape, late_pose, obstacle, axis)

        def excess(time: Scalar) -> Scalar:
            return witnesses.separation(axis, start.towards(end, time)) - IMPACT_DISTANCE

        early, late = excess(search.time), excess(deadline)
        clears, too_deep = late > IMPACT_TOLERANCE, late <= -IMPACT_TOLERANCE
        there_already = too_deep & (early <= IMPACT_TOLERANCE)
        goes_on = too_deep & ~there_already
        root = _find_root(excess, _Bracket(search.time, early, deadline, late), goes_on)
        time = jnp.where(too_deep, search.time, deadline)
        hit = there_already & (early >= -IMPACT_TOLERANCE)
        return _Search(time, clears | there_already, hit, search.count + 1), root, goes_on

    def unfinished(carry: tuple[_Search, Scalar, Scalar]) -> Scalar:
        return carry[2] & (carry[0].count < _MOST_PUSH_BACKS)

    return jax.lax.while_loop(unfinished, push_back, (search, 1.0, ~search.finished))[0]


def _deepest(shape: Shape, pose: Motion, obstacle: Edge | Box, axis: _Axis) -> _Witnesses:
    direction = axis.at(pose)
    local = Rotation.by(pose.angular).undo(direction)
    _, on_body = least((local.dot(vertex), vertex) for vertex in shape.vertices)
    return _Witnesses(on_body, obstacle.farthest(direction))


class _Bracket(NamedTuple):
    early_time: Scalar
    early: Scalar  # Positive.
    late_time: Scalar
    late: Scalar


def _find_root(excess: Callable[[Scalar], Scalar], bracket: _Bracket, wanted: Scalar) -> Scalar:
    """Find where `excess` is zero, by bisection and the secant rule in turn."""

    def narrow(carry: tuple[Scalar, _Bracket, Scalar, Scalar]) -> tuple[Scalar, _Bracket, Scalar, Scalar]:
        count, old, _, _ = carry
        fraction = jnp.where(count & 1 == 1, old.early / (old.early - old.late), 0.5)
        time = old.early_time + fraction * (old.late_time - old.early_time)
        value = excess(time)
        new = choose(value > 0, old._replace(early_time=time, early=value), old._replace(late_time=time, late=value))
        return count + 1, new, time, (jnp.abs(value) >= IMPACT_TOLERANCE) & (count + 1 < _MOST_ROOT_ITERATIONS)

    return jax.lax.while_loop(lambda carry: carry[3], narrow, (0, bracket, bracket.late_time, wanted))[2]
