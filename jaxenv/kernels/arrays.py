"""Small arrays in a kernel. One is a NumPy array of scalars, until a loop or a computed index puts it in memory."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jaxenv.kernels.builder import Builder
from jaxenv.kernels.operations import OPERATIONS, clamp, convert
from jaxenv.kernels.program import INDEX, DType, Memory, UnsupportedError, Value


class Stored(NamedTuple):
    """JAX's arrays never change, so one may be updated in place only if it is *owned*: nothing reads it afterwards."""

    memory: Memory
    shape: tuple[int, ...]
    owned: bool = True


Array: TypeAlias = Value | np.ndarray | Stored


def elements(b: Builder, array: Array) -> np.ndarray:
    if isinstance(array, Stored):
        return np.array([b.load(array.memory, i) for i in range(array.memory.size)], object).reshape(array.shape)
    return np.asarray(array, object)


def constants(b: Builder, numbers: Any, dtype: DType) -> Array:
    return np.frompyfunc(lambda number: b.constant(number, dtype), 1, 1)(np.asarray(numbers))


def owned(b: Builder, array: Array, dtype: DType) -> Stored:
    """In memory that may be stored to, which is a copy unless the array was owned."""
    if isinstance(array, Stored) and array.owned:
        return array
    values = elements(b, array)
    return Stored(b.scratch(list(values.flat), dtype), values.shape)


def overwrite(b: Builder, targets: Sequence[Memory], arrays: Sequence[Array]) -> None:
    """All are read before any is written, since one may be another's target."""
    pairs = zip(targets, arrays, strict=True)
    changes = [(target, elements(b, x)) for target, x in pairs if not (isinstance(x, Stored) and x.memory is target)]
    for target, values in changes:
        for i, value in enumerate(values.flat):
            b.store(target, i, value)


def dynamic_slice(b: Builder, dtype: DType, array: Array, *starts: Array, slice_sizes: tuple[int, ...]) -> Array:
    if not isinstance(array, Stored):
        array = Stored(b.read_only(list(elements(b, array).flat), dtype), np.shape(array), owned=False)  # type: ignore[arg-type]
    window = _window(b, array.shape, starts, slice_sizes)
    return np.array([b.load(array.memory, index) for index in window], object).reshape(slice_sizes)


def dynamic_update_slice(b: Builder, dtype: DType, array: Array, update: Array, *starts: Array) -> Array:
    array, values = owned(b, array, dtype), elements(b, update)
    for index, value in zip(_window(b, array.shape, starts, values.shape), values.flat, strict=True):
        b.store(array.memory, index, value)
    return array


def _window(b: Builder, shape: tuple[int, ...], starts: Sequence[Array], sizes: tuple[int, ...]) -> list[Value]:
    """The flat indices of a box, which is moved back inside the array if it sticks out."""
    first = b.constant(0, INDEX)
    for axis, start in enumerate(elements(b, each).item() for each in starts):
        if room := min(shape[axis] - sizes[axis], np.iinfo(start.dtype).max):
            inside = convert(b, clamp(b, b.constant(0, start.dtype), start, b.constant(room, start.dtype)), INDEX)
            first = b.apply("add", first, b.apply("mul", inside, math.prod(shape[axis + 1 :])))
    offsets = np.arange(math.prod(shape)).reshape(shape)[tuple(map(slice, sizes))]
    return [b.apply("add", first, offset) for offset in np.ravel(offsets)]


def _reduction(operation: str) -> Callable[..., Any]:
    def reduce(b: Builder, x: np.ndarray, axes: tuple[int, ...], **_: Any) -> Any:
        if not x.size:
            raise UnsupportedError("a kernel cannot reduce an empty array")
        combine = np.frompyfunc(functools.partial(OPERATIONS[operation], b), 2, 1)
        for axis in sorted(axes, reverse=True):
            x = np.asarray(combine.reduce(x, axis), object)
        return x

    return reduce


def _broadcast(b: Builder, x: np.ndarray, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    in_order = x.transpose(np.argsort(broadcast_dimensions))
    return np.broadcast_to(in_order.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _reshape(b: Builder, x: np.ndarray, new_sizes: Any, dimensions: Any, **_: Any) -> np.ndarray:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(b: Builder, x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


# Each takes the builder, the operands' elements, and the primitive's parameters by name.
ARRAY_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{f"reduce_{name}": _reduction(name) for name in ("and", "or", "min", "max")},
    "reduce_prod": _reduction("mul"),
    "reduce_sum": _reduction("add"),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda b, *parts, dimension: np.concatenate(parts, dimension),
    "iota": lambda b, dtype, shape, dimension, **_: constants(b, np.indices(shape)[dimension], dtype),
    "reshape": _reshape,
    "rev": lambda b, x, dimensions: np.flip(x, dimensions),
    "slice": _slice,
    "split": lambda b, x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda b, x, dimensions: x.squeeze(dimensions),
    "stack": lambda b, *parts, axis: np.stack(parts, axis),
    "transpose": lambda b, x, permutation: x.transpose(permutation),
    "unstack": lambda b, x, axis: list(np.moveaxis(x, axis, 0)),
}
