"""Many scalars in one array. Each array in a state costs XLA a few kernels a step, however small it is."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


class Layout(NamedTuple):
    structure: Any
    is_flag: tuple[bool, ...]

    @classmethod
    def of(cls, tree: Any) -> "Layout":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(jnp.result_type(leaf) == jnp.bool_ for leaf in leaves))

    def fill(self, values: Sequence[Any]) -> Any:
        return self.structure.unflatten(x != 0 if flag else x for x, flag in zip(values, self.is_flag, strict=True))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed(Generic[T]):
    """A pytree of float and bool scalars, as the last axis of `values`."""

    values: jax.Array
    layout: Layout = dataclasses.field(metadata={"static": True}, repr=False)

    def unpack(self) -> T:
        """The pytree, whose leaves have any leading axes that `values` has."""
        tree: T = self.layout.fill(jnp.unstack(self.values, axis=-1))
        return tree

    def __getitem__(self, index: Any) -> "Packed[T]":
        return Packed(self.values[index], self.layout)


def pack(tree: Any) -> Packed[Any]:
    """Its leaves may be arrays that broadcast together, which gives the result those leading axes."""
    return Packed(jnp.stack(jnp.broadcast_arrays(*jax.tree.leaves(tree)), axis=-1, dtype=float), Layout.of(tree))
