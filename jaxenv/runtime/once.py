"""Running a loop whose program will not be used again."""

from collections.abc import Callable
from typing import TypeVar

import jax

from jaxenv.core.struct import is_traced

T = TypeVar("T")


def run_once(function: Callable[[], T]) -> T:
    """`function()`, as one compiled program that is freed afterwards.

    JAX keeps the program of each loop that plain Python calls, and a loop around a new closure is always a new one.
    """
    program, form = jax.make_jaxpr(function, return_shape=True)()

    def run(constants: list[jax.Array]) -> list[jax.Array]:
        return jax.core.eval_jaxpr(program.jaxpr, constants)

    leaves = (run if is_traced(program.consts) else jax.jit(run))(program.consts)
    result: T = jax.tree.unflatten(jax.tree.structure(form), leaves)
    return result
