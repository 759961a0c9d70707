"""Drawing the road from above, with the car heading to the right."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxenv import ops
from jaxenv.envs.driving.road import ROAD_EDGE, Road, locate
from jaxenv.envs.driving.traffic import Traffic
from jaxenv.envs.driving.vehicles import LENGTH, WIDTH, Vehicles, in_frame_of, touches
from jaxenv.render import Canvas, palette

_BEHIND, _AHEAD = 18.0, 42.0
_LOOKUP_SPACING = 0.4  # The map is asked on a grid this fine, and interpolated.
_ASPHALT = "#59636f"


def draw(road: Road, car: Vehicles, traffic: Traffic, size: tuple[int, int]) -> jax.Array:
    half_height = (_BEHIND + _AHEAD) * size[0] / size[1] / 2
    window = {"x": (-_BEHIND, _AHEAD), "y": (-half_height, half_height)}
    canvas = Canvas(size, **window, background=palette.LIGHT_GREEN)
    coarse = round(2 * half_height / _LOOKUP_SPACING), round((_BEHIND + _AHEAD) / _LOOKUP_SPACING)
    _draw_lanes(canvas, Canvas(min(coarse, size), **window), road, car)

    others = traffic.vehicles
    ahead, left = in_frame_of(car, others.x, others.y)
    for i in range(len(ahead)):
        _draw_vehicle(
            canvas, (ahead[i], left[i]), others.heading[i] - car.heading, palette.LIGHT_GREY, traffic.present[i]
        )
    crashed = (touches(car, others) & traffic.present).any()
    _draw_vehicle(canvas, (0.0, 0.0), jnp.zeros(()), palette.ORANGE, jnp.ones(()))
    canvas.rectangle((0, 0), (LENGTH + 0.5, WIDTH + 0.5), palette.RED, 0.8 * crashed, rounding=0.6)
    return canvas.image()


def _draw_lanes(canvas: Canvas, coarse: Canvas, road: Road, car: Vehicles) -> None:
    sin, cos = ops.sin_cos(car.heading, is_small=True)
    here = locate(road, car.x + cos * coarse.x - sin * coarse.y, car.y + sin * coarse.x + cos * coarse.y)
    fields = ops.materialize((here.distance, ops.sin_cos(0.7 * here.place.along, is_small=True)[0]))
    distance, stripes = ops.materialize([_enlarged(each, (len(canvas.y), canvas.x.size)) for each in fields])
    canvas.fill(distance - ROAD_EDGE * road.lane_width, _ASPHALT)
    canvas.fill(jnp.maximum(distance - 0.25, stripes), palette.PAPER, 0.35)  # The centre lines, dashed to show motion.


def _enlarged(values: jax.Array, size: tuple[int, int]) -> jax.Array:
    """Bilinear interpolation. `jax.image.resize` would multiply by large, nearly empty matrices."""
    for axis in (1, 0):
        count = values.shape[axis]
        at = jnp.clip((jnp.arange(size[axis]) + 0.5) * count / size[axis] - 0.5, 0, count - 1)
        below, above = (jnp.take(values, index.astype(jnp.int32), axis, mode="clip") for index in (at, at + 1))
        values = ops.materialize(below + jnp.expand_dims(at % 1, 1 - axis) * (above - below))
    return values


def _draw_vehicle(canvas: Canvas, center: tuple[Any, Any], angle: jax.Array, color: str, opacity: jax.Array) -> None:
    sin, cos = ops.sin_cos(angle, is_small=True)
    canvas.rectangle(center, (LENGTH, WIDTH), color, opacity, angle=angle, rounding=0.45)
    windscreen = center[0] + 0.8 * cos, center[1] + 0.8 * sin
    canvas.rectangle(windscreen, (0.7, WIDTH - 0.4), palette.INK, opacity, angle=angle, rounding=0.15)
