"""Finding the segments nearest to a point, exactly, in a time that does not depend on the map's size.

A grid covers the map. Each cell lists every segment that could be among the nearest for some point in it.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import ops
from jaxenv.core.arguments import check_positive, checked_count
from jaxenv.core.struct import Struct, field, is_traced
from jaxenv.core.trees import select
from jaxenv.envs.driving.polylines import REACH, in_float32, plane_polylines
from jaxenv.kernels import any_lane
from jaxenv.kernels.records import ZERO, read

_CELLS_IN_A_RADIUS = 12
_CELLS_ACROSS = 256  # A grid that would have more cells than this for each one along the polylines gets larger cells.
_FEWEST_CELLS, _MOST_CELLS = 250_000, 16_000_000
_MOST_ENTRIES = 250_000_000  # In all the cells' lists.
_MOST_RADII = 2.0**15  # From the origin. Further out, float32 could put a point in a cell that does not cover it.
_SLACK = 0.75  # In cells: half a diagonal, and a little for rounding.
_SEGMENTS_A_BATCH = 512
_Pairs: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # Of a cell and a segment: cell, distance, segment.


class NearestSegments(NamedTuple):
    """Nearest first, along the last axis. Where fewer lie within the radius, `mask` is false and the rest is zero."""

    mask: jax.Array
    distance: jax.Array
    polyline: jax.Array
    segment: jax.Array  # It joins the polyline's points `segment` and `segment + 1`.
    fraction: jax.Array  # Of the way along it, where it comes nearest.
    start_x: jax.Array
    start_y: jax.Array
    end_x: jax.Array
    end_y: jax.Array


class _Segments(NamedTuple):
    """An array for each coordinate, which vectorises far better than one of points."""

    start_x: Any
    start_y: Any
    end_x: Any
    end_y: Any

    def take(self, ids: Any) -> "_Segments":
        return _Segments(*(each[ids] for each in self))

    def project(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The squared distance from a point, and the fraction of the way along at which it is least."""
        run, rise, x, y = self.end_x - self.start_x, self.end_y - self.start_y, x - self.start_x, y - self.start_y
        fraction = ((x * run + y * rise) / (run * run + rise * rise)).clip(0, 1)
        return (x - fraction * run) ** 2 + (y - fraction * rise) ** 2, fraction


class SegmentIndex(Struct):
    """What `index_segments` builds. It is a pytree.

    Attributes:
        count: The most segments that a query can ask for.
        radius: How far a query looks.
    """

    count: int
    radius: float = field(static=True)
    _cell_size: float = field(static=True, repr=False)
    _corner: Any = field(static=False, repr=False)
    _list_of_cell: Any = field(static=False, repr=False)  # List 0 is empty, and so are the cells at the grid's edge.
    _lists: Any = field(static=False, repr=False)  # Segment numbers, padded with -1.
    _segments: _Segments = field(static=False, repr=False)
    _polyline: Any = field(static=False, repr=False)
    _number_in_polyline: Any = field(static=False, repr=False)

    def nearest(self, x: ArrayLike, y: ArrayLike, count: int | None = None) -> NearestSegments:
        """The `count` segments nearest to each point. Under jit, a point that is not finite finds none."""
        count = self.count if count is None else checked_count("count", count)
        if count > self.count:
            raise ValueError(f"This index finds at most {self.count} segments. Build it with count={count}.")
        x, y = (_checked_coordinate(value, name) for value, name in ((x, "x"), (y, "y")))
        if jnp.shape(x) != jnp.shape(y):
            raise ValueError(f"x and y must have the same shape, but have {jnp.shape(x)} and {jnp.shape(y)}.")
        found: NearestSegments = self._nearest(x, y, count)
        return found

    def _list_at(self, x: jax.Array, y: jax.Array) -> jax.Array:
        column, row = (
            jnp.clip(jnp.nan_to_num((value - corner) / self._cell_size), 0, size - 1).astype(jnp.int32)
            for value, corner, size in zip((x, y), self._corner, self._list_of_cell.shape, strict=True)
        )
        number: jax.Array = self._list_of_cell[column, row]
        return number

    def _may_be_within(self, x: jax.Array, y: jax.Array, reach: float) -> jax.Array:
        """Far cheaper than a query. A cell's list begins with the segment that is nearest to its centre."""
        first = self._lists[self._list_at(x, y), 0]
        square, _ = self._segments.take(first).project(x, y)
        is_near: jax.Array = (first >= 0) & (square <= (reach + 2 * _SLACK * self._cell_size) ** 2)
        return is_near

    def _one_by_one(self, x: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
        """The nearest segment's distance, polyline, number and fraction. In a kernel, it stops at the list's end."""
        lists, width = self._lists.ravel(), self._lists.shape[1]
        start = width * self._list_at(x, y)

        def closer(loop: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            n, listed, best = loop
            tried = *read(self._segments, listed).project(x, y), listed
            is_closer = (listed >= 0) & (tried[0] < best[0])
            following = jnp.where(n < width, read(lists, start + n), -1)
            return n + 1, following, select(is_closer, tried, best)

        loop = np.int32(1), read(lists, start), (jnp.full_like(x, self.radius**2), jnp.zeros_like(x), ZERO)
        square, fraction, found = jax.lax.while_loop(lambda loop: any_lane(loop[1] >= 0), closer, loop)[2]
        return jnp.sqrt(square), *read((self._polyline, self._number_in_polyline), found), fraction

    @jax.jit(static_argnames="count")
    def _nearest(self, x: jax.Array, y: jax.Array, count: int) -> NearestSegments:
        listed, x, y = self._lists[self._list_at(x, y)], x[..., None], y[..., None]
        squares, _ = self._segments.take(listed).project(x, y)
        squares = ops.materialize(jnp.where((listed >= 0) & (squares <= self.radius**2), squares, jnp.inf))
        places = squares.argmin(axis=-1, keepdims=True) if count == 1 else jax.lax.top_k(-squares, count)[1]
        ids, squares = (jnp.take_along_axis(each, places, axis=-1, mode="clip") for each in (listed, squares))
        ids, mask = ops.materialize((ids, squares < jnp.inf))
        segments = self._segments.take(ids)
        parts = jnp.sqrt(squares), self._polyline[ids], self._number_in_polyline[ids], segments.project(x, y)[1]
        return NearestSegments(mask, *(jnp.where(mask, part, 0) for part in (*parts, *segments)))


def index_segments(polylines: Any, mask: Any = None, *, count: int, radius: float) -> SegmentIndex:
    """Prepare polylines, outside jit, for queries of the `count` nearest segments within `radius`.

    Args:
        polylines: Arrays of shape [points, 2], or with `mask` what `pad_polylines` gives.
        mask: Which points of padded polylines are real.
        count: The most segments that a query can ask for.
        radius: How far a query looks.
    """
    count, lines = checked_count("count", count), plane_polylines(polylines, mask)
    check_positive("radius", radius)
    if math.isinf(radius):
        raise ValueError("radius must be finite. For every segment, give it the map's diameter.")
    _check_reach(np.concatenate(lines), radius)
    lines = in_float32(lines)
    segments = _Segments(*np.concatenate([np.hstack([line[:-1], line[1:]]) for line in lines]).T.copy())
    grid = _covering_grid(segments, radius)
    list_of_cell, lists = _as_lists(grid, *_candidates(grid, segments, count, radius), count)
    numbers = [np.arange(len(line) - 1, dtype=np.int32) for line in lines]
    polyline = np.repeat(np.arange(len(lines), dtype=np.int32), list(map(len, numbers)))
    tables = grid.corner, list_of_cell, lists, segments, polyline, np.concatenate(numbers)
    with jax.ensure_compile_time_eval():
        return SegmentIndex(count, float(radius), float(grid.cell_size), *jax.tree.map(jnp.asarray, tables))


class _Grid(NamedTuple):
    corner: np.ndarray
    cell_size: float
    shape: tuple[int, ...]


def _check_reach(points: np.ndarray, radius: float) -> None:
    if (furthest := np.abs(points).max()) > (most := min(REACH, _MOST_RADII * radius)):
        raise ValueError(
            f"A polyline lies {furthest:.6g} from the origin, but with this radius float32 is fine enough only up to "
            f"{most:.6g}. Give lengths in metres, and subtract the map's centre from the polylines and the queries."
        )


def _covering_grid(segments: _Segments, radius: float) -> _Grid:
    """Its size follows the length of the segments, and not the area between them."""
    starts, ends = np.array(segments, float).T.reshape(-1, 2, 2).swapaxes(0, 1)
    points, finest = np.concatenate([starts, ends]), radius / _CELLS_IN_A_RADIUS
    cells_along = np.linalg.norm(ends - starts, axis=1).sum() / finest + len(starts)
    extent = np.ptp(points, axis=0) + 2 * radius
    cell_size = max(finest, math.sqrt(extent.prod() / np.clip(_CELLS_ACROSS * cells_along, _FEWEST_CELLS, _MOST_CELLS)))
    corner = (points.min(axis=0) - radius - 2 * cell_size).astype(np.float32)
    return _Grid(corner, cell_size, tuple(np.ceil(extent / cell_size + 4).astype(int)))


def _candidates(grid: _Grid, segments: _Segments, count: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a cell and a segment, sorted by cell.

    No point of a cell is further than `slack` from its centre, so no distance differs by more from the centre's.
    What is too far within a batch of segments is too far among all, so the batches are thinned out one by one.
    """
    slack = _SLACK * grid.cell_size

    def thinned(parts: Iterable[_Pairs]) -> _Pairs:
        cells, distances, ids = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((distances, cells))
        cells, distances, ids = cells[order], distances[order], ids[order]
        last_needed = np.minimum(np.searchsorted(cells, cells) + count, np.searchsorted(cells, cells, side="right")) - 1
        kept = distances <= distances[last_needed] + 2 * slack
        return cells[kept], distances[kept], ids[kept]

    every = range(len(segments.start_x))
    batches = (every[i : i + _SEGMENTS_A_BATCH] for i in every[::_SEGMENTS_A_BATCH])
    cells, _, ids = thinned(thinned(_cells_near(grid, segments, i, radius + slack) for i in ids) for ids in batches)
    return cells, ids


def _cells_near(grid: _Grid, segments: _Segments, i: int, reach: float) -> _Pairs:
    """It looks in a band along segment `i`. The box around a slanting one would grow with the square of its length."""
    ends = np.reshape(segments.take(i), (2, 2)).astype(float)
    in_cells, margin = (ends - grid.corner) / grid.cell_size - 0.5, math.ceil(reach / grid.cell_size)
    major = np.ptp(in_cells, axis=0).argmax()
    along, across = in_cells[in_cells[:, major].argsort()].T[[major, 1 - major]]
    steps = np.arange(math.floor(along[0]) - margin, math.ceil(along[1]) + margin + 1)[:, None]
    half_width = math.ceil(margin * math.sqrt(2)) + 1
    band = np.broadcast_arrays(
        steps, np.interp(steps, along, across).astype(int) + np.arange(-half_width, half_width + 1)
    )
    column, row = band[major], band[1 - major]
    centers = (
        corner + (index + 0.5) * grid.cell_size for corner, index in zip(grid.corner, (column, row), strict=True)
    )
    distances = np.sqrt(_Segments(*ends.ravel()).project(*centers)[0])
    near = distances <= reach
    cells = np.ravel_multi_index((column[near], row[near]), grid.shape).astype(np.int32)
    return cells, distances[near], np.full(len(cells), i, np.int32)


def _as_lists(grid: _Grid, cells: np.ndarray, ids: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    used, first, number = np.unique(cells, return_index=True, return_inverse=True)
    place = np.arange(len(cells)) - first[number]
    list_of_cell = np.zeros(grid.shape, np.int32)
    list_of_cell.flat[used] = np.arange(1, len(used) + 1)
    shape = len(used) + 1, max(int(place.max()) + 1, count)  # As wide as the longest needs.
    if math.prod(shape) > _MOST_ENTRIES:
        raise ValueError(
            f"This index would take {4 * math.prod(shape) / 1e9:.1f} GB, since {shape[1]} segments could be among the "
            "nearest at one place. Thin out the points where they are densest, ask for fewer, or use part of the map."
        )
    lists = np.full(shape, -1, np.int32)
    lists[number + 1, place] = ids
    return list_of_cell, lists


def _checked_coordinate(value: Any, name: str) -> Any:
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} is ragged, or not numbers. Pass a number, or an array of them.") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}.")
    return array
