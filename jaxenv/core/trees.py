"""Helpers for pytrees of arrays."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp

PyTree: TypeAlias = Any
T = TypeVar("T")


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_array(leaf: Any) -> jax.Array:
    """An array that is not weakly typed. A type that changes between steps would compile the step again."""
    return leaf if is_key(leaf) else jnp.asarray(leaf, jnp.result_type(leaf))


def align(per_instance: jax.Array, batch: jax.Array) -> jax.Array:
    """Give a vector with one entry an instance the trailing axes it needs to broadcast against `batch`."""
    return jnp.expand_dims(per_instance, range(per_instance.ndim, jnp.ndim(batch)))


def select(mask: jax.Array, chosen: T, others: T) -> T:
    """Take the instances of `chosen` where `mask` is true, and those of `others` elsewhere."""
    return jax.tree.map(lambda a, b: jnp.where(align(mask, a), a, b), chosen, others)


def zero_unless(mask: jax.Array, tree: T) -> T:
    return select(mask, tree, jax.tree.map(jnp.zeros_like, tree))


def swap_axes(tree: T) -> T:
    """Swap the first two axes of each array, which are usually time and the instances."""
    return jax.tree.map(lambda x: x.swapaxes(0, 1), tree)


def is_known(tree: PyTree) -> bool:
    """Whether this process can read all the values now."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]
    return all(not isinstance(each, jax.core.Tracer) and each.is_fully_addressable for each in arrays)


def num_bytes(tree: PyTree) -> int:
    return sum(math.prod(kind.shape) * kind.dtype.itemsize for kind in map(jax.typeof, jax.tree.leaves(tree)))


def named_leaves(tree: PyTree, name: str, is_leaf: Callable[[Any], bool] | None = None) -> dict[str, Any]:
    """The leaves under names as a user would type them, such as `state.position` or `obs['map']`."""
    return {name + jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree, is_leaf)}


def same_structure(a: PyTree, b: PyTree) -> bool:
    structure: object = jax.tree.structure(a)
    return structure == jax.tree.structure(b)


def find_drift(name: str, from_reset: PyTree, from_step: PyTree, *, weak_types: bool = False) -> str | None:
    """Describe the first way in which a step's tree has another type than the reset's, if there is one."""
    before, after = named_leaves(from_reset, name), named_leaves(from_step, name)
    if not same_structure(from_reset, from_step):
        changed = ", ".join(sorted(before.keys() ^ after.keys())) or name
        return (
            f"the tree changes at {changed}: reset gives {jax.tree.structure(from_reset)} and step gives "
            f"{jax.tree.structure(from_step)}. Return the same containers and keys from both."
        )
    for path in before:
        old, new = jax.typeof(before[path]), jax.typeof(after[path])
        if old.shape != new.shape:
            return f"{path} has shape {old.shape} after reset and {new.shape} after step. Give it one shape."
        if old.dtype != new.dtype:
            return f"{path} has dtype {old.dtype} after reset and {new.dtype} after step. Give it one dtype."
        if weak_types and old.weak_type != new.weak_type:
            return (
                f"{path} has a weak type after {'reset' if old.weak_type else 'step'} only, so a jitted step "
                f"compiles twice. Give it an explicit dtype, as in jnp.asarray(value, jnp.{old.dtype})."
            )
    return None
