"""A *tile* is a row of blocks of 4 by 4 pixels. A lane has one pixel of each block, and keeps a record for each.

As in a rasteriser, a shape is visited only within its outline. The work is cut into short loops over the blocks, whose
turns a processor overlaps.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import any_lane
from jaxenv.kernels.promises import in_common, unfilled
from jaxenv.kernels.records import Chosen, blank, read, write
from jaxenv.physics.math.scalars import Scalar
from jaxenv.render.raytrace.arithmetic import between, row_of, whole
from jaxenv.render.raytrace.plan import BLOCK, Assets, Plan, Rectangle, Subject, Tables

T = TypeVar("T")
_MOST_BLOCKS = 32


class Span(NamedTuple):
    """Blocks that follow each other."""

    first: Any
    end: Any

    def only_if(self, flag: Scalar) -> "Span":
        return Span(self.first, jnp.where(flag, self.end, 0))


Blocks = Chosen | Span


def tile_counts(size: tuple[int, int]) -> tuple[int, int, int]:
    """The rows of tiles, the tiles in a row, and the blocks in a tile."""
    rows, blocks = (-(-side // BLOCK) for side in size)
    return rows, (tiles := -(-blocks // _MOST_BLOCKS)), -(-blocks // tiles)


class Tile:
    def __init__(self, plan: Plan, assets: Assets, tables: Tables, corner: Any, lane: Any) -> None:
        """`corner` is the column and row of the tile's first pixel, and `lane` those of this lane's in a block."""
        self.plan, (self.assets, self.tables) = plan, in_common((assets, tables))
        self.size, (across, down) = tile_counts(plan.lens.size)[2], plan.pitch
        column, row = jnp.unstack(in_common(corner))
        self._left, self._width = plan.lens.left + column * across, BLOCK * across
        self._first_x, self.y = self._left + (lane[0] + 0.5) * across, (row + lane[1] + 0.5) * down - plan.lens.top

    def records(self, like: Any) -> Any:
        """One for each block, which must be written before it is read."""
        return unfilled(blank(like, self.size))

    def subject(self, eye: Any, shape: Any) -> Subject:
        sight = row_of(self.tables.sights, eye * self.plan.num_shapes + shape)
        return Subject(eye, shape, row_of(self.assets.looks, shape), sight)

    def touches(self, outline: Rectangle) -> Scalar:
        reach, right = self.plan.pitch[1] / 2, self._left + self.size * self._width
        in_row = any_lane((outline.top < self.y + reach) & (self.y - reach < outline.bottom))
        return in_row & (outline.left < right) & (self._left < outline.right)

    def blocks_in(self, outline: Rectangle) -> Span:
        left, right = (jnp.floor((x - self._left) / self._width) for x in (outline.left, outline.right))
        return Span(whole(between(left, 0.0, self.size)), whole(between(right + 1, 0.0, self.size)))

    def all_blocks(self) -> Span:
        return Span(0, self.size)

    def fold(self, blocks: Blocks, body: Callable[[Any, T], T], carry: T) -> T:
        if isinstance(blocks, Chosen):
            return each(blocks, body, carry)
        last: T = jax.lax.fori_loop(*blocks, body, carry)
        return last

    def update(self, blocks: Blocks, change: Callable[[Scalar, T], T], records: T) -> T:
        """`change` takes the pixel's x and its record. Only the fields that it replaces are written."""

        def in_block(block: Any, records: T) -> T:
            def stored(column: Any, before: Scalar, after: Scalar) -> Any:
                return column if after is before else write(column, block, after)

            old = read(records, block)
            return jax.tree.map(stored, records, old, change(self.x(block), old))  # type: ignore[no-any-return]

        return self.fold(blocks, in_block, records)

    def choose(self, blocks: Blocks, is_wanted: Callable[[Scalar, T], Scalar], records: T) -> Chosen:
        """Those of the blocks that any lane wants."""

        def add(block: Any, chosen: Chosen) -> Chosen:
            return chosen.appended(block, is_wanted(self.x(block), read(records, block)))

        return self.fold(blocks, add, Chosen(self.records(0)))

    def x(self, block: Any) -> Scalar:
        return self._first_x + block.astype(np.float32) * self._width


def each(chosen: Chosen, body: Callable[[Any, T], T], carry: T) -> T:
    last: T = jax.lax.fori_loop(0, chosen.size, lambda n, x: body(read(chosen.indices, n), x), carry)
    return last


def by_name(names: Sequence[str], index: Scalar, change: Callable[[str, T], T], value: T) -> T:
    """The change for the name at this index, which is a float from a table."""
    changed: T = jax.lax.switch(whole(index), [functools.partial(change, name) for name in names], value)
    return changed


def only_if(flag: Scalar, change: Callable[[T], T], value: T) -> T:
    """For a flag that all lanes share."""
    changed: T = jax.lax.cond(flag, change, lambda same: same, value)
    return changed
