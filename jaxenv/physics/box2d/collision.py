"""Where a polygon touches an edge, as in `b2CollideEdgeAndPolygon`: the axis of least overlap, and then clipping."""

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


class ManifoldPoint(NamedTuple):
    local: Vec
    feature: Scalar  # Like `b2ContactID`, it names the vertex and the face, so that the next step knows it again.

    @property
    def exists(self) -> Scalar:
        return self.feature != NO_FEATURE


class Manifold(NamedTuple):
    """A `b2Manifold`: up to two points of one shape against a face of the other, each in its own shape's frame."""

    face_is_bodys: Scalar  # Or else the face is the edge, and the points are the body's.
    face_point: Vec
    face_normal: Vec
    points: tuple[ManifoldPoint, ...]

    @property
    def touching(self) -> Scalar:
        return self.points[0].exists | self.points[1].exists

    def unless(self, is_ignored: Scalar) -> "Manifold":
        points = (ManifoldPoint(point.local, jnp.where(is_ignored, NO_FEATURE, point.feature)) for point in self.points)
        return self._replace(points=tuple(points))

    def measure(self, pose: Motion, point: ManifoldPoint) -> tuple[Vec, Vec, Scalar]:
        """Return the normal towards the body, the arm to the point, and the separation, like `b2WorldManifold`."""
        rotation = Rotation.by(pose.angular)
        normal = choose(self.face_is_bodys, -rotation.apply(self.face_normal), self.face_normal)
        on_body, on_ground = choose(self.face_is_bodys, (self.face_point, point.local), (point.local, self.face_point))
        body_arm, ground_arm = rotation.apply(on_body), on_ground - pose.linear
        return normal, choose(self.face_is_bodys, ground_arm, body_arm), normal.dot(body_arm - ground_arm)


NO_MANIFOLD = Manifold(False, ZERO, ZERO, (ManifoldPoint(ZERO, NO_FEATURE),) * 2)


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
    """Return the manifold, working in the body's frame. The side of the edge that faces the body's centre counts."""
    rotation = Rotation.by(pose.angular)
    is_above = edge.tangent.left().dot(pose.linear - edge.start) > 0
    edge_normal = choose(is_above, edge.tangent.left(), edge.tangent.right())
    start, end = rotation.undo(edge.start - pose.linear), rotation.undo(edge.end - pose.linear)
    up = rotation.undo(edge_normal)
    ground = choose(is_above, Face(end, start, up, 1.0, 0.0), Face(start, end, up, 0.0, 1.0))
    faces = faces_of(shape.vertices, shape.normals)

    edge_separation = functools.reduce(jnp.minimum, [up.dot(vertex) for vertex in shape.vertices]) - up.dot(start)
    overlap, nearest = least((-separation(face, (start, end)), face) for face in faces)
    face_is_bodys = -overlap > 0.98 * edge_separation + 0.001  # The bias stops the choice from flickering.
    _, lowest = least((up.dot(face.normal), face) for face in faces)
    either_end = _feature(nearest.start_index, shape.first_in_box2d)  # Box2D gives them the name of that corner.
    edge_ends = (ManifoldPoint(start, either_end), ManifoldPoint(end, either_end))
    corners = (ManifoldPoint(lowest.start, lowest.start_index), ManifoldPoint(lowest.end, lowest.end_index))
    reference, incident = choose(face_is_bodys, (nearest, edge_ends), (ground, corners))

    def new_feature(first: ManifoldPoint, index: Scalar) -> Scalar:
        # As in Box2D, an end of the edge against a corner is another feature than that corner against the edge.
        return jnp.where(face_is_bodys, _feature(reference.start_index, index), _feature(first.feature + 8, index))

    points, overlaps_face = clip_to_face(incident, reference, new_feature)
    near = overlaps_face & (jnp.maximum(edge_separation, -overlap) <= SKIN)
    return manifold_of(pose, face_is_bodys, reference, (edge.start, edge_normal), points, near)


def manifold_of(
    pose: Motion,
    face_is_bodys: Scalar,
    face: Face,
    plane: tuple[Vec, Vec],
    points: Sequence[ManifoldPoint],
    near: Scalar,
) -> Manifold:
    """Make a manifold of a face and points in the body's frame. `plane` is a point and the normal of the obstacle's."""

    def kept(point: ManifoldPoint) -> ManifoldPoint:
        touches = near & (face.normal.dot(point.local - face.start) <= SKIN)
        local = choose(face_is_bodys, pose.to_world(point.local), point.local)
        return ManifoldPoint(local, jnp.where(touches, point.feature, NO_FEATURE))

    return Manifold(face_is_bodys, *choose(face_is_bodys, (face.start, face.normal), plane), tuple(map(kept, points)))


def separation(face: Face, points: Sequence[Vec]) -> Scalar:
    return functools.reduce(jnp.minimum, map(face.normal.dot, points)) - face.normal.dot(face.start)


def _feature(face_index: Scalar, vertex_index: Scalar) -> Scalar:
    """Number a vertex against a face. The edge is face 0, so a corner on it has its own index as its feature."""
    return 8 * face_index + vertex_index


def clip_to_face(
    points: tuple[ManifoldPoint, ManifoldPoint], face: Face, new_feature: Callable[[ManifoldPoint, Scalar], Scalar]
) -> tuple[tuple[ManifoldPoint, ManifoldPoint], Scalar]:
    """Return the part of a segment that lies beside the face, and whether there is any (`b2ClipSegmentToLine`)."""
    remains = True
    for corner, index, outwards in (
        (face.start, face.start_index, face.normal.right()),
        (face.end, face.end_index, face.normal.left()),
    ):
        first, second = points
        beyond_first, beyond_second = (outwards.dot(point.local - corner) for point in points)
        crosses = beyond_first * beyond_second < 0
        fraction = beyond_first / jnp.where(crosses, beyond_first - beyond_second, 1)
        crossing = ManifoldPoint(first.local + (second.local - first.local) * fraction, new_feature(first, index))
        points = choose(crosses, (choose(beyond_first <= 0, first, second), crossing), points)
        remains &= crosses | (jnp.maximum(beyond_first, beyond_second) <= 0)
    return points, remains
