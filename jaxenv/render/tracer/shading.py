"""The colour that one shape gives its pixels. As in OpenGL, it is found once for all the samples that show the shape."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxenv.kernels.records import Chosen, read
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3, Z
from jaxenv.physics.math.vectors import choose
from jaxenv.render.tracer import ground, lighting, mapping, shadows
from jaxenv.render.tracer.arithmetic import between, row_of, smaller, unit
from jaxenv.render.tracer.plan import OPAQUE, Eye, Patch, Pixel, Subject
from jaxenv.render.tracer.tile import Tile

OWN_EYE = Eye(Vec3(), Axes())


def paint(tile: Tile, subject: Subject, pixels: Pixel) -> Pixel:
    """Adds an opaque shape's share of each pixel, or blends a transparent one over it."""
    plan, (*rgb, alpha) = tile.plan, jnp.unstack(read(tile.tables.rgba, subject.shape))
    blocks = tile.choose(tile.blocks_in(subject.sight.outline), lambda _, x: _any(_shows(subject, x)), pixels)
    is_plane, has_shadows = subject.is_a(plan, "plane"), (subject.eye == 0) & (alpha >= OPAQUE)
    if "plane" in plan.kinds:
        pixels = tile.update(_only_if(is_plane, blocks), functools.partial(_on_plane, tile, subject), pixels)
    pixels = tile.update(_only_if(~is_plane, blocks), functools.partial(_on_solid, tile, subject), pixels)
    for n in range(len(plan.shadow_lights)):
        pixels = shadows.cast(tile, n, subject, _only_if(has_shadows, blocks), pixels)
    unlit = blocks
    if "plane" in plan.kinds:
        pixels = ground.interpolate(tile, subject, _only_if(is_plane & has_shadows, blocks), pixels)
        unlit = tile.choose(blocks, lambda _, x: (x.shade.x < 0) & (x.share > 0), pixels)
    layer = row_of(tile.tables.layers, subject.eye)
    light = functools.partial(_lit, tile, subject, layer.lamps, Vec3(*rgb) * layer.brightness, has_shadows)
    pixels = tile.update(unlit, light, pixels)
    if plan.mappings:
        pixels = mapping.apply_texture(tile, subject, _only_if(subject.look.mapping >= 0, blocks), pixels)
    return tile.update(blocks, functools.partial(_blended, tile, subject, alpha), pixels)


def _only_if(flag: Scalar, blocks: Chosen) -> Chosen:
    return blocks._replace(size=jnp.where(flag, blocks.size, 0))


def _shows(subject: Subject, pixel: Pixel) -> list[Scalar]:
    return [hit.number == subject.shape.astype(np.float32) for hit in pixel.hits]


def _any(flags: list[Scalar]) -> Scalar:
    return functools.reduce(jnp.logical_or, flags)


def share_of(flags: list[Scalar]) -> Scalar:
    return sum(jnp.where(flag, 1 / len(flags), 0.0) for flag in flags)


def _with_patch(pixel: Pixel, share: Scalar, patch: Patch) -> Pixel:
    return pixel._replace(share=share, patch=patch, shade=Vec3(-1.0, pixel.shade.y, pixel.shade.z))


def _on_plane(tile: Tile, subject: Subject, x: Scalar, pixel: Pixel) -> Pixel:
    """At the pixel's middle, even if that is past the plane's edge."""
    plan, eye = tile.plan, subject.sight.eye
    ray = eye.ray(x, tile.y, plan.lens.is_orthographic)
    depth = -ray.start.z / ray.direction.z
    point = OWN_EYE.ray(x, tile.y, plan.lens.is_orthographic).at(
        jnp.where(depth > 0, smaller(depth, plan.zfar), plan.zfar)
    )
    return _with_patch(pixel, share_of(_shows(subject, pixel)), pixel.patch._replace(point=point, normal=Z))


def _on_solid(tile: Tile, subject: Subject, x: Scalar, pixel: Pixel) -> Pixel:
    """At the mean of its samples."""
    plan, shows, share = tile.plan, _shows(subject, pixel), share_of(_shows(subject, pixel))

    def total(values: Any) -> Scalar:
        return sum(jnp.where(is_shown, value, 0.0) for is_shown, value in zip(shows, values, strict=True))

    per_count = 1 / (share * len(shows))
    across, down, depth = (
        total(x) * per_count for x in (*zip(*plan.offsets, strict=True), [x.depth for x in pixel.hits])
    )
    normal = unit(Vec3(*map(total, zip(*(hit.normal for hit in pixel.hits), strict=True))))
    texcoord = pixel.hits[-1].texcoord
    for hit, is_shown in zip(pixel.hits[:-1], shows, strict=False):  # A mean of these could cross a seam.
        texcoord = choose(is_shown, hit.texcoord, texcoord)
    point = OWN_EYE.ray(x + across, tile.y + down, plan.lens.is_orthographic).at(depth)
    return _with_patch(pixel, share, Patch(point, normal, texcoord))


def _lit(tile: Tile, subject: Subject, lamps: Any, color: Vec3, has_shadows: Scalar, _: Scalar, pixel: Pixel) -> Pixel:
    normal = subject.sight.eye.axes.undo(pixel.patch.normal)
    total, *parts = lighting.passes(tile.plan, lamps, subject.look, color, pixel.patch.point, normal)
    for part, place in zip(parts, pixel.from_lights, strict=True):
        total += part.unless(has_shadows & (place.z <= 0), Vec3())
    total = Vec3(*(smaller(x, jnp.where(has_shadows, jnp.inf, 1.0)) for x in total))
    return pixel._replace(shade=choose(pixel.shade.x < 0, total, pixel.shade))


def _blended(tile: Tile, subject: Subject, alpha: Scalar, _: Scalar, pixel: Pixel) -> Pixel:
    shade, is_opaque = pixel.shade, alpha >= OPAQUE
    if tile.plan.mirror is not None:  # Of a box, only the top reflects.
        is_mirror = (subject.shape == tile.plan.mirror) & is_opaque
        shade += pixel.reflection.unless(~is_mirror | (pixel.patch.normal.z < 0.5), Vec3())
    shade = Vec3(*(between(x, 0.0, 1.0) for x in shade)) - pixel.color * jnp.where(is_opaque, 0.0, 1.0)
    return pixel._replace(color=pixel.color + shade * (pixel.share * jnp.where(is_opaque, 1.0, alpha)))
