"""A traced function of one instance, and how the targets are called with many."""

import contextlib
import dataclasses
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxenv.kernels.program import FLAG, DType, Program
from jaxenv.kernels.translate import translate

MOST_OPERATIONS = 1_000_000
MOST_OF_A_USERS = 60_000  # So that LLVM takes seconds.


class Row(NamedTuple):
    """An instance's part of an operand or a result, which is flat."""

    dtype: DType
    size: int

    @property
    def num_bytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """An operand is a matrix with a row for each instance or group of neighbours, or a vector that all share."""

    name: str
    jaxpr: Any
    masked: bool = False  # Whether the inputs are followed by a substitute for each result, and by whether to compute.
    words_are_bytes: bool = False  # Whether its callers see each uint32 as four bytes, which XLA is slow to make of it.
    digest: str | None = None  # Of the program, if the function is a user's. Each call of that is traced anew.

    @classmethod
    def trace(cls, name: str, function: Callable[..., Any], types: Sequence[Any], **options: bool) -> "Kernel":
        """From a function that takes arrays of these types, and returns a sequence of arrays."""
        with without_collections():
            return cls(name, jax.make_jaxpr(function)(*types), **options)  # type: ignore[arg-type]

    @classmethod
    def of_users(cls, name: str, function: Callable[..., Any], types: Sequence[Any]) -> "Kernel":
        """It refuses at once what no target could compile."""
        kernel = dataclasses.replace(cls.trace(name, function, types), digest="")
        return dataclasses.replace(kernel, digest=kernel.program().digest())

    @property
    def is_users(self) -> bool:
        return self.digest is not None

    @property
    def inputs(self) -> list[Row]:
        return [Row(x.dtype, x.size) for x in self.jaxpr.in_avals]

    @property
    def results(self) -> list[Row]:
        return [Row(x.dtype, x.size) for x in self.jaxpr.out_avals]

    @property
    def operands(self) -> list[Row]:
        return [*self.inputs, *self.results, Row(FLAG, 1)] if self.masked else self.inputs

    def outside(self, kind: Any) -> Any:
        """How its callers see a Row, or the type of a vector."""
        if not self.words_are_bytes or kind.dtype != np.uint32:
            return kind
        size, byte = 4 * kind.size, np.dtype(np.uint8)
        return Row(byte, size) if isinstance(kind, Row) else kind.update(shape=(size,), dtype=byte)

    def program(self) -> Program:
        """A new one, which the caller may change."""
        with without_collections():
            return translate(self.jaxpr, MOST_OF_A_USERS if self.is_users else MOST_OPERATIONS)

    def __repr__(self) -> str:
        return f"{self.name}-{self.digest}" if self.is_users else self.name  # Printed jaxprs are fingerprints.


def batch_shape(operands: Sequence[Any]) -> tuple[int, ...]:
    """The number of rows, or nothing if all operands are shared."""
    return max((x.shape[:-1] for x in operands), default=())


def header(operands: Sequence[Any]) -> np.ndarray:
    """The number of rows, and for each operand how many of them share one of its own, or zero if all do.

    So one compiled kernel serves every batch. This is its first buffer. The operands follow it, and then the results.
    """
    (count,) = batch_shape(operands) or [1]
    return np.array([count, *(count // len(x) if x.ndim == 2 else 0 for x in operands)], np.int32)


def call_compiled(target: str, kernel: Kernel, operands: Sequence[Any], **attributes: Any) -> Sequence[jax.Array]:
    rows = map(kernel.outside, kernel.results)
    types = [jax.ShapeDtypeStruct((*batch_shape(operands), row.size), row.dtype) for row in rows]
    return jax.ffi.ffi_call(target, types)(header(operands), *operands, **attributes)


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """These many small objects all stay alive, and Python would take a third of the time to find that out."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
