"""Running inside a user's own `shard_map`, where an array's type says over which axes of the mesh it varies.

A loop's carry and a branch's result must keep one type, so what starts alike on all devices is marked as varying.
Outside `shard_map` nothing here has an effect.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax

T = TypeVar("T")


def varying_together(tree: T, *others: Any) -> T:
    """The same arrays, each marked as varying over every axis that one of them or of the others varies over."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    axes = frozenset().union(*map(_axes, jax.tree.leaves((tree, others))))
    return jax.tree.map(lambda leaf: _marked(leaf, axes), tree)


def steady_carry(step: Callable[[T], T], carry: T) -> T:
    """The same carry, with each array marked as varying over the axes that repeating `step` makes it vary over."""
    leaves, structure = jax.tree.flatten(carry)
    while jax.sharding.get_abstract_mesh().manual_axes:
        kinds = jax.make_jaxpr(lambda: step(jax.tree.unflatten(structure, leaves)))().out_avals  # noqa: B023
        wanted = [kind.manual_axis_type.varying for kind in kinds]
        if len(wanted) != len(leaves) or all(map(frozenset.issubset, wanted, map(_axes, leaves))):
            break  # A carry that changes its form is for the loop to report.
        leaves = list(map(_marked, leaves, wanted))
    steady: T = jax.tree.unflatten(structure, leaves)
    return steady


def scan(step: Callable[[T, Any], tuple[T, Any]], carry: T, xs: Any = None, length: int | None = None) -> tuple[T, Any]:
    """`lax.scan`, from a steady carry."""

    def first_step(carry: T) -> T:
        return step(carry, jax.tree.map(lambda x: x[0], xs))[0]

    return jax.lax.scan(step, steady_carry(first_step, carry), xs, length)


def _axes(leaf: Any) -> frozenset[str]:
    return frozenset(jax.typeof(leaf).manual_axis_type.varying)


def _marked(leaf: Any, axes: Iterable[str]) -> Any:
    missing = tuple(sorted(set(axes) - _axes(leaf)))
    return jax.lax.pcast(leaf, missing, to="varying") if missing else leaf
