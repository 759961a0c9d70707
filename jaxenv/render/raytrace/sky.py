"""The skybox, which MuJoCo draws on a cylinder around the camera, and the haze where an endless plane meets it."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels.promises import in_common
from jaxenv.kernels.records import write
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.render.canvas.words import word_of
from jaxenv.render.raytrace import textures
from jaxenv.render.raytrace.arithmetic import larger
from jaxenv.render.raytrace.eyes import axes_of
from jaxenv.render.raytrace.plan import Layer, Pixel, Plan
from jaxenv.render.raytrace.tile import Blocks, Tile

_RADIUS = 0.7  # As a share of `zfar`.


@kernel(static_argnums=0, safeguards=False)
def draw_sky(plan: Plan, texels: Any, mat: Any, corner: Any, lane: Any) -> jax.Array:
    """Its colours in a tile, as words. It is a kernel of its own, since a batch whose camera never turns needs one."""
    tile, width, texels = Tile(plan, None, None, corner, lane), plan.sky_width or 1, in_common(texels)  # type: ignore[arg-type]
    axes = axes_of(list(map(jnp.unstack, jnp.unstack(in_common(mat)))))

    def add(block: Any, words: Any) -> Any:
        toward = _direction(plan, axes, tile.x(block), tile.y)
        face, u, v, _ = textures.on_cube(Vec3(toward.x, toward.z, -toward.y))
        cell = textures.cell_at(0, width + 2, u * width, v * width, face * (width + 2))
        return write(words, block, word_of(textures.bilinear(texels, width + 2, cell) * 255.0))

    words: jax.Array = tile.fold(tile.all_blocks(), add, tile.records(np.uint32(0)))
    return words


def _direction(plan: Plan, axes: Axes, x: Scalar, y: Scalar) -> Vec3:
    scale = 1 / (_RADIUS * plan.zfar) if plan.lens.is_orthographic else 1.0
    return axes.apply(Vec3(x, y) * scale, axes.z)


def depth_of(tile: Tile, layer: Layer, x: Scalar) -> Scalar:
    """That of what is behind everything."""
    if tile.plan.sky_width is None:
        return tile.plan.zfar
    toward = _direction(tile.plan, layer.axes, x, tile.y)
    return _RADIUS * tile.plan.zfar / jnp.sqrt(larger(toward.x**2 + toward.y**2, toward.z**2))


def with_haze(tile: Tile, blocks: Blocks, pixels: Pixel) -> Pixel:
    """The haze is a cone that widens from the plane up to the camera's height, and is clear at both ends."""
    if tile.plan.haze is None:
        return pixels
    (plane, width, rgb), radius = tile.plan.haze, _RADIUS * tile.plan.zfar
    eye, angle = tile.subject(0, plane).sight.eye, math.atan2(1, width)
    thickest = math.sqrt(0.5) * width * math.sin(angle) / math.sin(0.75 * math.pi - angle)

    def is_near_horizon(x: Scalar, pixel: Pixel) -> Scalar:
        is_far = functools.reduce(larger, (hit.depth for hit in pixel.hits)) > (1 - width) * radius / 2
        return is_far & (_direction(tile.plan, eye.axes, x, tile.y).z < max(tile.plan.pitch)) & (eye.origin.z > 0)

    def alpha(x: Scalar, y: Scalar, depth: Scalar) -> Scalar:
        toward = _direction(tile.plan, eye.axes, x, y)
        meeting = radius / (jnp.sqrt(toward.x**2 + toward.y**2) - width * radius * toward.z / eye.origin.z)
        height = 1 + meeting * toward.z / eye.origin.z
        own = jnp.where(height < thickest, height / thickest, (1 - height) / (1 - thickest))
        return jnp.where((own > 0) & (meeting > 0) & (meeting < depth) & (eye.origin.z > 0), own, 0.0)

    def blend(x: Scalar, pixel: Pixel) -> Pixel:
        samples = zip(tile.plan.offsets, pixel.hits, strict=True)
        mean = sum(alpha(x + across, tile.y + down, hit.depth) for (across, down), hit in samples) / len(pixel.hits)
        return pixel._replace(color=pixel.color + (Vec3(*rgb) - pixel.color) * mean)

    return tile.update(tile.choose(blocks, is_near_horizon, pixels), blend, pixels)
