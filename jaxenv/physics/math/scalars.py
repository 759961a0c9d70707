"""Arithmetic on numbers that may be known while tracing. Models are full of zeros and ones, which then cost nothing.

No compiler may leave out a product with zero, since the other factor could be NaN. And `jax.lax` traces three times as
fast as an operator does.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

Scalar: TypeAlias = Any  # A Python number or flag, or a JAX one.


def is_known(x: Scalar, value: float | None = None) -> bool:
    return isinstance(x, int | float) and (value is None or x == value)


def times(a: Scalar, b: Scalar) -> Scalar:
    for known, other in ((a, b), (b, a)):
        if is_known(known) and known in (0, 1, -1):
            return 0.0 if known == 0 else other if known == 1 else minus(0.0, other)
    return _apply(jax.lax.mul, operator.mul, a, b)


def plus(a: Scalar, b: Scalar) -> Scalar:
    return b if is_known(a, 0) else a if is_known(b, 0) else _apply(jax.lax.add, operator.add, a, b)


def minus(a: Scalar, b: Scalar) -> Scalar:
    if is_known(a, 0) and isinstance(b, jax.core.Tracer):
        return jax.lax.neg(b)
    return a if is_known(b, 0) else _apply(jax.lax.sub, operator.sub, a, b)


def dot(a: Iterable[Scalar], b: Iterable[Scalar], start: Scalar = 0.0) -> Scalar:
    for x, y in zip(a, b, strict=True):
        start = plus(start, times(x, y))
    return start


def plus_times(values: Iterable[Scalar], rates: Iterable[Scalar], factor: Scalar) -> list[Scalar]:
    return [plus(value, times(rate, factor)) for value, rate in zip(values, rates, strict=True)]


def where(flag: Scalar, if_true: Scalar, if_false: Scalar) -> Scalar:
    if is_known(flag):
        return if_true if flag else if_false
    return if_true if is_known(if_true) and is_known(if_false, if_true) else jnp.where(flag, if_true, if_false)


def epsilon() -> float:
    """Return the relative spacing of the floats in use."""
    return float(jnp.finfo(jnp.result_type(float)).eps)


def _apply(quick: Callable[..., Any], general: Callable[..., Any], a: Scalar, b: Scalar) -> Scalar:
    kinds = {(x.dtype, x.shape) if isinstance(x, jax.core.Tracer) else None for x in (a, b) if not is_known(x)}
    if len(kinds) != 1 or (kind := kinds.pop()) is None or kind[0].kind != "f":
        return general(a, b)
    return quick(*(kind[0].type(x) if is_known(x) else x for x in (a, b)))
