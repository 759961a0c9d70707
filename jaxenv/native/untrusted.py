"""The derivative of a step that cannot be trusted, which is zero.

Zeroing its results is not enough. On the way back, a task's code would multiply that zero by a NaN, which would then
reach every parameter that the instances share. So the tangents are zeroed where they enter the step.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from jaxenv.core.trees import PyTree
from jaxenv.runtime.varying import varying_together


def mapped(
    step: Callable[[PyTree, PyTree], PyTree], is_trusted: Callable[[PyTree], jax.Array], shared: PyTree, rows: PyTree
) -> PyTree:
    """`step(shared, row)` for each row. `is_trusted` judges one's results. The step must close over no traced value."""
    leaves, structure = jax.tree.flatten((shared, rows))
    axes = [None if i < len(jax.tree.leaves(shared)) else 0 for i in range(len(leaves))]
    # What is known of the shared values stays so, and what follows from it is worked out while tracing.
    given = [i for i, x in enumerate(leaves) if axes[i] == 0 or isinstance(x, jax.core.Tracer)]
    known, axes = [None if i in given else x for i, x in enumerate(leaves)], [axes[i] for i in given]

    def of_one(values: Sequence[Any]) -> PyTree:
        return step(*jax.tree.unflatten(structure, _replaced(known, dict(zip(given, values, strict=True)))))

    @jax.custom_jvp
    def of_all(values: list[Any]) -> PyTree:
        return jax.vmap(of_one, [axes])(values)

    def rule(primals: tuple[list[Any]], tangents: tuple[list[Any]]) -> tuple[PyTree, PyTree]:
        moving = {i: x for i, x in enumerate(tangents[0]) if not isinstance(x, SymbolicZero)}
        are_still: list[bool] = []

        def for_one(values: list[Any], tangents: dict[int, Any]) -> tuple[PyTree, PyTree]:
            moved, tangents = varying_together(({i: values[i] for i in tangents}, tangents), values)
            results, linear = jax.linearize(lambda x: _noting_zeros(are_still)(of_one(_replaced(values, x))), moved)
            return results, linear({i: jnp.where(is_trusted(results), x, 0) for i, x in tangents.items()})

        results, changes = jax.vmap(for_one, (axes, {i: axes[i] for i in moving}))(primals[0], moving)
        pairs = zip(jax.tree.leaves(results), jax.tree.leaves(changes), are_still, strict=True)
        changes = [zero_from_primal(x, symbolic_zeros=True) if is_still else change for x, change, is_still in pairs]
        return results, jax.tree.unflatten(jax.tree.structure(results), changes)

    of_all.defjvp(rule, symbolic_zeros=True)
    return of_all([leaves[i] for i in given])


def _replaced(values: Sequence[Any], others: dict[int, Any]) -> list[Any]:
    return [others.get(i, x) for i, x in enumerate(values)]


def _noting_zeros(are_still: list[bool]) -> Callable[[PyTree], PyTree]:
    """The identity. Its derivative notes which leaves have no tangent, so that the next step need not pay for them."""
    same = jax.custom_jvp(lambda tree: tree)

    def rule(primals: tuple[PyTree], tangents: tuple[PyTree]) -> tuple[PyTree, PyTree]:
        are_still[:] = [isinstance(x, SymbolicZero) for x in jax.tree.leaves(tangents)]
        return primals[0], tangents[0]

    same.defjvp(rule, symbolic_zeros=True)
    return same
