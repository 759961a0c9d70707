"""The colour that one shape gives its pixels. As in OpenGL, it is found once for all the samples that show it."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxenv.kernels.records import Chosen, read
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3, Z
from jaxenv.physics.math.vectors import choose
from jaxenv.render.raytrace import ground, lighting, mapping, meshes, shadows
from jaxenv.render.raytrace.arithmetic import between, row_of, smaller, unit
from jaxenv.render.raytrace.plan import OPAQUE, Patch, Pixel, Subject
from jaxenv.render.raytrace.tile import Tile, only_if


def paint(tile: Tile, subject: Subject, pixels: Pixel) -> Pixel:
    """Adds an opaque shape's share of each pixel, or blends a transparent one over it."""

    def is_shown(_: Scalar, pixel: Pixel) -> Scalar:
        return functools.reduce(jnp.logical_or, _shows(subject, pixel))

    blocks = tile.choose(tile.blocks_in(subject.sight.outline), is_shown, pixels)
    return only_if(blocks.size > 0, lambda x: _paint_blocks(tile, tile.subject(*subject[:2]), blocks, x), pixels)


def _paint_blocks(tile: Tile, subject: Subject, blocks: Chosen, pixels: Pixel) -> Pixel:
    plan, alpha = tile.plan, read(tile.tables.rgba, subject.shape)[3]
    is_plane, has_shadows = subject.is_a(plan, "plane"), (subject.eye == 0) & (alpha >= OPAQUE)
    if "mesh" in plan.kinds:
        pixels = only_if(
            subject.is_a(plan, "mesh"),
            functools.partial(tile.update, blocks, functools.partial(_on_mesh, tile, subject)),
            pixels,
        )
    for is_this_kind, locate in ((is_plane, _on_plane), (~is_plane, _on_solid)):
        pixels = only_if(
            is_this_kind, functools.partial(tile.update, blocks, functools.partial(locate, tile, subject)), pixels
        )
    for n in range(len(plan.shadow_lights)):
        pixels = only_if(has_shadows, functools.partial(shadows.cast, tile, n, subject, blocks), pixels)
    if "plane" in plan.kinds:
        pixels = only_if(is_plane & has_shadows, functools.partial(ground.interpolate, tile, subject, blocks), pixels)
    unlit = tile.choose(blocks, lambda _, x: (x.shade.x < 0) & (x.share > 0), pixels)
    pixels = only_if(unlit.size > 0, functools.partial(_light, tile, subject, has_shadows, unlit), pixels)
    if plan.mappings:
        pixels = only_if(
            subject.look.mapping >= 0, functools.partial(mapping.apply_texture, tile, subject, blocks), pixels
        )
    return tile.update(blocks, functools.partial(_blended, tile, subject, alpha), pixels)


def _shows(subject: Subject, pixel: Pixel) -> list[Scalar]:
    return [hit.number == subject.shape.astype(np.float32) for hit in pixel.hits]


def share_of(flags: list[Scalar]) -> Scalar:
    return sum(jnp.where(flag, 1 / len(flags), 0.0) for flag in flags)


def _with_patch(pixel: Pixel, share: Scalar, patch: Patch) -> Pixel:
    return pixel._replace(share=share, patch=patch, shade=Vec3(-1.0, pixel.shade.y, pixel.shade.z))


def _on_plane(tile: Tile, subject: Subject, x: Scalar, pixel: Pixel) -> Pixel:
    """At the pixel's middle, even if that is past the plane's edge."""
    ray = subject.sight.eye.ray(x, tile.y, tile.plan.lens.is_orthographic)
    depth = -ray.start.z / ray.direction.z
    depth = jnp.where(depth > 0, smaller(depth, tile.plan.zfar), tile.plan.zfar)
    patch = Patch(ray.at(depth), depth, Z, pixel.patch.texcoord)
    return _with_patch(pixel, share_of(_shows(subject, pixel)), patch)


def _on_mesh(tile: Tile, subject: Subject, x: Scalar, pixel: Pixel) -> Pixel:
    """Finds the samples' normals. The `texcoord` is one sample's, since a mean could cross a seam."""
    hits, texcoord = [], pixel.patch.texcoord
    for hit, is_shown, (across, down) in zip(pixel.hits, _shows(subject, pixel), tile.plan.offsets, strict=True):
        point = subject.sight.eye.ray(x + across, tile.y + down, tile.plan.lens.is_orthographic).at(hit.depth)
        normal, own = meshes.surface_at(tile.assets.triangles, jnp.where(is_shown, hit.triangle, 0), point)
        hits.append(hit._replace(normal=choose(is_shown, normal, hit.normal)))
        texcoord = choose(is_shown, own, texcoord)
    return pixel._replace(hits=hits, patch=pixel.patch._replace(texcoord=texcoord))


def _on_solid(tile: Tile, subject: Subject, x: Scalar, pixel: Pixel) -> Pixel:
    """At the mean of its samples."""
    plan, shows, share = tile.plan, _shows(subject, pixel), share_of(_shows(subject, pixel))

    def mean(values: Any) -> Scalar:
        total = sum(jnp.where(is_shown, value, 0.0) for is_shown, value in zip(shows, values, strict=True))
        return total * (1 / len(shows) / share)

    (across, down), depth = map(mean, zip(*plan.offsets, strict=True)), mean([hit.depth for hit in pixel.hits])
    normal = Vec3(*map(mean, zip(*(hit.normal for hit in pixel.hits), strict=True)))
    # Across an edge the mean stays short. It then gives the mean of the sides' light, and no gleam of its own.
    normal = unit(normal).unless(subject.is_a(plan, "box", "cylinder", "hfield"), normal)
    point = subject.sight.eye.ray(x + across, tile.y + down, plan.lens.is_orthographic).at(depth)
    return _with_patch(pixel, share, Patch(point, depth, normal, pixel.patch.texcoord))


def _light(tile: Tile, subject: Subject, has_shadows: Scalar, blocks: Chosen, pixels: Pixel) -> Pixel:
    """Without shadows, MuJoCo has all lights in one pass."""
    layer, rgba = row_of(tile.tables.layers, subject.eye), jnp.unstack(read(tile.tables.rgba, subject.shape))
    surface = lighting.Surface(subject.look, subject.sight.eye, Vec3(*rgba[:3]) * layer.brightness)

    def light(_: Scalar, pixel: Pixel) -> Pixel:
        total, *parts = lighting.passes(tile.plan, layer.lamps, surface, pixel.patch.point, pixel.patch.normal)
        for part, place in zip(parts, pixel.from_lights, strict=True):
            total += part.unless(has_shadows & (place.z <= 0), Vec3())
        total = Vec3(*(smaller(x, jnp.where(has_shadows, jnp.inf, 1.0)) for x in total))
        return pixel._replace(shade=choose(pixel.shade.x < 0, total, pixel.shade))

    return tile.update(blocks, light, pixels)


def _blended(tile: Tile, subject: Subject, alpha: Scalar, _: Scalar, pixel: Pixel) -> Pixel:
    shade, is_opaque = pixel.shade, alpha >= OPAQUE
    if tile.plan.mirror is not None:  # Of a box, only the top reflects.
        least_rise = jnp.where((subject.shape == tile.plan.mirror) & is_opaque, 0.5, jnp.inf)
        shade += Vec3().unless(pixel.patch.normal.z > least_rise, pixel.reflection)
    shade = Vec3(*(between(x, 0.0, 1.0) for x in shade)) - pixel.color * jnp.where(is_opaque, 0.0, 1.0)
    return pixel._replace(color=pixel.color + shade * (pixel.share * jnp.where(is_opaque, 1.0, alpha)))
