"""The kernels of derivatives. Each takes its origin's inputs, and is linear in the operands that follow them.

If the origin is masked, so are they. Their substitutes are linear operands too.
"""

import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import jax

from jaxenv.kernels import cache
from jaxenv.kernels.derivatives.forward import forward
from jaxenv.kernels.derivatives.reverse import reverse
from jaxenv.kernels.derivatives.slopes import with_marks
from jaxenv.kernels.kernel import Kernel, Row, without_collections
from jaxenv.kernels.program import FLAG, Program, walk

F = TypeVar("F", bound=Callable[..., Any])
_GROWTH = 3  # Of the limit on operations, for a derivative that JAX traces.
_LEAST_WORDS, _WORDS_A_STATEMENT = 1 << 16, 4  # Of the limit on a tape of a fixed size.


class Form(NamedTuple):
    """Which derivative is meant."""

    moving: tuple[int, ...]  # Among the origin's inputs.
    wanted: tuple[int, ...]  # Among its results.
    is_reverse: bool = False
    num_seeds: int = 1  # The cotangents that share a tape. They follow each other in a row.


class Derivative(Kernel):
    def __init__(self, origin: Kernel, form: Form) -> None:
        name = f"{origin.options.name}.{'vjp' if form.is_reverse else 'jvp'}"
        self.options = origin.options._replace(name=name, max_operations=_GROWTH * origin.options.max_operations)
        self.origin, self.form, self.masked = origin, form, origin.masked

    @property
    def linear_operands(self) -> range:
        return range(len(self.origin.inputs), len(self.operands) - self.masked)


class TracedDerivative(Derivative):
    """JAX has differentiated the function."""

    def __init__(self, origin: Kernel, form: Form, jaxpr: Any) -> None:
        super().__init__(origin, form)
        self.jaxpr = jaxpr

    @property
    def reaches_out(self) -> bool:
        """A custom rule may print, or read a traced value that the function does not. No kernel can."""
        return bool(self.jaxpr.effects) or any(isinstance(x, jax.core.Tracer) for x in self.jaxpr.consts)


class ProgramDerivative(Derivative):
    """It has no jaxpr. Its program differs with the path, which is one of `targets.COMPILERS` or else None."""

    has_jaxpr = False

    def __init__(self, origin: Kernel, form: Form, path: str | None = "cpu") -> None:
        super().__init__(origin, form)
        self._path = path
        ends = [origin.input_types[i] for i in form.moving], [origin.result_types[i] for i in form.wanted]
        given, taken = ([jax.core.ShapedArray((form.num_seeds * x.size,), x.dtype) for x in each] for each in ends)
        given, taken = (taken, given) if form.is_reverse else (given, taken)
        self.input_types = [*origin.input_types, *given]
        self.result_types = taken + [jax.core.ShapedArray((1,), FLAG)] * self.may_fill_its_tape
        self.inputs = [*origin.inputs, *(Row(x.dtype, x.size) for x in given)]
        self.results = [Row(x.dtype, x.size) for x in self.result_types]

    @property
    def may_fill_its_tape(self) -> bool:
        return self.form.is_reverse and self._path != "cpu"

    @functools.cached_property
    def digest(self) -> str:
        compute = functools.partial(Kernel.digest.func, self)  # type: ignore[attr-defined]
        if self.origin.call is None:
            return str(compute())
        key = "derivative", self.origin.call, json.dumps([self.form, self._path])
        return cache.cached(key, lambda: compute().encode()).decode()

    def __repr__(self) -> str:
        """Without its digest, which takes long to find."""
        return f"{self.origin!r}{tuple(self.form)}"

    def _translated(self) -> Program:
        moving, wanted, is_reverse, count = self.form
        with without_collections():
            program = with_marks(self.origin.for_derivatives(), self.options.max_operations, self._path is None)
            if is_reverse:
                return reverse(program, moving, wanted, count, self._most_words(program))
            return forward(program, moving, wanted)

    def _most_words(self, program: Program) -> int | None:
        """Of the tape. As plain JAX a loop serves the whole batch, so it takes more turns than a thread's does."""
        if not self.may_fill_its_tape:
            return None
        return max(_LEAST_WORDS, _WORDS_A_STATEMENT * len(walk(program.body))) * (1 if self._path else 8)


def kept(derive: F) -> F:
    """For a function of a kernel and hashable values. Equal derivatives are one object, by which JAX's caches go."""

    def find(origin: Kernel, *key: Any) -> Any:
        if (derive, key) not in origin.derivatives:
            origin.derivatives[derive, key] = derive(origin, *key)
        return origin.derivatives[derive, key]

    return cast("F", find)


def of_program(origin: Kernel, form: Form, path: str | None = "cpu") -> ProgramDerivative:
    return _kept_program(origin, form, path)


_kept_program = kept(ProgramDerivative)
