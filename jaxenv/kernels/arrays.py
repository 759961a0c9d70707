"""Small arrays in a kernel. One is a NumPy array of scalars, until a loop or a computed index puts it in memory."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jaxenv.kernels.builder import Builder, checked_type
from jaxenv.kernels.operations import KEY
from jaxenv.kernels.program import DType, Memory, Value

MOST_UNROLLED_ON_ENTRY = 256  # Of a larger input, only the entries that are read count as operations.


class Stored(NamedTuple):
    """JAX's arrays never change, so one may be updated in place only if it is *owned*: nothing reads it afterwards."""

    memory: Memory
    shape: tuple[int, ...]
    owned: bool = True


Array: TypeAlias = Value | np.ndarray | Stored


def type_of(kind: Any) -> DType:
    """That of an array's entries in a kernel, where a random key is one number."""
    return _entry_type(kind.dtype)


@functools.cache  # NumPy takes microseconds to name a type.
def _entry_type(dtype: Any) -> DType:
    return KEY if dtype.name == "key<fry>" else checked_type(dtype)


def shape_of(array: Array) -> tuple[int, ...]:
    return () if isinstance(array, Value) else array.shape


def elements(b: Builder, array: Array) -> np.ndarray:
    if isinstance(array, Stored):
        b.check_size(array.memory.size)
        return np.array([b.load(array.memory, i) for i in range(array.memory.size)], object).reshape(array.shape)
    return np.asarray(array, object)


def constants(b: Builder, numbers: Any, dtype: DType) -> Array:
    b.count(np.size(numbers))
    return np.frompyfunc(lambda number: b.constant(number, dtype), 1, 1)(np.asarray(numbers))


def owned(b: Builder, array: Array, dtype: DType) -> Stored:
    """In memory that may be stored to, which is a copy unless the array was owned."""
    if isinstance(array, Stored) and array.owned:
        return array
    values = elements(b, array)
    return Stored(b.scratch(list(values.flat), dtype), values.shape)


def _in_common(b: Builder, array: Array, dtype: DType) -> Stored:
    """An input of the kernel, which all lanes then share. A small one comes as the loads of its entries."""
    memory = array.memory if isinstance(array, Stored) else np.asarray(array, object).flat[0].memory
    memory.is_common = True
    return Stored(memory, shape_of(array), owned=False)


def _unfilled(b: Builder, array: Array, dtype: DType) -> Stored:
    stored = owned(b, array, dtype)
    stored.memory.is_unfilled = True
    return stored


PROMISES = {"in_common": _in_common, "unfilled": _unfilled}


def overwrite(b: Builder, targets: Sequence[Memory], arrays: Sequence[Array]) -> None:
    """All are read before any is written, since one may be another's target."""
    pairs = zip(targets, arrays, strict=True)
    changes = [(target, elements(b, x)) for target, x in pairs if not (isinstance(x, Stored) and x.memory is target)]
    for target, values in changes:
        for i, value in enumerate(values.flat):
            b.store(target, i, value)


def _broadcast(b: Builder, x: np.ndarray, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    in_order = x.transpose(np.argsort(broadcast_dimensions))
    return np.broadcast_to(in_order.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _reshape(b: Builder, x: np.ndarray, new_sizes: Any, dimensions: Any, **_: Any) -> np.ndarray:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(b: Builder, x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _pad(b: Builder, x: np.ndarray, filler: np.ndarray, padding_config: Any) -> np.ndarray:
    """A negative amount cuts entries off."""
    for axis, (before, after, between) in enumerate(padding_config):
        places = before + (between + 1) * np.arange(x.shape[axis])
        size, lines = before + after + max((between + 1) * len(places) - between, 0), np.moveaxis(x, axis, 0)
        padded, is_kept = np.full((size, *lines.shape[1:]), filler.item()), (places >= 0) & (places < size)
        padded[places[is_kept]] = lines[is_kept]
        x = np.moveaxis(padded, 0, axis)
    return x


def _words_of_keys(b: Builder, keys: np.ndarray) -> np.ndarray:
    words = [b.cast("convert", half, np.dtype(np.uint32)) for x in keys.flat for half in (b.apply("shr", x, 32), x)]
    return np.array(words, object).reshape(*keys.shape, 2)


def _keys_of_words(b: Builder, words: np.ndarray, **_: Any) -> np.ndarray:
    pairs = ([b.cast("convert", word, KEY) for word in pair] for pair in words.reshape(-1, 2))
    return np.array([b.apply("or", b.apply("shl", high, 32), low) for high, low in pairs], object).reshape(
        words.shape[:-1]
    )


# Each takes the builder, the operands' elements, and the primitive's parameters by name.
ARRAY_OPERATIONS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda b, *parts, dimension: np.concatenate(parts, dimension),
    "empty": lambda b, shape, dtype, **_: constants(b, np.zeros(shape), dtype),
    "iota": lambda b, dtype, shape, dimension, **_: constants(b, np.indices(shape)[dimension], dtype),
    "optimization_barrier": lambda b, *arrays: arrays,
    "pad": _pad,
    "random_unwrap": _words_of_keys,
    "random_wrap": _keys_of_words,
    "reshape": _reshape,
    "rev": lambda b, x, dimensions: np.flip(x, dimensions),
    "slice": _slice,
    "split": lambda b, x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda b, x, dimensions: x.squeeze(dimensions),
    "stack": lambda b, *parts, axis: np.stack(parts, axis),
    "tile": lambda b, x, reps: np.tile(x, reps),
    "transpose": lambda b, x, permutation: x.transpose(permutation),
    "unstack": lambda b, x, axis: list(np.moveaxis(x, axis, 0)),
}
