"""The skybox, which MuJoCo draws on a cylinder around the camera, and the haze where an endless plane meets it."""

import math
from typing import Any

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.tracer import textures
from jaxenv.render.tracer.arithmetic import if_any_lane, larger, row_of
from jaxenv.render.tracer.plan import Plan, Stage

_RADIUS = 0.7  # As a share of `zfar`.


def _direction(plan: Plan, axes: Any, x: Scalar, y: Scalar) -> Vec3:
    scale = 1 / (_RADIUS * plan.zfar) if plan.lens.is_orthographic else 1.0
    direction: Vec3 = axes.apply(Vec3(x, y) * scale, axes.z)
    return direction


def depth_of(stage: Stage, x: Scalar, y: Scalar) -> Scalar:
    """That of what is behind everything."""
    plan = stage.plan
    if plan.sky_width is None:
        return plan.zfar
    toward = _direction(plan, row_of(stage.tables.layers, 0).axes, x, y)
    return _RADIUS * plan.zfar / jnp.sqrt(larger(toward.x**2 + toward.y**2, toward.z**2))


def color_of(stage: Stage, width: int, x: Scalar, y: Scalar) -> Vec3:
    toward = _direction(stage.plan, row_of(stage.tables.layers, 0).axes, x, y)
    face, u, v, _ = textures.on_cube(Vec3(toward.x, toward.z, -toward.y))
    place = u * width + 0.5, v * width + 0.5, face * (width + 2)
    return textures.as_color(textures.add_bilinear(Vec3(), stage.assets.sky, 0, width + 2, *place, 1.0))


def hazed(stage: Stage, x: Scalar, y: Scalar, depths: list[Scalar], color: Vec3) -> Vec3:
    """The haze is a cone that widens from the plane up to the camera's height, and is clear at both ends."""
    plan = stage.plan
    if plan.haze is None:
        return color
    plane, width, rgb = plan.haze
    eye, radius = row_of(stage.tables.sights, plane).eye, _RADIUS * plan.zfar
    angle = math.atan2(1, width)
    thickest = math.sqrt(0.5) * width * math.sin(angle) / math.sin(0.75 * math.pi - angle)
    found = []
    for (across, down), depth in zip(plan.offsets, depths, strict=True):
        found.append((_direction(plan, eye.axes, x + across, y + down), depth))

    def blended(color: Vec3) -> Vec3:
        alpha = 0.0
        for toward, depth in found:
            meeting = radius / (jnp.sqrt(toward.x**2 + toward.y**2) - width * radius * toward.z / eye.origin.z)
            height = 1 + meeting * toward.z / eye.origin.z
            own = jnp.where(height < thickest, height / thickest, (1 - height) / (1 - thickest))
            alpha += jnp.where((own > 0) & (meeting > 0) & (meeting < depth) & (eye.origin.z > 0), own, 0.0) / len(
                found
            )
        return color + (Vec3(*rgb) - color) * alpha

    is_far = jnp.any(jnp.stack([(toward.z < 0) & (depth > (1 - width) * radius / 2) for toward, depth in found]))
    return if_any_lane(is_far, blended, color)
