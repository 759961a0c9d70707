"""Drawing the lander."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel, ops
from jaxenv.envs.box2d.lander_model import HEIGHT, HULL, LANDER, PIXEL, WIDTH
from jaxenv.physics.box2d.bodies import Motion
from jaxenv.physics.box2d.world import World
from jaxenv.physics.math.vectors import Vec
from jaxenv.render import Canvas, palette

_SKY, _MOON, _HULL, _LEGS = "#10172a", "#eceff4", "#8066e6", "#b3a4f2"
_FLAME_COLORS = (palette.ORANGE, palette.YELLOW)


def draw(world: World, throttles: jax.Array, size: tuple[int, int]) -> jax.Array:
    canvas = Canvas(size, x=(0, WIDTH), y=(0, HEIGHT), background=_SKY)
    _draw_moon(canvas, world.heights)
    flames, legs, hull, (window,) = _outlines(world, throttles)
    for flame, throttle in zip(flames, throttles, strict=True):
        for corners, color in zip(flame, _FLAME_COLORS, strict=True):
            canvas.polygon(corners, color, throttle != 0)
    for leg in legs:
        canvas.polygon(leg, _LEGS)
    canvas.polygon(hull, _HULL)
    canvas.circle(window, 0.17, palette.LIGHT_BLUE)
    return canvas.image()


@kernel
def _outlines(world: World, throttles: jax.Array) -> tuple[Any, ...]:
    (hull, *legs), (main, side) = (world.bodies[i].unpack().pose for i in range(len(LANDER.shapes))), throttles
    flames = (
        _flame(hull, Vec(0, -10) * PIXEL - HULL.center, Vec(0, -1.3 * main), 0.24),
        _flame(hull, Vec(-15 * jnp.sign(side), 11) * PIXEL - HULL.center, Vec(-0.75 * side, 0), 0.11),
    )
    of_legs = [_placed(pose, shape.vertices) for pose, shape in zip(legs, LANDER.shapes[1:], strict=True)]
    return flames, of_legs, _placed(hull, HULL.vertices), _placed(hull, [Vec(0, 0.12)])


def _draw_moon(canvas: Canvas, heights: jax.Array) -> None:
    spacing, middle = LANDER.terrain_spacing, len(heights) // 2
    ground = ops.materialize(jnp.interp(canvas.x, spacing * np.arange(len(heights)), heights))
    canvas.fill(canvas.y - ground, _MOON)
    for x in ((middle - 1) * spacing, (middle + 1) * spacing):
        top = heights[middle] + 50 * PIXEL
        canvas.line((x, heights[middle]), (x, top), 0.06, _MOON)
        canvas.polygon([(x, top), (x, top - 12 * PIXEL), (x + 25 * PIXEL, top - 6 * PIXEL)], palette.YELLOW)


def _flame(hull: Motion, nozzle: Vec, jet: Vec, half_width: float) -> list[Any]:
    """Its outer and its inner triangle."""
    across = jet.left() * (half_width / jnp.maximum(jet.length(), 1e-6))
    return [_placed(hull, [nozzle + across * x, nozzle - across * x, nozzle + jet * x]) for x in (1.0, 0.55)]


def _placed(pose: Motion, points: Sequence[Vec]) -> Any:
    return jnp.array([(point.x, point.y) for point in map(pose.to_world, points)])
