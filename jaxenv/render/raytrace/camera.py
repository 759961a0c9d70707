"""From a camera to a ray for each part of a pixel, and from their colours to a picture."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels import on_scalars
from jaxenv.kernels.records import blank, repeat, write
from jaxenv.physics.math.rays import Ray
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Vec3, X
from jaxenv.physics.math.vectors import clamp
from jaxenv.render.raytrace.scene import Poses, Scene
from jaxenv.render.raytrace.shading import World

FIELD_OF_VIEW = math.radians(35)  # Across the picture's shorter side.
_RUN = 20  # Pixels of a row that one lane draws. Its neighbours draw the rows below, and so meet the same shapes.


class Camera(NamedTuple):
    """It looks at the target from this distance. The angles are those of its direction, in degrees."""

    azimuth: float
    elevation: float
    distance: float


def draw(scene: Scene, poses: Poses, camera: Camera, size: tuple[int, int]) -> jax.Array:
    """A picture of this height and width, as uint8 with three channels."""
    (height, width), num_runs = size, math.ceil(size[1] / _RUN)
    run = kernel(on_scalars(_draw_run, 3), static_argnums=(0, 1, 2), max_operations=1_000_000, safeguards=False)
    poses = jax.lax.stop_gradient(poses)
    first_pixels = np.indices((num_runs, height), np.int32).reshape(2, -1).T * np.array([[_RUN, 1]], np.int32)
    runs = jax.vmap(lambda first: run(scene, camera, size, poses, first))(first_pixels)
    packed = runs.reshape(num_runs, height, _RUN).swapaxes(0, 1).reshape(height, -1)[:, :width]
    return jnp.stack([packed >> 16, packed >> 8, packed], axis=-1).astype(jnp.uint8)


def _draw_run(scene: Scene, camera: Camera, size: tuple[int, int], poses: Poses, first: list[Scalar]) -> list[Scalar]:
    """The pixels from the column and row `first` on. Each is the mean of four rays, with its three bytes in an int."""
    world, turn, tilt = World(scene, poses), math.radians(camera.azimuth), math.radians(camera.elevation)
    ahead = Vec3(math.cos(turn) * math.cos(tilt), math.sin(turn) * math.cos(tilt), math.sin(tilt))
    right, spacing = Vec3(math.sin(turn), -math.cos(turn)), 2 * math.tan(FIELD_OF_VIEW / 2) / min(size)
    column, row = (x.astype(float) for x in first)

    def pixel(i: Any, pixels: jax.Array) -> jax.Array:
        def add_ray(n: Any, total: Vec3) -> Vec3:
            x = column + i + where(n & 1 == 1, 0.75, 0.25) - size[1] / 2
            y = row + where(n & 2 == 2, 0.75, 0.25) - size[0] / 2
            direction = (ahead + right * (x * spacing) + ahead.cross(right) * (y * spacing)).direction(X)
            return total + world.color_along(Ray(ahead * -camera.distance, direction), camera.distance)

        red, green, blue = (jnp.round(clamp(x * (255 / 4), 0, 255)) for x in repeat(4, add_ray, Vec3()))
        return write(pixels, i, (red * 256 + green) * 256 + blue)

    return list(jnp.unstack(repeat(_RUN, pixel, blank(0, _RUN))))
