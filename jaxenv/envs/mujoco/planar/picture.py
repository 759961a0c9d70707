"""Drawing a planar model."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import ops
from jaxenv.envs.mujoco.planar.plane import Pose, is_upright
from jaxenv.physics.mujoco.model import WORLD, Geom, Model
from jaxenv.physics.space import Quaternion
from jaxenv.physics.vectors import Vec
from jaxenv.render import Canvas, palette

_BRANCH_COLORS = (palette.BLUE, palette.ORANGE, palette.GREEN, palette.RED)


class View(NamedTuple):
    """The window, in metres. It follows the first body."""

    height: float = 2.4
    center_y: float = 0.9
    follows_x: bool = True
    follows_y: bool = False
    grid: float | None = None  # The spacing of dots that show movement where there is no floor.


def draw(model: Model, qpos: jax.Array, view: View, size: tuple[int, int]) -> jax.Array:
    pose, trunk = Pose(model, qpos), model.joints[_trunk(model)]
    followed = pose.place(trunk.body, trunk.anchor)
    center = ops.materialize(Vec(followed.x * view.follows_x, followed.y * view.follows_y + view.center_y))
    half_height, half_width = view.height / 2, view.height / 2 * size[1] / size[0]
    canvas = Canvas(size, x=(-half_width, half_width), y=(-half_height, half_height))
    _draw_surroundings(canvas, model, view, canvas.x + center.x, canvas.y + center.y)
    for geom in model.geoms:
        if geom.kind in ("sphere", "capsule"):
            _draw_capsule(canvas, pose, geom, center, view.height / 400, _color(model, geom.body))
    return canvas.image()


def _draw_capsule(canvas: Canvas, pose: Pose, geom: Geom, center: Vec, outline: float, color: str) -> None:
    radius, half_length = geom.size[0], geom.size[1] * (geom.kind == "capsule")
    half = np.array(list(Quaternion.of(geom.orientation).axes().z)) * half_length
    start, end = (pose.place(geom.body, geom.position + offset) - center for offset in (-half, half))
    for width, paint in ((2 * (radius + outline), palette.INK), (2 * radius, color)):
        canvas.line((start.x, start.y), (end.x, end.y), width, paint)


def _draw_surroundings(canvas: Canvas, model: Model, view: View, x: jax.Array, y: jax.Array) -> None:
    def from_multiple(values: jax.Array, spacing: float) -> jax.Array:
        return jnp.abs(values - spacing * jnp.round(values / spacing))

    if view.grid:
        canvas.fill(jnp.hypot(from_multiple(x, view.grid), from_multiple(y, view.grid)) - view.grid / 30, palette.GREY)
    if is_upright(model) and model.floor_pairs():
        height = y - max(model.geoms[pair.first].position[2] for pair in model.floor_pairs())
        canvas.fill(height, palette.LIGHT_GREY)
        canvas.fill(jnp.maximum(height, from_multiple(x, 1.0) - 0.25), palette.GREY, 0.35)
        canvas.fill(jnp.abs(height + 0.006) - 0.006, palette.INK)


def _trunk(model: Model) -> int:
    """The last joint of the first body that moves."""
    return model.joint_that_carries(model.joints[0].body)


def _color(model: Model, body: int) -> str:
    """The first body has a colour, and so has each limb on it and each further tree."""
    link, trunk = model.joint_that_carries(body), _trunk(model)
    if link == WORLD:
        return palette.LIGHT_GREY
    later_branches = sum(model.joint_before(i) in (trunk, WORLD) for i in range(trunk + 1, link + 1))
    return _BRANCH_COLORS[later_branches % len(_BRANCH_COLORS)]
