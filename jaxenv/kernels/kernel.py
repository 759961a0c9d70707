"""A traced function of one instance, and how the targets are called with many."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels.cache import in_memory
from jaxenv.kernels.program import FLAG, DType, Program, UnsupportedError
from jaxenv.kernels.translate import refuse_effects, translate
from jaxenv.kernels.words import in_words

USUAL_MAX_OPERATIONS = 60_000  # So that LLVM takes seconds.


class Options(NamedTuple):
    """A kernel's name, and those options of `jaxenv.kernel` that outlast its tracing."""

    name: str
    max_operations: int = USUAL_MAX_OPERATIONS
    safeguards: bool = True
    derives_program: bool = False  # Whether its program is differentiated, and not its function by JAX.


class Row(NamedTuple):
    """An instance's part of an operand or a result, which is flat."""

    dtype: DType
    size: int

    @property
    def num_bytes(self) -> int:
        return self.size * self.dtype.itemsize


class Kernel:
    """An operand is a matrix with a row for each instance or group of neighbours, or a vector that all share.

    If it is `masked`, the inputs are followed by a substitute for each result, and by whether to compute.
    """

    is_scalar = False  # Whether the scalar front end wrote it, so that plain JAX cannot run it.
    has_jaxpr = True
    routines: Sequence[Any] = ()  # Those of the scalar front end that it calls.
    call: str | None = None  # What a later process knows it by.
    for_derivatives: Callable[[], Any]  # If it `derives_program`, this gives the jaxpr with the marks for that.

    def __init__(self, options: Options, jaxpr: Any, masked: bool = False) -> None:
        self.options, self.jaxpr, self.masked = options, jaxpr, masked

    @classmethod
    def trace(cls, options: Options, function: Callable[..., Any], types: Sequence[Any], *, masked: bool) -> "Kernel":
        """From a function that takes arrays of these types, and returns a sequence of arrays."""
        with without_collections():
            return cls(options, jax.make_jaxpr(function)(*types), masked).checked()

    def checked(self) -> "Kernel":
        refuse_effects(self.jaxpr)
        if any(isinstance(x, jax.core.Tracer) for x in self.jaxpr.consts):
            name = self.options.name
            raise TypeError(f"{name} closes over a traced value. With static_argnums, pass it as an argument.")
        if self.options.safeguards and self.inputs and self.results:
            _ = self.digest  # What no target could compile is refused now, while the caller can still run it.
        return self

    @functools.cached_property
    def input_types(self) -> list[Any]:
        return list(self.jaxpr.in_avals)

    @functools.cached_property
    def result_types(self) -> list[Any]:
        return list(self.jaxpr.out_avals)

    @functools.cached_property
    def inputs(self) -> list[Row]:
        return [Row(x.dtype, x.size) for x in self._in_words.in_avals]

    @functools.cached_property
    def results(self) -> list[Row]:
        return [Row(x.dtype, x.size) for x in self._in_words.out_avals]

    @property
    def operands(self) -> list[Row]:
        return [*self.inputs, *self.results, Row(FLAG, 1)] if self.masked else self.inputs

    @functools.cached_property
    def derivatives(self) -> dict[Any, Any]:
        return {}

    @functools.cached_property
    def digest(self) -> str:
        """That of its program, which is kept for the first target that asks for one."""
        program = self._translated()
        _unused_programs(digest := program.digest())[:] = [program]
        return digest

    @property
    def identity(self) -> str:
        """Kernels with the same one can share machine code."""
        return f"{self.digest[:32]}_{self.masked:d}{self.options.safeguards:d}"

    def program(self) -> Program:
        """A new one, which the caller may change."""
        unused = _unused_programs(self.digest)
        return unused.pop() if unused else self._translated()

    def _translated(self) -> Program:
        with without_collections():
            return translate(self._in_words, self.options.max_operations)

    @functools.cached_property
    def _in_words(self) -> Any:
        return in_words(self.jaxpr)

    def __repr__(self) -> str:
        """It tells what the kernel computes, since printed jaxprs serve as fingerprints."""
        try:
            return f"{self.options.name}-{self.identity}"
        except UnsupportedError:
            return f"{self.options.name} {self.jaxpr} {self.jaxpr.consts}"


@in_memory
def _unused_programs(digest: str) -> list[Program]:
    return []


def with_parts(jaxpr: Any, **parts: Any) -> Any:
    """A jaxpr with other inputs, equations or results, to which their old names no longer apply."""
    return jaxpr.replace(debug_info=jaxpr.debug_info.with_unknown_names(), **parts)


def batch_shape(operands: Sequence[Any]) -> tuple[int, ...]:
    """The number of rows, or nothing if all operands are shared."""
    return max((x.shape[:-1] for x in operands), default=())


def with_rows(x: jax.Array, batch: tuple[int, ...]) -> jax.Array:
    """The operand with a row for each instance."""
    if x.ndim == 1 or x.shape[:-1] == batch:
        return jnp.broadcast_to(x, (*batch, x.shape[-1]))
    return x.repeat(batch[0] // len(x), axis=0)


def header(operands: Sequence[Any]) -> np.ndarray:
    """The number of rows, and for each operand how many of them share one of its own, or zero if all do.

    So one compiled kernel serves every batch. This is its first buffer. The operands follow it, and then the results.
    """
    (count,) = batch_shape(operands) or [1]
    return np.array([count, *(count // x.shape[0] if x.ndim == 2 else 0 for x in operands)], np.int32)


def call_compiled(target: str, results: Sequence[Any], operands: Sequence[Any], **attributes: Any) -> Sequence[Any]:
    return jax.ffi.ffi_call(target, batch_types(results, operands))(header(operands), *operands, **attributes)


def batch_types(results: Sequence[Any], operands: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
    """Of these results of one instance, for all the operands' rows."""
    return [jax.ShapeDtypeStruct((*batch_shape(operands), x.size), x.dtype) for x in results]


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
