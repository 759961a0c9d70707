"""Drawing the road from above, with the car heading to the right."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel, ops
from jaxenv.envs.driving.road import ROAD_EDGE, Road, distance_and_along, may_be_within
from jaxenv.envs.driving.traffic import Traffic
from jaxenv.envs.driving.vehicles import LENGTH, WIDTH, Vehicles, in_frame_of, touches
from jaxenv.kernels import any_lane
from jaxenv.kernels.records import repeat, write
from jaxenv.render import Canvas, palette

_BEHIND, _AHEAD = 18.0, 42.0
_LOOKUP_SPACING = 0.4  # The map is asked on a grid this fine, and interpolated.
_RUN = 4  # That many points of a row are looked up together, or skipped if they are far from the road.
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
    size, edge = (len(canvas.y), canvas.x.size), ROAD_EDGE * road.lane_width
    spacing = (_BEHIND + _AHEAD) / coarse.x.size
    reach = edge + spacing * (0.5 if (len(coarse.y), coarse.x.size) == size else 2)  # Further off, nothing shows.
    seen = jax.lax.stop_gradient((road, (car.x, car.y, *ops.sin_cos(car.heading, is_small=True))))
    fields = jax.vmap(functools.partial(_look_up_row, coarse.x.size, reach, *seen))(coarse.y[:, 0])
    distance, stripes = (_enlarged(each, size) for each in fields)
    canvas.fill(distance - edge, _ASPHALT)
    canvas.fill(jnp.maximum(distance - 0.25, stripes), palette.PAPER, 0.35)  # The centre lines, dashed to show motion.


@kernel(static_argnums=(0, 1), safeguards=False)
def _look_up_row(width: int, reach: float, road: Road, pose: tuple[jax.Array, ...], left: jax.Array) -> Any:
    """Each point's distance from the nearest centre line, if that is within `reach`, and the wave of its dashes."""
    (car_x, car_y, sin, cos), spacing, num_runs = pose, (_BEHIND + _AHEAD) / width, -(-width // _RUN)

    def on_the_map(column: jax.Array) -> tuple[jax.Array, jax.Array]:
        ahead = (column.astype(jnp.float32) + 0.5) * spacing - _BEHIND
        x, y = car_x + cos * ahead - sin * left, car_y + sin * ahead + cos * left
        return x.astype(jnp.float32), y.astype(jnp.float32)

    def look_up_run(run: jax.Array, fields: Any) -> Any:
        def look_up(fields: Any) -> Any:
            points = on_the_map(_RUN * run + np.arange(_RUN, dtype=np.int32))
            distance, along = jax.vmap(functools.partial(distance_and_along, road))(*points)
            return write(fields, run, (distance, ops.sin_cos(0.7 * along, is_small=True)[0]))

        half = (_RUN - 1) / 2
        is_near = may_be_within(road, *on_the_map(_RUN * run + half), reach + half * spacing)
        return jax.lax.cond(any_lane(is_near), look_up, lambda fields: fields, fields)

    far = jnp.full((num_runs, _RUN), reach, jnp.float32), jnp.zeros((num_runs, _RUN), jnp.float32)
    return [each.ravel()[:width] for each in repeat(num_runs, look_up_run, far)]


def _enlarged(values: jax.Array, size: tuple[int, int]) -> jax.Array:
    """Bilinear interpolation. `jax.image.resize` would multiply by large, nearly empty matrices."""
    for axis in (1, 0):
        if (count := values.shape[axis]) == size[axis]:
            continue
        at = jnp.clip((jnp.arange(size[axis]) + 0.5) * count / size[axis] - 0.5, 0, count - 1)
        below, above = (jnp.take(values, index.astype(jnp.int32), axis, mode="clip") for index in (at, at + 1))
        values = ops.materialize(below + jnp.expand_dims(at % 1, 1 - axis) * (above - below))
    return values


def _draw_vehicle(canvas: Canvas, center: tuple[Any, Any], angle: jax.Array, color: str, opacity: jax.Array) -> None:
    sin, cos = ops.sin_cos(angle, is_small=True)
    canvas.rectangle(center, (LENGTH, WIDTH), color, opacity, angle=angle, rounding=0.45)
    windscreen = center[0] + 0.8 * cos, center[1] + 0.8 * sin
    canvas.rectangle(windscreen, (0.7, WIDTH - 0.4), palette.INK, opacity, angle=angle, rounding=0.15)
