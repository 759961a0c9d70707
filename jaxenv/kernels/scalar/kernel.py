"""A scalar program as a kernel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxenv.kernels import targets
from jaxenv.kernels.kernel import Kernel, Options, Row, without_collections
from jaxenv.kernels.primitive import run
from jaxenv.kernels.program import Program
from jaxenv.kernels.scalar.memory import Array
from jaxenv.kernels.scalar.subroutines import Routine, digest_of
from jaxenv.kernels.scalar.writer import writing


class ScalarKernel(Kernel):
    """`write(*static, *inputs, *results)` gets an `Array` for each, and must fill the results.

    Args:
        inputs: The shape and the dtype of each, for one instance. None may hold bools.
        results: The same.
        routines: Those that it calls.
        examples: It gives operands with this many rows, on which a card is checked. The default makes them up.
    """

    is_scalar, has_jaxpr = True, False

    def __init__(
        self,
        name: str,
        write: Callable[..., None],
        static: tuple[Any, ...],
        inputs: Sequence[tuple[tuple[int, ...], Any]],
        results: Sequence[tuple[tuple[int, ...], Any]],
        routines: Sequence[Routine] = (),
        examples: Callable[[int], list[np.ndarray]] | None = None,
    ) -> None:
        self.options, self.masked = Options(name, safeguards=False), False
        self._write, self._static, self.examples, self.routines = write, static, examples, routines
        self.input_types, self.result_types = (
            [jax.core.ShapedArray(shape, np.dtype(dtype)) for shape, dtype in each] for each in (inputs, results)
        )
        self.inputs, self.results = (
            [Row(x.dtype, x.size) for x in each] for each in (self.input_types, self.result_types)
        )

    @functools.cached_property
    def digest(self) -> str:
        return digest_of((self._write, self._static, self.input_types, self.result_types), self.program)

    def program(self, is_for_gpu: bool = False) -> Program:
        with writing(is_for_gpu) as w, without_collections():
            inputs, results = ([w.memory(*row, is_indexed=True) for row in x] for x in (self.inputs, self.results))
            self._write(*self._static, *map(Array, inputs + results))
            return Program(inputs, results, w.block)

    def __call__(self, *operands: Any) -> list[jax.Array]:
        """Its results for one instance."""
        return run(self, *operands)

    def on_host(self, *operands: np.ndarray) -> list[np.ndarray]:
        """Its results now, without JAX. An operand is flat, with a row for each instance or one for all."""
        return targets.on_host(self)(*operands)
