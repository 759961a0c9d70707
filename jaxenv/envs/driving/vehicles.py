"""Vehicles: how the car moves, and how others look from it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv import ops

LENGTH, WIDTH, WHEELBASE = 4.5, 1.8, 2.7
_ACCELERATION, _BRAKING, _GRIP = 3.0, 6.0, 8.0  # In m/s².
_TIGHTEST_CURVATURE = 0.5 / WHEELBASE  # The tangent of the front wheel's greatest angle, over the wheelbase.


class Vehicles(NamedTuple):
    """One vehicle, or with a last axis several. The position is the centre's, measured from the road's `origin`."""

    x: jax.Array
    y: jax.Array
    heading: jax.Array  # Anticlockwise from the x axis.
    speed: jax.Array


def drive(car: Vehicles, pedal: jax.Array, steering: jax.Array, max_speed: Any, dt: Any) -> Vehicles:
    """The kinematic bicycle model without side slip. Full steering is the tightest turn that the tyres can hold."""
    speed = jnp.clip(car.speed + dt * pedal * jnp.where(pedal > 0, _ACCELERATION, _BRAKING), 0, max_speed)
    curvature = steering * jnp.minimum(_TIGHTEST_CURVATURE, _GRIP / jnp.maximum(speed, 1) ** 2)
    distance = dt * (car.speed + speed) / 2
    sin, cos = ops.sin_cos(car.heading + distance * curvature / 2, is_small=True)
    return Vehicles(car.x + distance * cos, car.y + distance * sin, car.heading + distance * curvature, speed)


def in_frame_of(viewer: Vehicles, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """How far points lie ahead of the viewer, and to its left."""
    sin, cos = ops.materialize(ops.sin_cos(viewer.heading, is_small=True))
    return cos * (x - viewer.x) + sin * (y - viewer.y), cos * (y - viewer.y) - sin * (x - viewer.x)


def touches(car: Vehicles, others: Vehicles) -> jax.Array:
    """Two rectangles overlap unless a side of one separates them."""
    sin, cos = map(jnp.abs, ops.sin_cos(others.heading - car.heading, is_small=True))
    long_reach, side_reach = (LENGTH * (1 + cos) + WIDTH * sin) / 2, (WIDTH * (1 + cos) + LENGTH * sin) / 2
    views = in_frame_of(car, others.x, others.y), in_frame_of(others, car.x, car.y)
    first, second = ((jnp.abs(ahead) < long_reach) & (jnp.abs(left) < side_reach) for ahead, left in views)
    return first & second
