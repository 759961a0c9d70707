"""Lists of records in a kernel's memory, and loops over them that all lanes share.

A list is a pytree like its records, with an array for each field. A field that is equal in all stays one scalar.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels.any_lane import any_lane

T = TypeVar("T")
ZERO = np.int32(0)  # Indices stay 32-bit if JAX's default is 64.


def table(records: Sequence[T]) -> T:
    """A list to read from."""
    columns: T = jax.tree.map(_column, *records)
    return columns


def blank(like: Any, size: int) -> Any:
    """A list to write to, of zeros."""
    return jax.tree.map(lambda x: jnp.zeros(size, _dtype(x)), like)


def read(columns: T, index: Any) -> T:
    def entry(column: Any) -> Any:
        if not np.ndim(column):
            return column
        return jax.lax.dynamic_index_in_dim(column, index, keepdims=False, allow_negative_indices=False)

    record: T = jax.tree.map(entry, columns)
    return record


def write(columns: T, index: Any, record: T) -> T:
    def updated(column: Any, x: Any) -> Any:
        entry = jnp.asarray(x, column.dtype)
        return jax.lax.dynamic_update_index_in_dim(column, entry, index, 0, allow_negative_indices=False)

    changed: T = jax.tree.map(updated, columns, record)
    return changed


def repeat(count: Any, body: Callable[[Any, T], T], carry: T) -> T:
    """Like `fori_loop`, as often as the lane with the highest count asks. The extra turns must be harmless."""
    end: T = jax.lax.while_loop(
        lambda state: any_lane(state[0] < count), lambda state: (state[0] + 1, body(*state)), (ZERO, carry)
    )[1]
    return end


class Chosen(NamedTuple):
    """Indices, of which the first `size` count."""

    indices: Any
    size: Any = ZERO

    def appended(self, index: Any, wanted: Any) -> "Chosen":
        """If any lane wants it. There is no branch for the processor to guess."""
        return Chosen(write(self.indices, self.size, index), self.size + any_lane(wanted).astype(np.int32))


def choose_among(size: int, is_wanted: Callable[[Any], Any]) -> Chosen:
    """The indices below `size` that any lane wants."""
    return repeat(size, lambda i, chosen: chosen.appended(i, is_wanted(i)), Chosen(blank(0, size)))


def _column(*entries: Any) -> Any:
    first, dtype = entries[0], np.result_type(*map(_dtype, entries[:: max(len(entries) - 1, 1)]))
    if any(isinstance(x, jax.Array) for x in entries):
        return first if all(x is first for x in entries) else jax.lax.concatenate(_as_vectors(entries, dtype), 0)
    return first if all(x == first for x in entries) else np.array(entries, dtype)


def _as_vectors(entries: Sequence[Any], dtype: Any) -> list[Any]:
    return [jax.lax.reshape(x, (1,)) if isinstance(x, jax.Array) else np.full(1, x, dtype) for x in entries]


def _dtype(x: Any) -> Any:
    return np.dtype(np.int32) if type(x) is int else jnp.result_type(x)
