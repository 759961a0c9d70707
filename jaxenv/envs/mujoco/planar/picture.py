"""Drawing a planar model."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.envs.mujoco.planar.plane import Pose, is_upright
from jaxenv.physics.math.space import Quaternion
from jaxenv.physics.math.vectors import Vec
from jaxenv.physics.mujoco.model import WORLD, Geom, Model
from jaxenv.render import Canvas, palette

_BRANCH_COLORS = (palette.BLUE, palette.ORANGE, palette.GREEN, palette.RED)
_DEPTH = 20.0  # Of the floor's stripes, which is more than any window shows.


class View(NamedTuple):
    """The window, in metres. It follows the first body."""

    height: float = 2.4
    center_y: float = 0.9
    follows_x: bool = True
    follows_y: bool = False
    grid: float | None = None  # The spacing of dots that show movement where there is no floor.


def draw(model: Model, qpos: jax.Array, view: View, size: tuple[int, int]) -> jax.Array:
    geoms = [geom for geom in model.geoms if geom.kind in ("sphere", "capsule")]
    center, *ends = _points(model, geoms, qpos, view)
    half_height, half_width = view.height / 2, view.height / 2 * size[1] / size[0]
    canvas = Canvas(size, x=(-half_width, half_width), y=(-half_height, half_height))
    if view.grid:
        x, y = (_from_multiple(each, view.grid) for each in (canvas.x + center[0], canvas.y + center[1]))
        canvas.fill(jnp.hypot(x, y) - view.grid / 30, palette.GREY)
    if is_upright(model) and model.floor_pairs():
        level = max(model.geoms[pair.first].position[2] for pair in model.floor_pairs())
        _draw_floor(canvas, center[0], level - center[1], half_width)
    for geom, start, end in zip(geoms, ends[::2], ends[1::2], strict=True):
        canvas.line(start, end, 2 * geom.size[0], _color(model, geom.body))
        canvas._outline(view.height / 400, palette.INK)
    return canvas.image()


@kernel
def _points(model: Model, geoms: list[Geom], qpos: jax.Array, view: View) -> jax.Array:
    """The middle of the window, and from there the two ends of each geom's axis."""
    pose, trunk = Pose(model, qpos), model.joints[_trunk(model)]
    followed = pose.place(trunk.body, trunk.anchor)
    points = [Vec(followed.x * view.follows_x, followed.y * view.follows_y + view.center_y)]
    for geom in geoms:
        half = np.array(list(Quaternion.of(geom.orientation).axes().z)) * geom.size[1] * (geom.kind == "capsule")
        points += [pose.place(geom.body, geom.position + offset) - points[0] for offset in (-half, half)]
    return jnp.array([(point.x, point.y) for point in points])


def _draw_floor(canvas: Canvas, travel: jax.Array, level: jax.Array, half_width: float) -> None:
    """With a stripe at every metre."""
    canvas.fill(canvas.y - level, palette.LIGHT_GREY)
    for metre in range(-math.ceil(half_width), math.ceil(half_width) + 1):
        canvas.rectangle((metre + jnp.round(travel) - travel, level - _DEPTH / 2), (0.5, _DEPTH), palette.GREY, 0.35)
    canvas.fill(jnp.abs(canvas.y - level + 0.006) - 0.006, palette.INK)


def _from_multiple(values: jax.Array, spacing: float) -> jax.Array:
    return jnp.abs(values - spacing * jnp.round(values / spacing))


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
