"""Scalars of a program with Python's operators, so that a formula reads as mathematics."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxenv.kernels.builder import Builder
from jaxenv.kernels.program import Block, Loop, Value, When

_COST_OF_A_BRANCH = 100  # As operations. LLVM's time grows faster than their number.


def _operator(instruction: str, swapped: bool = False) -> Callable[["Number", Any], "Number"]:
    return lambda x, y: x.apply(instruction, *((y, x) if swapped else (x, y)))


@dataclasses.dataclass(frozen=True, eq=False)
class Number:
    b: Builder
    value: Value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    equals = _operator("eq")

    def __neg__(self) -> "Number":
        return self.apply("neg", self)

    def __abs__(self) -> "Number":
        return self.apply("abs", self)

    def __invert__(self) -> "Number":
        return Number(self.b, self.b.invert(self.value))

    @property
    def is_double(self) -> bool:
        return self.value.dtype.itemsize == 8

    def apply(self, instruction: str, *operands: Any) -> "Number":
        return Number(self.b, self.b.apply(instruction, *map(_raw, operands)))

    def like(self, number: float) -> "Number":
        return Number(self.b, self.b.constant(number, self.value.dtype))

    def to(self, dtype: Any) -> "Number":
        return Number(self.b, self.b.cast("convert", self.value, np.dtype(dtype)))

    def view(self, kind: str) -> "Number":
        """Its bits, as a number of NumPy's kind "f", "i" or "u"."""
        return Number(self.b, self.b.cast("bitcast", self.value, np.dtype(f"{kind}{self.value.dtype.itemsize}")))

    def times_plus(self, factor: Any, term: Any) -> "Number":
        """Rounded once."""
        return self.apply("fma", self, factor, term)

    def polynomial(self, coefficients: Sequence[float]) -> "Number":
        """From the highest power."""
        total = self.like(coefficients[0])
        for coefficient in coefficients[1:]:
            total = total.times_plus(self, coefficient)
        return total


def where(flag: Number, if_true: Any, if_false: Any) -> Number:
    return Number(flag.b, flag.b.select(flag.value, _raw(if_true), _raw(if_false)))


def rarely(flag: Number, compute: Callable[[], Sequence[Number]], otherwise: Sequence[Number]) -> list[Number]:
    """Like `where`, but skipped unless a lane has the flag."""
    b, body = flag.b, Block()
    if flag.value.number is not None:
        return list(compute() if flag.value.number else otherwise)
    b.count(_COST_OF_A_BRANCH)
    cells = [b.scratch([x.value], x.value.dtype) for x in otherwise]
    with b.inside(body):
        for cell, x in zip(cells, compute(), strict=True):
            b.store(cell, 0, x.value)
    b.append(When(flag.value, body))
    return [Number(b, b.load(cell, 0)) for cell in cells]


def iterated(x: Number, goes_on: Callable[[Number], Number], step: Callable[[Number], Number]) -> Number:
    b, test, body = x.b, Block(), Block()
    b.count(_COST_OF_A_BRANCH)
    cell = b.scratch([x.value], x.value.dtype)
    with b.inside(test, repeats=True):
        condition = goes_on(Number(b, b.load(cell, 0)))
    with b.inside(body, repeats=True):
        b.store(cell, 0, step(Number(b, b.load(cell, 0))).value)
    b.append(Loop(test, condition.value, body))
    return Number(b, b.load(cell, 0))


def _raw(x: Any) -> Any:
    return x.value if isinstance(x, Number) else x
