"""The kernels that draw a tile, in the order of MuJoCo's passes: the reflection, opaque shapes, the sky, and glass.

Shapes first claim the samples that show them, and then each paints those that it has kept.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels.records import Chosen, blank, choose_among, read, write
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.render.canvas.words import channels_of, word_of
from jaxenv.render.raytrace import sky
from jaxenv.render.raytrace.arithmetic import between, row_of
from jaxenv.render.raytrace.plan import (
    OPAQUE,
    Assets,
    Cell,
    Eye,
    Hit,
    Layer,
    Patch,
    Pixel,
    Plan,
    Rectangle,
    Subject,
    Tables,
)
from jaxenv.render.raytrace.shading import paint, share_of
from jaxenv.render.raytrace.surfaces import claim
from jaxenv.render.raytrace.tile import Span, Tile, each

_as_kernel = kernel(static_argnums=0, max_operations=1_000_000, safeguards=False)


@_as_kernel
def look_at_tile(plan: Plan, assets: Assets, tables: Tables, corner: Any, lane: Any) -> tuple[jax.Array, jax.Array]:
    """The depth and the number of the shape at this lane's pixel of each block."""
    tile, empty = Tile(plan, assets, tables, corner, lane), Pixel([Hit(plan.zfar, -1.0)], plan.znear)
    shapes = choose_among(plan.num_shapes, lambda i: tile.touches(tile.subject(0, i).sight.outline))
    pixels = tile.update(tile.all_blocks(), lambda *_: empty, tile.records(empty))
    (hits,) = each(shapes, lambda i, pixels: claim(tile, tile.subject(0, i), pixels), pixels).hits
    return hits.depth, hits.number


@_as_kernel
def draw_tile(plan: Plan, assets: Assets, tables: Tables, corner: Any, lane: Any, skies: Any) -> jax.Array:
    """The colour at this lane's pixel of each block, as a word. `skies` has the same for the sky alone."""
    tile = Tile(plan, assets, tables, corner, lane)
    pixels = tile.update(tile.all_blocks(), lambda _, x: x._replace(color=Vec3()), tile.records(_form_of_pixels(plan)))

    def draw_layer(n: Any, so_far: tuple[Span, Pixel]) -> tuple[Span, Pixel]:
        return _draw_layer(tile, plan.num_layers - 1 - n, skies, so_far[1])

    def finish(block: Any, words: Any) -> Any:
        return write(words, block, word_of(between(x * 255, 0.0, 255.0) for x in read(pixels.color, block)))

    blocks, pixels = jax.lax.fori_loop(0, plan.num_layers, draw_layer, (Span(0, 0), pixels))
    words: jax.Array = tile.fold(blocks, finish, jnp.zeros(tile.size, np.uint32) if skies is None else skies)
    return words


def _form_of_pixels(plan: Plan) -> Pixel:
    samples, texcoord = len(plan.offsets), Vec3() if "given" in plan.mappings else None
    return Pixel(
        hits=[Hit(0.0, 0.0, Vec3(), 0 if "mesh" in plan.kinds else None)] * samples,
        near=0.0,
        behind=[0.0] * samples,
        color=Vec3(),
        reflection=Vec3(),
        share=0.0,
        patch=Patch(Vec3(), 0.0, Vec3(), texcoord),
        from_lights=[Vec3()] * len(plan.shadow_lights),
        shade=Vec3(),
        cell=Cell(0, 0.0, 0.0),
    )


def _draw_layer(tile: Tile, layer: Any, skies: Any, pixels: Pixel) -> tuple[Span, Pixel]:
    """With the blocks that it has touched. One round has the opaque shapes, and each other a transparent one."""
    shapes, num_opaque = _in_order(tile, layer)
    around = each(shapes, lambda i, so_far: so_far.around(tile.subject(layer, i).sight.outline), Rectangle.nowhere())
    blocks = tile.blocks_in(around) if tile.plan.haze is None else tile.all_blocks()

    def for_shapes(step: Callable[[Tile, Subject, Pixel], Pixel], n: Any, pixels: Pixel) -> Any:
        def for_shape(i: Any, pixels: Pixel) -> Pixel:
            return step(tile, tile.subject(layer, read(shapes.indices, i)), pixels)

        return jax.lax.fori_loop(jnp.where(n == 0, 0, num_opaque + n - 1), num_opaque + n, for_shape, pixels)

    def draw_round(n: Any, pixels: Pixel) -> Pixel:
        pixels = tile.update(blocks.only_if(n == 1), _before_glass, pixels)
        pixels = tile.update(blocks.only_if(n > 0), _without_glass, pixels)
        pixels = for_shapes(paint, n, for_shapes(claim, n, pixels))
        return pixels if skies is None else _with_sky(tile, skies, blocks.only_if((layer == 0) & (n == 0)), pixels)

    pixels = tile.update(blocks, functools.partial(_cleared, tile, row_of(tile.tables.layers, layer)), pixels)
    return blocks, jax.lax.fori_loop(0, 1 + shapes.size - num_opaque, draw_round, pixels)


def _in_order(tile: Tile, layer: Any) -> tuple[Chosen, Any]:
    """The shapes that touch the tile, and how many of them are opaque. Those come first.

    MuJoCo draws the others twice: from the nearest to the farthest, and back.
    """
    glasses, mirror = tile.tables.glasses, tile.plan.mirror
    in_mirror = False if mirror is None else tile.touches(tile.subject(0, mirror).sight.outline)

    def add(shape: Any, shapes: Chosen, is_wanted: Scalar = True) -> Chosen:
        is_wanted &= (layer == 0) | (in_mirror & (shape != (mirror or 0)))
        return shapes.appended(shape, tile.touches(tile.subject(layer, shape).sight.outline) & is_wanted)

    def add_opaque(shape: Any, shapes: Chosen) -> Chosen:
        return add(shape, shapes, read(tile.tables.rgba, shape)[3] >= OPAQUE)

    def add_glass(n: Any, shapes: Chosen) -> Chosen:
        return add(read(glasses, 1 + jnp.minimum(n, 2 * glasses[0] - 1 - n)), shapes)

    room = blank(0, tile.plan.num_shapes + 2 * len(glasses))
    opaque = jax.lax.fori_loop(0, tile.plan.num_shapes, add_opaque, Chosen(room))
    return jax.lax.fori_loop(0, 2 * glasses[0], add_glass, opaque), opaque.size


def _cleared(tile: Tile, layer: Layer, x: Scalar, pixel: Pixel) -> Pixel:
    (normal, level), ray = layer.clip, Eye(Vec3(), Axes()).ray(x, tile.y, tile.plan.lens.is_orthographic)
    rise, depth = normal.dot(ray.direction), sky.depth_of(tile, layer, x)
    near = jnp.where(rise > 0, (level - normal.dot(ray.start)) / rise, jnp.inf)
    hits = [hit._replace(depth=depth, number=-1.0) for hit in pixel.hits]
    return pixel._replace(hits=hits, near=near, color=Vec3(), reflection=pixel.color)


def _before_glass(_: Scalar, pixel: Pixel) -> Pixel:
    return pixel._replace(behind=[hit.depth for hit in pixel.hits])


def _without_glass(_: Scalar, pixel: Pixel) -> Pixel:
    hits = [hit._replace(depth=depth, number=-1.0) for hit, depth in zip(pixel.hits, pixel.behind, strict=True)]
    return pixel._replace(hits=hits)


def _with_sky(tile: Tile, skies: Any, blocks: Span, pixels: Pixel) -> Pixel:
    def add(block: Any, colors: Any) -> Any:
        share = share_of([read(hit.number, block) < 0 for hit in pixels.hits]) / 255
        return write(colors, block, read(colors, block) + Vec3(*channels_of(read(skies, block), 3)) * share)

    return sky.with_haze(tile, blocks, pixels._replace(color=tile.fold(blocks, add, pixels.color)))
