"""Where a ray enters a shape that is centred on the origin. Each gives the distance, or infinity, and a normal."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3, Z
from jaxenv.physics.math.vectors import clamp, least


class Ray(NamedTuple):
    start: Vec3
    direction: Vec3

    def at(self, distance: Scalar) -> Vec3:
        return self.start + self.direction * distance


Entry = tuple[Scalar, Vec3]


def _capsule(ray: Ray, size: Vec3) -> Entry:
    """The ray first meets the ball that is level with where it enters the endless tube."""
    level = clamp(ray.at(_through_ball(_flattened(ray), size.x)[0]).z, -size.y, size.y)
    from_ball = Ray(ray.start - Vec3(z=level), ray.direction)
    enters, leaves = _through_ball(from_ball, size.x)
    return _if_inside(enters, leaves), from_ball.at(enters)


def _ellipsoid(ray: Ray, size: Vec3) -> Entry:
    def shrunk(v: Vec3) -> Vec3:
        return Vec3(*(x / length for x, length in zip(v, size, strict=True)))

    enters, leaves = _through_ball(Ray(*map(shrunk, ray)), 1.0)
    return _if_inside(enters, leaves), shrunk(shrunk(ray.at(enters)))


def _cylinder(ray: Ray, size: Vec3) -> Entry:
    enters, leaves = _through_ball(_flattened(ray), size.x)
    return _inside_all((enters, leaves, _flattened(ray).at(enters)), _through_slab(ray, Z, size.y))


def _box(ray: Ray, size: Vec3) -> Entry:
    return _inside_all(*(_through_slab(ray, axis, half) for axis, half in zip(Axes(), size, strict=True)))


SHAPES: dict[str, Callable[[Ray, Vec3], Entry]] = {
    "capsule": _capsule,
    "ellipsoid": _ellipsoid,
    "cylinder": _cylinder,
    "box": _box,
}


def meets(ray: Ray, kind: str, size: Sequence[float]) -> Scalar:
    """Whether a ray starts in a shape or enters it. Then one that comes the other way enters it before that start."""
    kind, sides = as_shape(kind, size)
    beyond = ray.start.length() + 2 * sum(sides)
    return SHAPES[kind](Ray(ray.at(beyond), -ray.direction), sides)[0] <= beyond


def as_shape(kind: str, size: Sequence[float]) -> tuple[str, Vec3]:
    """A sphere is a capsule without length."""
    return ("capsule", Vec3(size[0])) if kind == "sphere" else (kind, Vec3(*size))


def _flattened(ray: Ray) -> Ray:
    return Ray(*(Vec3(v.x, v.y) for v in ray))


def _through_ball(ray: Ray, radius: Scalar) -> tuple[Scalar, Scalar]:
    """Where it enters and leaves. For a miss, both are where it passes nearest."""
    per_square = 1 / jnp.maximum(ray.direction.dot(ray.direction), 1e-12)
    middle = -ray.start.dot(ray.direction) * per_square
    half = jnp.sqrt(jnp.maximum(radius * radius - ray.at(middle).dot(ray.at(middle)), 0) * per_square)
    return middle - half, middle + half


def _through_slab(ray: Ray, axis: Vec3, half_width: Scalar) -> tuple[Scalar, Scalar, Vec3]:
    speed = ray.direction.dot(axis)
    per_speed = 1 / jnp.where(speed == 0, 1e-12, speed)
    middle, half = -ray.start.dot(axis) * per_speed, half_width * jnp.abs(per_speed)
    return middle - half, middle + half, axis * -per_speed


def _inside_all(*passages: tuple[Scalar, Scalar, Vec3]) -> Entry:
    before, normal = least((-enters, normal) for enters, _, normal in passages)
    return _if_inside(-before, least((leaves, ()) for _, leaves, _ in passages)[0]), normal


def _if_inside(enters: Scalar, leaves: Scalar) -> Scalar:
    return jnp.where((enters > 0) & (enters < leaves), enters, jnp.inf)
