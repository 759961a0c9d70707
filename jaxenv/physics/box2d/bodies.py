"""Bodies: what they are made of, where they are, and how they move."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.box2d.settings import MAX_ROTATION, MAX_TRANSLATION
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import ZERO, Rotation, Vec, clamp


class Shape(NamedTuple):
    """A convex polygon around its centre of mass. Face i runs anticlockwise from vertex i to the next."""

    vertices: tuple[Vec, ...]
    normals: tuple[Vec, ...]
    center: Vec  # The centre of mass, from the origin that the outline was given in.
    radius: Scalar  # The distance to the farthest vertex.
    inverse_mass: Scalar
    inverse_inertia: Scalar
    friction: Scalar  # Against the terrain.
    first_in_box2d: Scalar = 0.0  # The vertex that Box2D would list first.

    def faces(self) -> list[tuple[Vec, Vec, Vec]]:
        """Return the start, the end and the normal of each face."""
        return list(zip(self.vertices, (*self.vertices[1:], self.vertices[0]), self.normals, strict=True))

    def padded(self, count: int) -> "Shape":
        """Return the same polygon with `count` vertices, so that one program serves several shapes.

        The first vertex is repeated, so a contact there can change its feature and start from no impulse.
        """
        extra = count - len(self.vertices)
        return self._replace(
            vertices=self.vertices + self.vertices[:1] * extra, normals=self.normals + self.normals[:1] * extra
        )


def polygon(outline: Sequence[Vec], density: float, friction: float) -> Shape:
    """Return a uniform plate with these corners, in anticlockwise order, as in `b2PolygonShape::ComputeMass`."""
    sides = list(zip(outline, (*outline[1:], outline[0]), strict=True))
    area = sum(a.cross(b) for a, b in sides) / 2
    center = sum(((a + b) * (a.cross(b) / (6 * area)) for a, b in sides), ZERO)
    about_origin = sum(a.cross(b) * (a.dot(a) + a.dot(b) + b.dot(b)) for a, b in sides) / 12
    return Shape(
        vertices=tuple(corner - center for corner in outline),
        normals=tuple((b - a).right() * (1 / math.hypot(b.x - a.x, b.y - a.y)) for a, b in sides),
        center=center,
        radius=max(math.hypot(corner.x - center.x, corner.y - center.y) for corner in outline),
        inverse_mass=1 / (density * area),
        inverse_inertia=1 / (density * (about_origin - area * center.dot(center))),
        friction=friction,
    )


class Motion(NamedTuple):
    """A body's pose or its velocity: that of its centre of mass, and its angle or spin."""

    linear: Vec
    angular: Scalar

    def pushed(self, shape: Shape, impulse: Vec, torque: Scalar) -> "Motion":
        """Return the motion after an impulse on the centre of mass and an angular impulse."""
        return Motion(self.linear + impulse * shape.inverse_mass, self.angular + torque * shape.inverse_inertia)

    def advanced(self, rate: "Motion", time: Scalar) -> "Motion":
        return Motion(self.linear + rate.linear * time, self.angular + rate.angular * time)

    def towards(self, end: "Motion", fraction: Scalar) -> "Motion":
        return self.advanced(Motion(end.linear - self.linear, end.angular - self.angular), fraction)

    def at(self, arm: Vec) -> Vec:
        """Take this as a velocity, and return that of the point at `arm` from the centre of mass."""
        return self.linear + arm.left() * self.angular

    def to_world(self, point: Vec) -> Vec:
        """Take this as a pose, and return where a point of the body is in the world."""
        return self.linear + Rotation.by(self.angular).apply(point)


class Body(NamedTuple):
    pose: Motion
    velocity: Motion


def kicked(bodies: Sequence[Body], kicks: Sequence[Motion]) -> list[Body]:
    return [Body(body.pose, body.velocity.advanced(kick, 1.0)) for body, kick in zip(bodies, kicks, strict=True)]


def bulge(shape: Shape, poses: Sequence[Motion]) -> Scalar:
    """Return how far a vertex's arc between the poses can leave its chord."""
    return shape.radius * (poses[-1].angular - poses[0].angular) ** 2 / 8


def integrate(pose: Motion, velocity: Motion, dt: Scalar) -> Body:
    """Slow a body to Box2D's speed limits and move it on, as `b2Island::Solve` does."""
    slowing = MAX_TRANSLATION / jnp.maximum(velocity.linear.length() * dt, MAX_TRANSLATION)
    velocity = Motion(velocity.linear * slowing, clamp(velocity.angular, -MAX_ROTATION / dt, MAX_ROTATION / dt))
    return Body(pose.advanced(velocity, dt), velocity)
