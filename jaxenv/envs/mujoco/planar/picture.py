"""Drawing a planar model."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv import ops
from jaxenv.physics.mujoco.model import WORLD
from jaxenv.physics.mujoco.planar.kinematics import link_frames
from jaxenv.physics.mujoco.planar.model import PlanarModel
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


def draw(model: PlanarModel, qpos: jax.Array, view: View, size: tuple[int, int]) -> jax.Array:
    frames = link_frames(model, jnp.unstack(qpos))
    followed = frames[model.bodies[0].link].origin
    center = ops.materialize(Vec(followed.x * view.follows_x, followed.y * view.follows_y + view.center_y))
    half_height, half_width = view.height / 2, view.height / 2 * size[1] / size[0]
    canvas = Canvas(size, x=(-half_width, half_width), y=(-half_height, half_height))
    _draw_surroundings(canvas, model, view, canvas.x + center.x, canvas.y + center.y)
    for capsule in model.capsules:
        ends = ops.materialize([frames[capsule.link].to_world(end) - center for end in (capsule.start, capsule.end)])
        start, end = ((point.x, point.y) for point in ends)
        middle, span, outline = (ends[0] + ends[1]) * 0.5, capsule.end - capsule.start, view.height / 400
        with canvas._around((middle.x, middle.y), math.hypot(span.x, span.y) / 2 + capsule.radius + outline) as nearby:
            nearby.line(start, end, 2 * (capsule.radius + outline), palette.INK)
            nearby.line(start, end, 2 * capsule.radius, _color(model, capsule.link))
    return canvas.image()


def _draw_surroundings(canvas: Canvas, model: PlanarModel, view: View, x: jax.Array, y: jax.Array) -> None:
    def from_multiple(values: jax.Array, spacing: float) -> jax.Array:
        return jnp.abs(values - spacing * jnp.round(values / spacing))

    if view.grid:
        canvas.fill(jnp.hypot(from_multiple(x, view.grid), from_multiple(y, view.grid)) - view.grid / 30, palette.GREY)
    if model.floor_height is not None:
        height = y - model.floor_height
        canvas.fill(height, palette.LIGHT_GREY)
        canvas.fill(jnp.maximum(height, from_multiple(x, 1.0) - 0.25), palette.GREY, 0.35)
        canvas.fill(jnp.abs(height + 0.006) - 0.006, palette.INK)


def _color(model: PlanarModel, link: int) -> str:
    """The first body has a colour, and so has each limb on it and each further tree."""
    if link == WORLD:
        return palette.LIGHT_GREY
    trunk = model.bodies[0].link
    branches = [trunk, *(i for i, each in enumerate(model.links) if i > trunk and each.parent in (trunk, WORLD))]
    return _BRANCH_COLORS[max(sum(branch <= link for branch in branches) - 1, 0) % len(_BRANCH_COLORS)]
