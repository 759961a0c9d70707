"""The options of `jaxenv.kernel` that suit a step of the physics."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxenv import kernel
from jaxenv.kernels import on_scalars
from jaxenv.kernels.decorator import of_the_program

T = TypeVar("T")
_MAX_OPERATIONS = 1_000_000


def physics_kernel(function: Callable[..., Any], *static: Hashable, **options: Any) -> Callable[..., Any]:
    """`function(*static, ...)` as a kernel. It is written on scalars, and takes and gives them as `on_scalars` says."""
    compiled = kernel(
        on_scalars(function, num_static=len(static)),
        static_argnums=range(len(static)),
        jvp=of_the_program,
        max_operations=_MAX_OPERATIONS,
        safeguards=False,
        **options,
    )
    return functools.partial(compiled, *static)


def as_floats(tree: T) -> T:
    """Its leaves in the default precision, so that Python's numbers and arrays of any type share one trace."""
    floats: T = jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(float)), tree)
    return floats
