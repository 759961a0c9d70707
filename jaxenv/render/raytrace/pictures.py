"""A frame's pictures: the kernels are called for each pixel of each block, and their results are put in order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel
from jaxenv.render.canvas.words import without_gaps
from jaxenv.render.raytrace.assets import prepared
from jaxenv.render.raytrace.frames import tables_of
from jaxenv.render.raytrace.passes import draw_tile, look_at_tile
from jaxenv.render.raytrace.plan import BLOCK
from jaxenv.render.raytrace.scene import Frame, Lens, Scene, Shape, View
from jaxenv.render.raytrace.sky import draw_sky
from jaxenv.render.raytrace.tile import tile_counts


def draw(scene: Scene, frame: Frame, lens: Lens, view: View) -> jax.Array:
    """The picture, as uint8 of shape [height, width, 3]."""
    words, (height, width) = _by_tiles(scene, frame, lens, view, in_color=True), lens.size
    rows = jax.vmap(_as_bytes)(words.reshape(-1, *words.shape[-2:]))
    return _in_rows(rows.reshape(*words.shape[:3], -1), 3)[:height, :width]


def look(scene: Scene, frame: Frame, lens: Lens, view: View) -> tuple[jax.Array, jax.Array]:
    """At the middle of each pixel, the depth along the camera's axis and the number of the shape.

    They are `zfar` and -1 where there is none. Transparent shapes count like the others.
    """
    found, (height, width) = _by_tiles(scene, frame, lens, view, in_color=False), lens.size
    depth, number = (_in_rows(x.swapaxes(-1, -2), 1)[:height, :width, 0] for x in found)
    return depth, number.astype(np.int32)


def _by_tiles(scene: Scene, frame: Frame, lens: Lens, view: View, in_color: bool) -> Any:
    """The results have axes for the rows of tiles, their tiles, the row and column in a block, and the blocks."""
    if not scene.shapes:  # No table may be empty.
        scene = scene._replace(shapes=(Shape("sphere", (1.0, 0.0, 0.0), (0.0,) * 4),))
        frame = frame._replace(pos=np.zeros((1, 3)), mat=np.eye(3)[None], size=None, rgba=None)
    plan, assets = prepared(scene, lens, in_color)
    frame = frame._replace(pos=frame.pos - view.pos[None], light_pos=frame.light_pos - view.pos[None])
    frame, mat = jax.tree.map(lambda x: jnp.asarray(jax.lax.stop_gradient(x), np.float32), (frame, view.mat))
    with jax.enable_x64(False):
        tables = tables_of(scene, plan, assets, frame, mat, in_color)
        if not in_color:
            return _in_tiles(lens, partial(look_at_tile, plan, assets, tables))
        skies = None if assets.sky is None else _in_tiles(lens, partial(draw_sky, plan, assets.sky, mat))
        return _in_tiles(lens, partial(draw_tile, plan, assets._replace(sky=None), tables), skies)


def _in_tiles(lens: Lens, for_lane: Callable[..., Any], *arrays: Any) -> Any:
    """`for_lane` takes a tile's corner, a lane's place in a block, and its part of arrays that are like the results."""
    rows, tiles, blocks = tile_counts(lens.size)
    corners = np.indices((rows, tiles), np.float32)[::-1].reshape(2, -1).T * np.float32([[blocks * BLOCK, BLOCK]])
    lanes, axes = np.indices((BLOCK, BLOCK), np.float32)[::-1].reshape(2, -1).T, [0] * len(arrays)
    arrays = jax.tree.map(lambda x: x.reshape(len(corners), len(lanes), blocks), arrays)
    found = jax.vmap(jax.vmap(for_lane, (None, 0, *axes)), (0, None, *axes))(corners, lanes, *arrays)
    return jax.tree.map(lambda x: x.reshape(rows, tiles, BLOCK, BLOCK, blocks), found)


def _in_rows(tiles: jax.Array, num_channels: int) -> jax.Array:
    return tiles.swapaxes(1, 2).reshape(len(tiles) * BLOCK, -1, num_channels)


@kernel(static_argnums=(), safeguards=False)
def _as_bytes(words: jax.Array) -> jax.Array:
    """One row of a tile, from a list of blocks for each column in a block. XLA would move single bytes."""
    return jax.lax.bitcast_convert_type(jnp.stack(without_gaps(jnp.unstack(words), 3), axis=1), np.uint8)
