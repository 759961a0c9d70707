"""Operations along the axes of small arrays: reductions, running totals, sorting and matrix products."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxenv.kernels.builder import Builder
from jaxenv.kernels.operations import OPERATIONS, convert, in_total_order
from jaxenv.kernels.program import INDEX, DType, Value


def _combining(b: Builder, operation: str) -> np.ufunc:
    return np.frompyfunc(functools.partial(OPERATIONS[operation], b), 2, 1)


def _reduce(operation: str, b: Builder, x: np.ndarray, axes: tuple[int, ...], **_: Any) -> np.ndarray:
    for axis in sorted(axes, reverse=True):
        x = np.asarray(_combining(b, operation).reduce(x, axis), object)
    return x


def _accumulate(operation: str, b: Builder, x: np.ndarray, axis: int, reverse: bool) -> np.ndarray:
    flipped = (axis,) * reverse
    return np.flip(_combining(b, operation).accumulate(np.flip(x, flipped), axis), flipped)


def _place_of_extreme(is_better: str, b: Builder, x: np.ndarray, axes: tuple[int], index_dtype: DType) -> np.ndarray:
    """The first that is best, and a NaN is best of all."""

    def find(line: np.ndarray) -> Value:
        best, place = line[0], b.constant(0, index_dtype)
        for i, each in enumerate(line[1:], start=1):
            wins = OPERATIONS[is_better](b, each, best)
            if each.dtype.kind == "f":
                wins = b.apply("and", b.apply("eq", best, best), b.apply("or", wins, b.apply("ne", each, each)))
            best, place = b.select(wins, each, best), b.select(wins, i, place)
        return place

    lines = np.moveaxis(x, axes[0], -1)
    return np.array([find(lines[at]) for at in np.ndindex(lines.shape[:-1])], object).reshape(lines.shape[:-1])


def _dot_general(b: Builder, *factors: np.ndarray, dimension_numbers: Any, **params: Any) -> np.ndarray:
    """At full precision, whichever was asked for."""
    if params["preferred_element_type"] is not None:
        widen = np.frompyfunc(lambda x: convert(b, x, params["preferred_element_type"]), 1, 1)
        factors = tuple(np.asarray(widen(x), object) for x in factors)
    num_summed, num_batched = (len(axes[0]) for axes in dimension_numbers)
    left, right = (
        np.moveaxis(x, [*batched, *summed], [*range(num_batched), *range(-num_summed, 0)])
        for x, summed, batched in zip(factors, *dimension_numbers, strict=True)
    )
    num_left, num_right = (x.ndim - num_batched - num_summed for x in (left, right))
    left = np.expand_dims(left, tuple(range(num_batched + num_left, num_batched + num_left + num_right)))
    right = np.expand_dims(right, tuple(range(num_batched, num_batched + num_left)))
    b.check_size(math.prod(np.broadcast_shapes(left.shape, right.shape)))
    products = np.asarray(_combining(b, "mul")(left, right), object)
    return _reduce("add", b, products, tuple(range(products.ndim - num_summed, products.ndim)))


def _sort(b: Builder, *arrays: np.ndarray, dimension: int, num_keys: int, **_: Any) -> list[np.ndarray]:
    def rank(x: Value) -> Value:
        """Both zeros are equal, and every NaN comes last."""
        if x.dtype.kind == "f":
            x = b.select(b.apply("ne", x, x), math.nan, b.select(b.apply("eq", x, 0), 0, x))
        return in_total_order(b, x)

    return _sorted_by(b, [np.frompyfunc(rank, 1, 1)(x) for x in arrays[:num_keys]], arrays, dimension)[1:]


def _top_k(b: Builder, x: np.ndarray, k: int, axis: int, **_: Any) -> list[np.ndarray]:
    ranks: Any = np.frompyfunc(lambda each: b.invert(in_total_order(b, each)), 1, 1)(x)
    return [np.take(each, range(k), axis) for each in reversed(_sorted_by(b, [ranks], [x], axis))]


def _sorted_by(b: Builder, keys: list[Any], arrays: Sequence[np.ndarray], axis: int) -> list[np.ndarray]:
    """The old places, and the arrays. The places break ties, which makes it stable."""
    places = np.frompyfunc(lambda i: b.constant(i, INDEX), 1, 1)(np.indices(arrays[0].shape)[axis])
    records = np.moveaxis(np.stack([*keys, places, *arrays], axis=-1), axis, -2)
    for line in (records[at] for at in np.ndindex(records.shape[:-2])):
        for i, j in _sorting_network(len(line)):
            swaps = _precedes(b, line[j, : len(keys) + 1], line[i, : len(keys) + 1])
            line[[i, j]] = [[b.select(swaps, *pair) for pair in line[order].T] for order in ([j, i], [i, j])]
    return list(np.moveaxis(np.moveaxis(records, -2, axis), -1, 0)[len(keys) :])


def _precedes(b: Builder, first: np.ndarray, second: np.ndarray) -> Value:
    is_less = OPERATIONS["lt"](b, first[0], second[0])
    if len(first) == 1:
        return is_less
    is_tied = OPERATIONS["eq"](b, first[0], second[0])
    return b.apply("or", is_less, b.apply("and", is_tied, _precedes(b, first[1:], second[1:])))


def _sorting_network(size: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares."""
    for level in range((size - 1).bit_length()):
        run = 1 << level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for start in range(gap % run, size - gap, 2 * gap):
                firsts = range(start, min(start + gap, size - gap))
                yield from ((i, i + gap) for i in firsts if i // (2 * run) == (i + gap) // (2 * run))


_COMBINED_BY = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}

# Each takes the builder, the operands' elements, and the primitive's parameters by name.
REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{f"reduce_{name}": functools.partial(_reduce, name) for name in ("and", "or", "xor")},
    **{f"reduce_{name}": functools.partial(_reduce, operation) for name, operation in _COMBINED_BY.items()},
    **{f"cum{name}": functools.partial(_accumulate, operation) for name, operation in _COMBINED_BY.items()},
    "argmax": functools.partial(_place_of_extreme, "gt"),
    "argmin": functools.partial(_place_of_extreme, "lt"),
    "dot_general": _dot_general,
    "sort": _sort,
    "top_k": _top_k,
}
