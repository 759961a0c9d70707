"""The kernels of derivatives. Each takes its origin's inputs, and is linear in the operands that follow them.

If the origin is masked, so are they. Their substitutes are linear operands too.
"""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import cache, targets
from jaxenv.kernels.derivatives.forward import forward
from jaxenv.kernels.derivatives.reverse import reverse
from jaxenv.kernels.derivatives.slopes import with_marks
from jaxenv.kernels.kernel import Kernel, Row, batch_shape, batch_types, without_collections
from jaxenv.kernels.program import FLAG, Program
from jaxenv.kernels.targets import batched, plain

_GROWTH = 3  # Of the limit on operations, for a derivative that JAX traces.
_FEWEST_SHARING = 4  # With fewer instances, the rows of a Jacobian had better fill the lanes than share a tape.


class Form(NamedTuple):
    """Which derivative is meant."""

    moving: tuple[int, ...]  # Among the origin's inputs.
    wanted: tuple[int, ...]  # Among its results.
    is_reverse: bool = False
    count: int = 1  # Of the cotangents that share a tape. They follow each other in a row.


class Derivative(Kernel):
    def __init__(self, origin: Kernel, form: Form) -> None:
        name = f"{origin.options.name}.{'vjp' if form.is_reverse else 'jvp'}"
        self.options = origin.options._replace(name=name, max_operations=_GROWTH * origin.options.max_operations)
        self.origin, self.form, self.masked = origin, form, origin.masked

    def lowered(self, platform: str | None, splits: bool) -> targets.Call:
        """Without a platform it is exported, and must run where this process is not."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{self.origin!r}{tuple(self.form)}"


class TracedDerivative(Derivative):
    """JAX has differentiated the function. If no target can hold the result, that runs as plain JAX."""

    def __init__(self, origin: Kernel, form: Form, jaxpr: Any) -> None:
        super().__init__(origin, form)
        self.jaxpr = jaxpr

    def lowered(self, platform: str | None, splits: bool) -> targets.Call:
        return (
            targets.route(self, platform, splits, warns=False).call if platform else functools.partial(plain.call, self)
        )


class ProgramDerivative(Derivative):
    """It has no jaxpr. Its program differs with the path, which is one of `targets.COMPILERS` or else None."""

    has_jaxpr = False

    def __init__(self, origin: Kernel, form: Form, path: str | None = "cpu") -> None:
        super().__init__(origin, form)
        self._path = path
        ends = [origin.input_types[i] for i in form.moving], [origin.result_types[i] for i in form.wanted]
        given, taken = ([jax.core.ShapedArray((form.count * x.size,), x.dtype) for x in each] for each in ends)
        given, taken = (taken, given) if form.is_reverse else (given, taken)
        self.input_types = [*origin.input_types, *given]
        self.result_types = taken + [jax.core.ShapedArray((1,), FLAG)] * self._may_fill_its_tape
        self.inputs = [*origin.inputs, *(Row(x.dtype, x.size) for x in given)]
        self.results = [Row(x.dtype, x.size) for x in self.result_types]

    @property
    def _may_fill_its_tape(self) -> bool:
        return self.form.is_reverse and self._path != "cpu"

    @functools.cached_property
    def digest(self) -> str:
        compute = functools.partial(Kernel.digest.func, self)  # type: ignore[attr-defined]
        if self.origin.call is None:
            return str(compute())
        key = "derivative", self.origin.call, json.dumps([self.form, self._path])
        return cache.cached(key, lambda: compute().encode()).decode()

    def _translated(self) -> Program:
        moving, wanted, is_reverse, count = self.form
        with without_collections():
            program = with_marks(self.origin.for_derivatives(), self.options.max_operations, self._path is None)
            if is_reverse:
                return reverse(program, moving, wanted, count, grows=not self._may_fill_its_tape)
            return forward(program, moving, wanted)

    def on(self, path: str | None) -> "ProgramDerivative":
        return of_program(self.origin, self.form, path)

    def lowered(self, platform: str | None, splits: bool) -> targets.Call:
        path = platform if platform in targets.COMPILERS and not targets.is_turned_off() else None

        def call(*operands: jax.Array) -> Sequence[jax.Array]:
            if self.form.count > 1 and (path != "cpu" or batch_shape(operands) < (_FEWEST_SHARING,)):
                return self._in_more_rows(platform, splits, operands)
            if path:
                route = targets.route(own := self.on(path), path, splits)
                if route.is_compiled:
                    return self._whole(own, route.call, operands, may_call_back=True)
                if self.form.count > 1:
                    return self._in_more_rows(platform, splits, operands)
            own = self.on(None)
            return self._whole(own, functools.partial(batched.call, own), operands, may_call_back=bool(platform))

        return call

    def _in_more_rows(self, platform: str | None, splits: bool, operands: Sequence[Any]) -> list[jax.Array]:
        """Each cotangent gets a row and a tape of its own."""
        count, batch, first = self.form.count, batch_shape(operands), len(self.origin.inputs)
        linear = range(first, len(operands) - self.masked)
        rows = [
            with_rows(x, batch).reshape(count * np.prod(batch, dtype=int), -1) if i in linear else x
            for i, x in enumerate(operands)
        ]
        single = of_program(self.origin, self.form._replace(count=1))
        return [x.reshape(*batch, count * x.shape[-1]) for x in single.lowered(platform, splits)(*rows)]

    def _whole(self, own: "ProgramDerivative", call: targets.Call, operands: Sequence[Any], may_call_back: bool) -> Any:
        """If a tape of a fixed size was full, the host takes over with one that grows."""
        if not own._may_fill_its_tape:
            return call(*operands)
        *results, is_full = call(*operands[:-1], *[np.zeros(1, bool)] * self.masked, operands[-1])
        if not may_call_back:
            return results
        on_host = functools.partial(jax.pure_callback, self._on_host, batch_types(self.result_types, operands))
        return jax.lax.cond(
            is_full.any(), lambda: list(map(batched.varying_like, on_host(*operands), results)), lambda: results
        )

    def _on_host(self, *operands: Any) -> list[np.ndarray]:
        from jaxenv.kernels.targets import cpu

        with targets.LOCK:
            return cpu.run_now(self, list(map(np.asarray, operands)))


def of_program(origin: Kernel, form: Form, path: str | None = "cpu") -> ProgramDerivative:
    found: ProgramDerivative = kept(origin, (form, path), lambda: ProgramDerivative(origin, form, path))
    return found


def kept(origin: Kernel, key: Any, make: Callable[[], Any]) -> Any:
    """Equal derivatives are one object, by which JAX's caches know them."""
    if key not in origin.derivatives:
        origin.derivatives[key] = make()
    return origin.derivatives[key]


def with_rows(x: jax.Array, batch: tuple[int, ...]) -> jax.Array:
    """With a row for each instance."""
    if x.ndim == 1 or x.shape[:-1] == batch:
        return jnp.broadcast_to(x, (*batch, x.shape[-1]))
    return x.repeat(batch[0] // len(x), axis=0)
