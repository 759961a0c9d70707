"""The kernels that draw a tile, in the order of MuJoCo's passes: the reflection, opaque shapes, the sky, and glass.

Shapes first claim the samples that show them, and then each paints those that it has kept.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels.records import Chosen, choose_among, read, write
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.render.canvas.words import channels_of, word_of
from jaxenv.render.tracer import sky
from jaxenv.render.tracer.arithmetic import between, row_of
from jaxenv.render.tracer.plan import OPAQUE, Assets, Hit, Patch, Pixel, Plan, Tables
from jaxenv.render.tracer.shading import OWN_EYE, paint, share_of
from jaxenv.render.tracer.surfaces import claim
from jaxenv.render.tracer.tile import Tile, each

_as_kernel = kernel(static_argnums=0, max_operations=1_000_000, safeguards=False)


@_as_kernel
def look_at_tile(plan: Plan, assets: Assets, tables: Tables, corner: Any, lane: Any) -> tuple[jax.Array, jax.Array]:
    """The depth and the number of the shape at this lane's pixel of each block."""
    tile, empty = Tile(plan, assets, tables, corner, lane), Pixel([Hit(plan.zfar, -1.0, Vec3())], plan.znear)
    shapes = choose_among(plan.num_shapes, lambda i: tile.touches(tile.subject(0, i).sight.outline))
    pixels = tile.update(tile.all_blocks(), lambda *_: empty, tile.records(empty))
    (hits,) = each(shapes, lambda i, pixels: claim(tile, tile.subject(0, i), pixels), pixels).hits
    return hits.depth, hits.number


@_as_kernel
def draw_tile(plan: Plan, assets: Assets, tables: Tables, corner: Any, lane: Any, skies: Any) -> jax.Array:
    """The colour at this lane's pixel of each block, as a word. `skies` has the same for the sky alone."""
    tile, last = Tile(plan, assets, tables, corner, lane), plan.num_layers - 1
    pixels = tile.update(tile.all_blocks(), lambda _, x: x._replace(color=Vec3()), tile.records(_form_of_pixels(plan)))
    colors = jax.lax.fori_loop(0, last + 1, lambda n, x: _draw_layer(tile, last - n, skies, x), pixels).color

    def finish(block: Any, words: Any) -> Any:
        return write(words, block, word_of(between(x * 255, 0.0, 255.0) for x in read(colors, block)))

    words: jax.Array = tile.fold(tile.all_blocks(), finish, tile.records(np.uint32(0)))
    return words


def _form_of_pixels(plan: Plan) -> Pixel:
    samples, texcoord = len(plan.offsets), Vec3() if "given" in plan.mappings else None
    hits, patch = [Hit(0.0, 0.0, Vec3(), texcoord)] * samples, Patch(Vec3(), Vec3(), texcoord)
    return Pixel(
        hits, 0.0, [0.0] * samples, Vec3(), Vec3(), 0.0, patch, [Vec3()] * len(plan.shadow_lights), Vec3(), (0.0,) * 4
    )


def _draw_layer(tile: Tile, layer: Any, skies: Any, pixels: Pixel) -> Pixel:
    """Its first round has the opaque shapes. Each other has one transparent shape, and MuJoCo draws those twice."""
    plan, glasses = tile.plan, tile.tables.glasses

    def is_wanted(shape: Any, is_opaque: bool) -> Scalar:
        return _is_in_layer(tile, layer, shape) & ((read(tile.tables.rgba, shape)[3] >= OPAQUE) == is_opaque)

    def add_glass(n: Any, shapes: Chosen) -> Chosen:
        shape = read(glasses, 1 + jnp.minimum(n, 2 * glasses[0] - 1 - n))  # From the nearest to the farthest, and back.
        return shapes.appended(shape, is_wanted(shape, is_opaque=False))

    def add_opaque(shape: Any, shapes: Chosen) -> Chosen:
        return shapes.appended(shape, is_wanted(shape, is_opaque=True))

    shapes = opaque = jax.lax.fori_loop(
        0, plan.num_shapes, add_opaque, Chosen(jnp.zeros(plan.num_shapes + 2 * len(glasses), np.int32))
    )
    num_opaque = opaque.size
    shapes = jax.lax.fori_loop(0, 2 * glasses[0], add_glass, shapes)

    def draw_round(n: Any, pixels: Pixel) -> Pixel:
        first, end = jnp.where(n == 0, 0, num_opaque + n - 1), num_opaque + n
        if len(glasses) > 1:
            pixels = tile.update(tile.all_blocks(n > 0), lambda _, x: _without_glass(x), pixels)
        for step in (claim, paint):
            pixels = jax.lax.fori_loop(
                first, end, lambda i, x: step(tile, tile.subject(layer, read(shapes.indices, i)), x), pixels
            )  # noqa: B023
        if skies is not None:
            pixels = _with_sky(tile, skies, (layer == 0) & (n == 0), pixels)
        is_before_glass = (n == 0) & (shapes.size > num_opaque)
        return tile.update(
            tile.all_blocks(is_before_glass), lambda _, x: x._replace(behind=[y.depth for y in x.hits]), pixels
        )

    pixels = tile.update(
        tile.all_blocks((layer == 0) | (shapes.size > 0)), functools.partial(_cleared, tile, layer), pixels
    )
    drawn: Pixel = jax.lax.fori_loop(0, 1 + shapes.size - num_opaque, draw_round, pixels)
    return drawn


def _is_in_layer(tile: Tile, layer: Any, shape: Any) -> Scalar:
    is_seen, mirror = tile.touches(tile.subject(layer, shape).sight.outline), tile.plan.mirror
    if mirror is None:
        return is_seen
    return is_seen & ((layer == 0) | ((shape != mirror) & tile.touches(tile.subject(0, mirror).sight.outline)))


def _cleared(tile: Tile, layer: Any, x: Scalar, pixel: Pixel) -> Pixel:
    (normal, level), ray = (
        row_of(tile.tables.layers, layer).clip,
        OWN_EYE.ray(x, tile.y, tile.plan.lens.is_orthographic),
    )
    rise, depth = normal.dot(ray.direction), sky.depth_of(tile, x)
    near = jnp.where(rise > 0, (level - normal.dot(ray.start)) / rise, jnp.inf)
    hits = [hit._replace(depth=depth, number=-1.0) for hit in pixel.hits]
    return pixel._replace(hits=hits, near=near, color=Vec3(), reflection=pixel.color)


def _without_glass(pixel: Pixel) -> Pixel:
    return pixel._replace(
        hits=[x._replace(depth=y, number=-1.0) for x, y in zip(pixel.hits, pixel.behind, strict=True)]
    )


def _with_sky(tile: Tile, skies: Any, is_wanted: Scalar, pixels: Pixel) -> Pixel:
    def add(block: Any, colors: Any) -> Any:
        share = share_of([read(hit.number, block) < 0 for hit in pixels.hits]) / 255
        return write(colors, block, read(colors, block) + Vec3(*channels_of(read(skies, block), 3)) * share)

    pixels = pixels._replace(color=tile.fold(tile.all_blocks(is_wanted), add, pixels.color))
    return sky.with_haze(tile, tile.all_blocks(is_wanted), pixels)
