"""Finding NaN and infinity. Every step looks for them, so this is written for XLA's sake."""

import functools
import operator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.core.trees import PyTree

T = TypeVar("T")

_MOST_UNROLLED = 8


def is_finite(tree: PyTree) -> jax.Array:
    """Whether one instance's arrays are free of NaN and infinity."""
    finite = jnp.asarray(True)
    for leaf in filter(_is_inexact, jax.tree.leaves(tree)):
        finite &= _is_finite_vector(jnp.ravel(leaf))
    return finite


def all_finite(tree: PyTree, num_envs: int) -> jax.Array:
    """Whether each instance of a batch is free of NaN and infinity."""
    return jax.vmap(is_finite, axis_size=num_envs)(tree)


def finite_or_zero(tree: T) -> T:
    return jax.tree.map(lambda x: jnp.where(jnp.isfinite(x), x, jnp.zeros_like(x)) if _is_inexact(x) else x, tree)


def _is_finite_vector(vector: jax.Array) -> Any:
    if len(vector) <= _MOST_UNROLLED:  # These fuse with the code that computes them.
        return functools.reduce(operator.and_, (jnp.isfinite(vector[i]) for i in range(len(vector))), True)
    # Under vmap, a CPU takes a product with zeros several times as fast as it reduces each row.
    return jax.lax.platform_dependent(
        vector, cpu=lambda x: x @ jnp.zeros(x.shape, x.dtype) == 0, default=lambda x: jnp.isfinite(x).all()
    )


def _is_inexact(leaf: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)
