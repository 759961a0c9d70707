"""Drawing the lander."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import ops
from jaxenv.envs.box2d.lander_model import HEIGHT, HULL, LANDER, PIXEL, WIDTH
from jaxenv.physics.box2d.bodies import Motion
from jaxenv.physics.box2d.world import World
from jaxenv.physics.vectors import Vec
from jaxenv.render import Canvas, palette

_SKY, _MOON, _HULL, _LEGS = "#10172a", "#eceff4", "#8066e6", "#b3a4f2"


def draw(world: World, throttles: jax.Array, size: tuple[int, int]) -> jax.Array:
    canvas = Canvas(size, x=(0, WIDTH), y=(0, HEIGHT), background=_SKY)
    _draw_moon(canvas, world.heights)
    hull, *legs = (world.bodies[i].unpack().pose for i in range(len(LANDER.shapes)))
    _draw_lander(canvas, hull, legs, *throttles)
    return canvas.image()


def _draw_lander(canvas: Canvas, hull: Motion, legs: Sequence[Motion], main: jax.Array, side: jax.Array) -> None:
    _draw_flame(canvas, hull, Vec(0, -10) * PIXEL - HULL.center, Vec(0, -1.3 * main), 0.24)
    outwards = -jnp.sign(side)
    _draw_flame(canvas, hull, Vec(15 * outwards, 11) * PIXEL - HULL.center, Vec(-0.75 * side, 0), 0.11)
    for pose, shape in zip(legs, LANDER.shapes[1:], strict=True):
        canvas.polygon(_placed(pose, shape.vertices), _LEGS)
    canvas.polygon(_placed(hull, HULL.vertices), _HULL)
    canvas.circle(_placed(hull, [Vec(0, 0.12)])[0], 0.17, palette.LIGHT_BLUE)


def _draw_moon(canvas: Canvas, heights: jax.Array) -> None:
    spacing, middle = LANDER.terrain_spacing, len(heights) // 2
    ground = ops.materialize(jnp.interp(canvas.x, spacing * np.arange(len(heights)), heights))
    canvas.fill(canvas.y - ground, _MOON)
    for x in ((middle - 1) * spacing, (middle + 1) * spacing):
        top = heights[middle] + 50 * PIXEL
        canvas.line((x, heights[middle]), (x, top), 0.06, _MOON)
        canvas.polygon([(x, top), (x, top - 12 * PIXEL), (x + 25 * PIXEL, top - 6 * PIXEL)], palette.YELLOW)


def _draw_flame(canvas: Canvas, hull: Motion, nozzle: Vec, jet: Vec, half_width: float) -> None:
    length = jet.length()
    across = jet.left() * (half_width / jnp.maximum(length, 1e-6))
    for scale, color in ((1.0, palette.ORANGE), (0.55, palette.YELLOW)):
        corners = [nozzle + across * scale, nozzle - across * scale, nozzle + jet * scale]
        canvas.polygon(_placed(hull, corners), color, length > 0)


def _placed(pose: Motion, points: Sequence[Vec]) -> list[tuple[jax.Array, jax.Array]]:
    return [(point.x, point.y) for point in map(pose.to_world, points)]
