"""The walker's ground: grass that wanders up and down and, on the hard course, stumps, stairs and pits."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import kernel, ops
from jaxenv.envs.box2d.walker_model import GROUND_LEVEL, PAD_POINTS, PIXEL, SPACING
from jaxenv.physics.box2d.course import NO_BOX, Course

NUM_POINTS = 200
GRASS, STUMP, STAIRS, PIT = range(4)
_STAIR_WIDTH, _PIT_DEPTH = 4, 4  # In edges, as are all lengths here.
_SHORTEST_GRASS, _LONGEST_GRASS = 5, 9
_POINTS_OF_BOXES = NUM_POINTS + 4  # The lidar sees the boxes of an obstacle that runs past the end.
_MOST_BOXES = 48  # A stretch of 10 points holds at most two on average.


class Draws(NamedTuple):
    """For one point, each from 0 to 1. Most go unused."""

    bump: jax.Array
    grass_length: jax.Array
    kind: jax.Array
    size: jax.Array
    direction: jax.Array


class _Section(NamedTuple):
    kind: jax.Array
    size: jax.Array  # A stump's side, the number of stairs, or the distance between a pit's walls.
    rise: jax.Array  # Of a stair: 1 or -1.
    length: jax.Array
    base: jax.Array  # The height at which it begins.


class _Builder(NamedTuple):
    section: _Section
    done: jax.Array  # How many of the section's points there are so far.
    height: jax.Array
    slope: jax.Array
    boxes: jax.Array
    num_boxes: jax.Array


@kernel
def draw_course(key: jax.Array, hardcore: bool) -> Course:
    def draws_at(i: jax.Array) -> Draws:
        return Draws(*ops.uniform(jax.random.fold_in(key, i), (len(Draws._fields),)))

    return build_course(draws_at, hardcore)


def build_course(draws_at: Callable[[jax.Array], Draws], hardcore: bool) -> Course:
    def add_point(builder: _Builder, i: jax.Array) -> tuple[_Builder, jax.Array]:
        draws = draws_at(i)
        builder = _with_height(builder, jnp.where(i > PAD_POINTS, (2 * draws.bump - 1) * PIXEL, 0))
        builder = _with_box(builder, i) if hardcore else builder
        following = _following(builder, draws, hardcore & (i + 1 < NUM_POINTS))
        is_last = builder.done + 1 == builder.section.length
        section = jax.tree.map(functools.partial(jnp.where, is_last), following, builder.section)
        return builder._replace(section=section, done=jnp.where(is_last, 0, builder.done + 1)), builder.height

    zero, level = jnp.zeros(()), jnp.full((), GROUND_LEVEL, float)
    pad = _Section(zero + GRASS, zero, zero, zero + PAD_POINTS, level)
    boxes = jnp.asarray(np.tile(NO_BOX, (_MOST_BOXES * hardcore, 1)), float)
    points = jnp.arange(_POINTS_OF_BOXES if hardcore else NUM_POINTS, dtype=jnp.int32)
    end, heights = jax.lax.scan(add_point, _Builder(pad, zero, level, zero, boxes, jnp.int32(0)), points)
    return Course(heights[:NUM_POINTS], end.boxes)


def _with_height(builder: _Builder, bump: jax.Array) -> _Builder:
    """A section's first point is as high as the one before it."""
    section, done = builder.section, builder.done
    wanders = (section.kind == GRASS) & (done > 0)
    slope = 0.8 * builder.slope + 0.01 * jnp.sign(GROUND_LEVEL - builder.height) + bump
    in_pit = jnp.where(done < section.length - 1, -_PIT_DEPTH, 0.0)
    on_stairs = (done - section.rise) / _STAIR_WIDTH * section.rise
    offset = jnp.where(section.kind == PIT, in_pit, jnp.where(section.kind == STAIRS, on_stairs, 0))
    height = jnp.where(wanders, builder.height + slope, section.base + jnp.where(done > 0, offset, 0) * SPACING)
    return builder._replace(height=height, slope=jnp.where(wanders, slope, builder.slope))


def _with_box(builder: _Builder, i: jax.Array) -> _Builder:
    """With the one that begins at this point, if any does."""
    (kind, size, rise, _, base), done = builder.section, builder.done
    stair = jnp.floor(done / _STAIR_WIDTH)
    by_kind = [kind == STUMP, kind == STAIRS, kind == PIT]
    begins = jnp.select(by_kind, [done == 0, done == stair * _STAIR_WIDTH, (done == 0) | (done == size)], False)
    width = jnp.select(by_kind, [size, _STAIR_WIDTH, 1])
    bottom, top = jnp.select(by_kind, [0, stair * rise - 1, -_PIT_DEPTH]), jnp.select(by_kind, [size, stair * rise, 0])
    box = jnp.stack([i * SPACING, (i + width) * SPACING, base + bottom * SPACING, base + top * SPACING])
    boxes = builder.boxes.at[builder.num_boxes].set(jnp.where(begins, box, np.array(NO_BOX)))
    return builder._replace(boxes=boxes, num_boxes=builder.num_boxes + begins)


def _following(builder: _Builder, draws: Draws, has_obstacles: jax.Array) -> _Section:
    """Grass and obstacles take turns."""
    kind = jnp.where(has_obstacles & (builder.section.kind == GRASS), _among(draws.kind, STUMP, PIT), GRASS)
    size = jnp.where(kind == STUMP, _among(draws.size, 1, 2), _among(draws.size, 3, 4))
    grass = _among(draws.grass_length, _SHORTEST_GRASS, _LONGEST_GRASS)
    length = jnp.select([kind == STUMP, kind == STAIRS, kind == PIT], [size, size * _STAIR_WIDTH, size + 2], grass)
    return _Section(kind, size, jnp.where(draws.direction > 0.5, 1.0, -1.0).astype(float), length, builder.height)


def _among(draw: jax.Array, lowest: int, highest: int) -> jax.Array:
    return lowest + jnp.floor(draw * (highest - lowest + 1))
