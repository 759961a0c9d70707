"""The kernels that draw a *tile*, which is a row of blocks of 4 by 4 pixels. A lane has one pixel of each block.

Like a rasteriser, they visit each shape only within its outline. The shapes first claim the samples that show them, and
then each is shaded where it has kept any.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.kernels.neighbours import in_common
from jaxenv.kernels.records import Chosen, blank, choose_among, read, write
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.render.canvas.words import word_of
from jaxenv.render.tracer import sky
from jaxenv.render.tracer.arithmetic import between, if_any_lane, row_of, whole
from jaxenv.render.tracer.plan import BLOCK, OPAQUE, Assets, Beam, Eye, Hit, Plan, Rectangle, Stage, Subject, Tables
from jaxenv.render.tracer.shading import shade
from jaxenv.render.tracer.surfaces import nearest_hits, root_for

T = TypeVar("T")
_MOST_BLOCKS = 32
_as_kernel = kernel(static_argnums=0, max_operations=1_000_000, safeguards=False)


def tile_counts(size: tuple[int, int]) -> tuple[int, int, int]:
    """The rows of tiles, the tiles in a row, and the blocks in a tile."""
    rows, blocks = (-(-side // BLOCK) for side in size)
    return rows, (tiles := -(-blocks // _MOST_BLOCKS)), -(-blocks // tiles)


class _Tile:
    def __init__(self, plan: Plan, assets: Assets, tables: Tables, corner: Any, lane: Any) -> None:
        """`corner` is the column and row of the tile's first pixel, and `lane` those of this lane's in a block."""
        self.plan, self.stage = plan, Stage(plan, *in_common((assets, tables)))
        self.size, (across, down) = tile_counts(plan.lens.size)[2], plan.pitch
        column, row = jnp.unstack(in_common(corner))
        self._left, self._width = plan.lens.left + column * across, BLOCK * across
        self._first_x, self.y = self._left + (lane[0] + 0.5) * across, (row + lane[1] + 0.5) * down - plan.lens.top

    def x(self, block: Any) -> Scalar:
        return self._first_x + block.astype(np.float32) * self._width

    def for_blocks(self, body: Callable[[Any, T], T], carry: T, outline: Rectangle | None = None) -> T:
        """All blocks, or those that an outline touches."""
        first, end = 0, self.size
        if outline is not None:
            edges = ((x - self._left) / self._width for x in (outline.left, outline.right))
            first, end = (whole(between(jnp.floor(x) + n, 0.0, self.size)) for n, x in enumerate(edges))
        last: T = jax.lax.fori_loop(first, end, body, carry)
        return last

    def touches(self, outline: Rectangle) -> Scalar:
        reach, right = self.plan.pitch[1] / 2, self._left + self.size * self._width
        in_row = (outline.top < self.y + reach) & (self.y - reach < outline.bottom)
        return in_row & (outline.left < right) & (self._left < outline.right)

    def subject(self, layer: Any, shape: Any) -> Subject:
        _, assets, tables = self.stage
        sight, color = row_of(tables.sights, layer * self.plan.num_shapes + shape), Vec3()
        if tables.rgba is not None:
            color = Vec3(*jnp.unstack(read(tables.rgba, shape))[:3]) * row_of(tables.layers, layer).brightness
        return Subject(layer, shape, row_of(assets.looks, shape), sight, color)

    def with_shape(self, subject: Subject, root: Any, block: Any, near: Scalar, hits: list[Hit]) -> list[Hit]:
        """The block's hits after this shape has claimed its own."""
        plan, sight, x = self.plan, subject.sight, self.x(block)
        is_orthographic, middle = plan.lens.is_orthographic, sight.eye.ray(x, self.y, plan.lens.is_orthographic)
        shifts = [sight.eye.axes.apply(Vec3(*offset)) for offset in plan.offsets]
        field = "start" if is_orthographic else "direction"
        rays = [middle._replace(**{field: getattr(middle, field) + shift}) for shift in shifts]
        spread = max(np.hypot(*offset).item() for offset in plan.offsets) * (1.0 if is_orthographic else sight.farthest)
        number = subject.shape.astype(np.float32)
        return nearest_hits(self.stage, number, subject.look, sight, root, Beam(rays, middle, spread, near), hits)

    def claim(self, layer: Any, shapes: Chosen, nears: Any, hits: list[Hit]) -> list[Hit]:
        def by_shape(n: Any, hits: list[Hit]) -> list[Hit]:
            subject = self.subject(layer, read(shapes.indices, n))
            root = root_for(self.stage, subject.look, subject.shape)

            def in_block(block: Any, hits: list[Hit]) -> list[Hit]:
                return write(hits, block, self.with_shape(subject, root, block, read(nears, block), read(hits, block)))

            return self.for_blocks(in_block, hits, subject.sight.outline)

        claimed: list[Hit] = jax.lax.fori_loop(0, shapes.size, by_shape, hits)
        return claimed


@_as_kernel
def look_at_tile(plan: Plan, *operands: Any) -> tuple[jax.Array, jax.Array]:
    """The depth and the number of the shape at this lane's pixel of each block."""
    tile = _Tile(plan, *operands)
    shapes = choose_among(plan.num_shapes, lambda i: tile.touches(tile.subject(0, i).sight.outline))
    hits = jax.tree.map(lambda x: jnp.full(tile.size, x, np.float32), Hit(plan.zfar, -1.0, Vec3()))
    (hits,) = tile.claim(0, shapes, plan.znear, [hits])
    return hits.depth, hits.number


class _Buffers(NamedTuple):
    """Each leaf has an entry for each block."""

    hits: list[Hit]
    nears: Any
    colors: Any
    reflections: Any  # The colours of the layer before.


@_as_kernel
def draw_tile(plan: Plan, *operands: Any) -> jax.Array:
    """The colour at this lane's pixel of each block, as a word."""
    tile, hit = _Tile(plan, *operands), Hit(0.0, 0.0, Vec3(), Vec3() if "given" in plan.mappings else None)
    buffers = blank(_Buffers([hit] * len(plan.offsets), 0.0, Vec3(), Vec3()), tile.size)
    last = plan.num_layers - 1
    colors = jax.lax.fori_loop(0, plan.num_layers, lambda n, x: _draw_layer(tile, last - n, x), buffers).colors

    def finish(block: Any, words: Any) -> Any:
        return write(words, block, word_of(between(x * 255, 0.0, 255.0) for x in read(colors, block)))

    words: jax.Array = tile.for_blocks(finish, jnp.zeros(tile.size, np.uint32))
    return words


def _draw_layer(tile: _Tile, layer: Any, buffers: _Buffers) -> _Buffers:
    def is_wanted(shape: Any) -> Scalar:
        return _is_in_layer(tile, subject := tile.subject(layer, shape)) & (_alpha(tile, subject) >= OPAQUE)

    shapes = choose_among(tile.plan.num_shapes, is_wanted)
    hits, nears, colors, reflections = tile.for_blocks(functools.partial(_clear, tile, layer), buffers)
    hits = tile.claim(layer, shapes, nears, hits)

    def paint(n: Any, colors: Any) -> Any:
        return _paint(tile, tile.subject(layer, read(shapes.indices, n)), hits, reflections, colors)

    colors = jax.lax.fori_loop(0, shapes.size, paint, colors)
    if tile.plan.sky_width is not None:
        colors = jax.lax.fori_loop(
            0, jnp.where(layer == 0, tile.size, 0), functools.partial(_add_sky, tile, hits), colors
        )
    return _Buffers(hits, nears, _blend_glasses(tile, layer, nears, hits, colors), reflections)


def _is_in_layer(tile: _Tile, subject: Subject) -> Scalar:
    is_seen = tile.touches(subject.sight.outline)
    return (
        is_seen if tile.plan.mirror is None else is_seen & ((subject.layer == 0) | (subject.shape != tile.plan.mirror))
    )


def _alpha(tile: _Tile, subject: Subject) -> Scalar:
    return read(tile.stage.tables.rgba, subject.shape)[3]


def _clear(tile: _Tile, layer: Any, block: Any, buffers: _Buffers) -> _Buffers:
    x, (normal, level) = tile.x(block), row_of(tile.stage.tables.layers, layer).clip
    ray, depth = Eye(Vec3(), Axes()).ray(x, tile.y, tile.plan.lens.is_orthographic), sky.depth_of(tile.stage, x, tile.y)
    rise = normal.dot(ray.direction)
    near = jnp.where(rise > 0, (level - normal.dot(ray.start)) / rise, jnp.inf)
    hits = [x._replace(depth=write(x.depth, block, depth), number=write(x.number, block, -1)) for x in buffers.hits]
    reflections = write(buffers.reflections, block, read(buffers.colors, block))
    return _Buffers(hits, write(buffers.nears, block, near), write(buffers.colors, block, Vec3()), reflections)


def _share(flags: list[Scalar]) -> Scalar:
    return sum(jnp.where(flag, 1 / len(flags), 0.0) for flag in flags)


def _paint(tile: _Tile, subject: Subject, hits: list[Hit], reflections: Any, colors: Any) -> Any:
    """Adds an opaque shape's share of each pixel."""

    def in_block(block: Any, colors: Any) -> Any:
        shows = [read(hit.number, block) == subject.shape.astype(np.float32) for hit in hits]
        share = _share(shows)

        def add(colors: Any) -> Any:
            color, patch = shade(tile.stage, subject, tile.x(block), tile.y, read(hits, block), shows, is_opaque=True)
            if tile.plan.mirror is not None:  # Of a box, only the top reflects.
                color += read(reflections, block) * jnp.where(
                    (subject.shape == tile.plan.mirror) & (patch.normal.z > 0), patch.normal.z, 0.0
                )
            color = Vec3(*(between(x, 0.0, 1.0) for x in color))
            return write(colors, block, read(colors, block) + color * share)

        return if_any_lane(share > 0, add, colors)

    return tile.for_blocks(in_block, colors, subject.sight.outline)


def _add_sky(tile: _Tile, hits: list[Hit], block: Any, colors: Any) -> Any:
    x, width, share = tile.x(block), tile.plan.sky_width or 1, _share([read(hit.number, block) < 0 for hit in hits])
    color = if_any_lane(
        share > 0, lambda so_far: so_far + sky.color_of(tile.stage, width, x, tile.y) * share, read(colors, block)
    )
    return write(colors, block, sky.hazed(tile.stage, x, tile.y, [read(hit.depth, block) for hit in hits], color))


def _blend_glasses(tile: _Tile, layer: Any, nears: Any, hits: list[Hit], colors: Any) -> Any:
    """MuJoCo draws the transparent shapes twice: from the nearest to the farthest, and back."""
    glasses = tile.stage.tables.glasses
    if glasses is None:
        return colors
    count = read(glasses, 0)

    def blend(n: Any, colors: Any) -> Any:
        subject = tile.subject(layer, read(glasses, 1 + jnp.minimum(n, 2 * count - 1 - n)))
        root = root_for(tile.stage, subject.look, subject.shape)

        def in_block(block: Any, colors: Any) -> Any:
            behind = [hit._replace(number=jnp.float32(-1)) for hit in read(hits, block)]
            own = tile.with_shape(subject, root, block, read(nears, block), behind)
            shows = [hit.number >= 0 for hit in own]

            def over(old: Vec3) -> Vec3:
                color, _ = shade(tile.stage, subject, tile.x(block), tile.y, own, shows, is_opaque=False)
                return old + (Vec3(*(between(x, 0.0, 1.0) for x in color)) - old) * (
                    _share(shows) * _alpha(tile, subject)
                )

            return write(colors, block, if_any_lane(_share(shows) > 0, over, read(colors, block)))

        return if_any_lane(
            _is_in_layer(tile, subject), lambda x: tile.for_blocks(in_block, x, subject.sight.outline), colors
        )

    return jax.lax.fori_loop(0, 2 * count, blend, colors)
