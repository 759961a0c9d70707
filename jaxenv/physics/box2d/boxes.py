"""Upright boxes that stand in the terrain, and where a polygon touches one, as in `b2CollidePolygons`."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import traced_once
from jaxenv.physics.box2d.bodies import Motion, Shape, bulge
from jaxenv.physics.box2d.collision import Manifold, ManifoldPoint, clip_to_face, faces_of, manifold_of, separation
from jaxenv.physics.box2d.settings import SKIN
from jaxenv.physics.box2d.terrain import Edge
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import Rotation, Vec, choose, least

_NORMALS = (Vec(1.0, 0.0), Vec(0.0, 1.0), Vec(-1.0, 0.0), Vec(0.0, -1.0))


class Box(NamedTuple):
    left: Scalar
    right: Scalar
    bottom: Scalar
    top: Scalar

    @classmethod
    def around(cls, points: Sequence[Vec]) -> "Box":
        axes = [point.x for point in points], [point.y for point in points]
        return cls(*(functools.reduce(extreme, axis) for axis in axes for extreme in (jnp.minimum, jnp.maximum)))

    def grown(self, margin: Scalar) -> "Box":
        return Box(self.left - margin, self.right + margin, self.bottom - margin, self.top + margin)

    def contains(self, other: "Box") -> Scalar:
        across = (self.left <= other.left) & (other.right <= self.right)
        return across & (self.bottom <= other.bottom) & (other.top <= self.top)

    def overlaps(self, other: "Box") -> Scalar:
        return self.gap_to(other) <= 0

    def gap_to(self, other: "Box") -> Scalar:
        """Return the distance along the axis on which the two are farthest apart."""
        gaps = self.left - other.right, other.left - self.right, self.bottom - other.top, other.bottom - self.top
        return functools.reduce(jnp.maximum, gaps)

    @property
    def corners(self) -> tuple[Vec, ...]:
        """The corners in anticlockwise order, from the same one as in Box2D."""
        pairs = (self.right, self.bottom), (self.right, self.top), (self.left, self.top), (self.left, self.bottom)
        return tuple(Vec(*pair) for pair in pairs)

    @property
    def sides(self) -> tuple[Edge, ...]:
        starts = self.corners
        ends = (*starts[1:], starts[0])
        return tuple(Edge(end, start, up.right()) for start, end, up in zip(starts, ends, _NORMALS, strict=True))

    def farthest(self, direction: Vec) -> Vec:
        return Vec(jnp.where(direction.x > 0, self.right, self.left), jnp.where(direction.y > 0, self.top, self.bottom))


@traced_once
def box_clearance(shape: Shape, poses: Sequence[Motion], box: Box) -> Scalar:
    """Return a lower bound on the distance to the box, in these poses and on the straight way between them."""
    swept = Box.around([pose.to_world(vertex) for pose in poses for vertex in shape.vertices])
    return box.gap_to(swept) - bulge(shape, poses)


@traced_once
def collide_with_box(shape: Shape, pose: Motion, box: Box) -> Manifold:
    """Return the manifold, working in the body's frame. The box is Box2D's shape A, so its face wins a near tie."""
    rotation = Rotation.by(pose.angular)
    corners = tuple(rotation.undo(corner - pose.linear) for corner in box.corners)
    of_body, of_box = faces_of(shape.vertices, shape.normals), faces_of(corners, list(map(rotation.undo, _NORMALS)))

    in_world = zip(box.corners, _NORMALS, strict=True)
    box_overlap, (box_face, box_plane) = least(
        (-separation(face, shape.vertices), (face, plane)) for face, plane in zip(of_box, in_world, strict=True)
    )
    body_overlap, body_face = least((-separation(face, corners), face) for face in of_body)
    face_is_bodys = -body_overlap > -0.98 * box_overlap + 0.001

    on_box = least((body_face.normal.dot(face.normal), face) for face in of_box)[1]
    on_body = least((box_face.normal.dot(face.normal), face) for face in of_body)[1]
    reference, incident = choose(face_is_bodys, (body_face, on_box), (box_face, on_body))
    ends = (
        ManifoldPoint(incident.start, _feature(face_is_bodys, reference.start_index, incident.start_index)),
        ManifoldPoint(incident.end, _feature(face_is_bodys, reference.start_index, incident.end_index)),
    )

    def new_feature(first: ManifoldPoint, corner_index: Scalar) -> Scalar:
        return _feature(~face_is_bodys, _incident_index(face_is_bodys, first.feature), corner_index)

    along = reference.normal.left() * SKIN  # Unlike an edge's, this face is longer by the skins.
    wider = reference._replace(start=reference.start - along, end=reference.end + along)
    points, overlaps_face = clip_to_face(ends, wider, new_feature)
    near = overlaps_face & (jnp.minimum(box_overlap, body_overlap) >= -SKIN)
    return manifold_of(pose, face_is_bodys, reference, box_plane, points, near)


def _feature(face_is_bodys: Scalar, face_index: Scalar, vertex_index: Scalar) -> Scalar:
    """Number a face of one shape against a vertex of the other."""
    return jnp.where(face_is_bodys, 64 + 8 * vertex_index + face_index, 8 * face_index + vertex_index)


def _incident_index(face_is_bodys: Scalar, feature: Scalar) -> Scalar:
    """Return the part of a feature that belongs to the incident shape."""
    eights = jnp.floor(feature / 8)
    return jnp.where(face_is_bodys, eights - 8 * jnp.floor(eights / 8), feature - 8 * eights)
