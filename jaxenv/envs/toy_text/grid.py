"""Moving on a grid of cells, and drawing one. Cells are numbered row by row from the top left."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import ops
from jaxenv.render import Canvas, palette


def move(cell: jax.Array, offset: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The cell that a (row, column) offset leads to. The grid's edges stop it."""
    row, column = divmod(cell, shape[1])
    return jnp.clip(row + offset[0], 0, shape[0] - 1) * shape[1] + jnp.clip(column + offset[1], 0, shape[1] - 1)


def slip(key: jax.Array, success_rate: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """Draw a quarter turn of -1, 0 or 1, with `success_rate` for none. Returns it and its probability."""
    side_rate = (1 - success_rate) / 2
    draw = ops.uniform(key)
    turn = jnp.where(draw < success_rate, 0, jnp.where(draw < success_rate + side_rate, -1, 1))
    return turn.astype(jnp.int32), jnp.where(turn == 0, success_rate, side_rate).astype(float)


class GridCanvas(Canvas):
    """A canvas with one unit a cell, whose y runs down the rows."""

    def __init__(self, size: tuple[int, int] | None, shape: tuple[int, ...], ground: str) -> None:
        self.rows, self.columns = shape
        margin, cell_pixels = 0.1, min(80, 640 / max(shape))
        height, width = (round((cells + 2 * margin) * cell_pixels) for cells in shape)
        super().__init__(size or (height, width), x=(-margin, self.columns + margin), y=(self.rows + margin, -margin))
        self._row = jnp.clip(self.y.astype(jnp.int32), 0, self.rows - 1)
        self._column = jnp.clip(self.x.astype(jnp.int32), 0, self.columns - 1)
        self.own_center = (self._column + 0.5, self._row + 0.5)  # A shape placed here repeats in every cell.
        self.tiles(np.ones(shape, bool), ground)

    def center(self, cell: Any) -> tuple[Any, Any]:
        return cell % self.columns + 0.5, cell // self.columns + 0.5

    def inside(self, cells: np.ndarray) -> jax.Array:
        """For each pixel, whether its cell is marked in a [rows, columns] array."""
        return jnp.asarray(cells)[self._row[:, 0]][:, self._column[0]]

    def tiles(self, cells: np.ndarray, color: str) -> None:
        self.rectangle(self.own_center, (0.94, 0.94), color, self.inside(cells), rounding=0.1)

    def walker(self, cell: jax.Array) -> None:
        x, y = self.center(cell)
        self.circle((x, y), 0.31, palette.PAPER)
        self.circle((x, y), 0.27, palette.ORANGE)
        for side in (-1, 1):
            self.circle((x + 0.09 * side, y - 0.04), 0.04, palette.INK)
