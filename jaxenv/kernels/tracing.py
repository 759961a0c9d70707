"""Tracing a long function sooner."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
T = TypeVar("T")


def traced_once(function: Callable[P, T]) -> Callable[P, T]:
    """For a helper that a kernel calls many times. Like `jax.jit`, but Python's numbers stay constants inside it."""

    @jax.jit(static_argnums=(0, 1))
    def on_arrays(structure: Any, constants: tuple[Any, ...], arrays: list[Any]) -> T:
        args, kwargs = structure.unflatten(
            known if x is None else x for known, x in zip(constants, arrays, strict=True)
        )
        return function(*args, **kwargs)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        leaves, structure = jax.tree.flatten((args, kwargs))
        constants = tuple(None if isinstance(x, jax.Array) else x for x in leaves)
        result: T = on_arrays(structure, constants, [x if isinstance(x, jax.Array) else None for x in leaves])
        return result

    return call
