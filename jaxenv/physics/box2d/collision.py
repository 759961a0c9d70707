"""Where a polygon touches an edge: the axis of least overlap, then one face clipped to the other."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import traced_once
from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.settings import SKIN
from jaxenv.physics.box2d.terrain import Edge
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import ZERO, Rotation, Vec, choose, least

NO_FEATURE = -1.0


class Point(NamedTuple):
    place: Vec
    feature: Scalar  # Names the vertices and faces that made it, so that the next step knows it again.

    @property
    def exists(self) -> Scalar:
        return self.feature != NO_FEATURE


class Manifold(NamedTuple):
    """Up to two points of one shape against a face of the other, each in its own shape's frame."""

    face_is_bodys: Scalar  # Or else the face is the edge, and the points are the body's.
    face_point: Vec
    face_normal: Vec
    points: tuple[Point, ...]

    @property
    def touching(self) -> Scalar:
        return self.points[0].exists | self.points[1].exists

    def unless(self, is_ignored: Scalar) -> "Manifold":
        points = (Point(point.place, jnp.where(is_ignored, NO_FEATURE, point.feature)) for point in self.points)
        return self._replace(points=tuple(points))

    def measure(self, pose: Motion, point: Point) -> tuple[Vec, Vec, Scalar]:
        """The normal towards the body, the arm from its centre to the point, and the gap between the outlines."""
        rotation = Rotation.by(pose.angular)
        normal = choose(self.face_is_bodys, -rotation.apply(self.face_normal), self.face_normal)
        on_body, on_ground = choose(self.face_is_bodys, (self.face_point, point.place), (point.place, self.face_point))
        body_arm, ground_arm = rotation.apply(on_body), on_ground - pose.linear
        return normal, choose(self.face_is_bodys, ground_arm, body_arm), normal.dot(body_arm - ground_arm)


NO_MANIFOLD = Manifold(False, ZERO, ZERO, (Point(ZERO, NO_FEATURE),) * 2)


class Face(NamedTuple):
    start: Vec
    end: Vec
    normal: Vec
    start_index: Scalar
    end_index: Scalar


def faces_of(vertices: Sequence[Vec], normals: Sequence[Vec]) -> list[Face]:
    ends = [(i + 1) % len(vertices) for i in range(len(vertices))]
    return [Face(vertices[i], vertices[j], normals[i], float(i), float(j)) for i, j in enumerate(ends)]


@traced_once
def collide(shape: Shape, pose: Motion, edge: Edge) -> Manifold:
    """Works in the body's frame. An edge has two sides, and the one that faces the body's centre counts."""
    rotation = Rotation.by(pose.angular)
    is_above = edge.tangent.left().dot(pose.linear - edge.start) > 0
    edge_normal = choose(is_above, edge.tangent.left(), edge.tangent.right())
    start, end = rotation.undo(edge.start - pose.linear), rotation.undo(edge.end - pose.linear)
    up = rotation.undo(edge_normal)
    ground = choose(is_above, Face(end, start, up, 1.0, 0.0), Face(start, end, up, 0.0, 1.0))
    faces = faces_of(shape.vertices, shape.normals)

    edge_gap = functools.reduce(jnp.minimum, [up.dot(vertex) for vertex in shape.vertices]) - up.dot(start)
    overlap, nearest = least((-gap_to(face, (start, end)), face) for face in faces)
    face_is_bodys = -overlap > 0.98 * edge_gap + 0.001  # The bias stops the choice from flickering.
    _, lowest = least((up.dot(face.normal), face) for face in faces)
    either_end = _feature(nearest.start_index, shape.first_in_box2d)  # Box2D gives them the name of that corner.
    edge_ends = (Point(start, either_end), Point(end, either_end))
    corners = (Point(lowest.start, lowest.start_index), Point(lowest.end, lowest.end_index))
    reference, incident = choose(face_is_bodys, (nearest, edge_ends), (ground, corners))

    def name_crossing(first: Point, index: Scalar) -> Scalar:
        # As in Box2D, an end of the edge against a corner is another feature than that corner against the edge.
        return jnp.where(face_is_bodys, _feature(reference.start_index, index), _feature(first.feature + 8, index))

    points, overlaps_face = clip_to_face(incident, reference, name_crossing)
    near = overlaps_face & (jnp.maximum(edge_gap, -overlap) <= SKIN)
    return manifold_of(pose, face_is_bodys, reference, (edge.start, edge_normal), points, near)


def manifold_of(
    pose: Motion, face_is_bodys: Scalar, face: Face, plane: tuple[Vec, Vec], points: Sequence[Point], near: Scalar
) -> Manifold:
    """From a face and points in the body's frame. `plane` is the obstacle's face, as a point and a normal."""

    def kept(point: Point) -> Point:
        touches = near & (face.normal.dot(point.place - face.start) <= SKIN)
        place = choose(face_is_bodys, pose.to_world(point.place), point.place)
        return Point(place, jnp.where(touches, point.feature, NO_FEATURE))

    return Manifold(face_is_bodys, *choose(face_is_bodys, (face.start, face.normal), plane), tuple(map(kept, points)))


def gap_to(face: Face, points: Sequence[Vec]) -> Scalar:
    return functools.reduce(jnp.minimum, map(face.normal.dot, points)) - face.normal.dot(face.start)


def _feature(face_index: Scalar, vertex_index: Scalar) -> Scalar:
    """A vertex against a face. The edge is face 0, so a corner on it has its own index as its feature."""
    return 8 * face_index + vertex_index


def clip_to_face(
    points: tuple[Point, Point], face: Face, name_crossing: Callable[[Point, Scalar], Scalar]
) -> tuple[tuple[Point, Point], Scalar]:
    """The part of a segment that lies beside the face, and whether there is any."""
    remains = True
    for corner, index, outwards in (
        (face.start, face.start_index, face.normal.right()),
        (face.end, face.end_index, face.normal.left()),
    ):
        first, second = points
        beyond_first, beyond_second = (outwards.dot(point.place - corner) for point in points)
        crosses = beyond_first * beyond_second < 0
        share = beyond_first / jnp.where(crosses, beyond_first - beyond_second, 1)
        crossing = Point(first.place + (second.place - first.place) * share, name_crossing(first, index))
        points = choose(crosses, (choose(beyond_first <= 0, first, second), crossing), points)
        remains &= crosses | (jnp.maximum(beyond_first, beyond_second) <= 0)
    return points, remains
