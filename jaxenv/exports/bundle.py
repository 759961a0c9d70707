"""Many small arrays as one. Passing or fetching an array costs far more than its bytes do."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.trees import PyTree

_MOST_ENTRIES = 1024  # Beyond this, the extra copy costs more than it saves.


class _Place(NamedTuple):
    start: int
    stop: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bundle:
    words: jax.Array  # The bits of the small bool and 32-bit leaves, one after another.
    others: list[jax.Array]
    places: tuple[_Place | None, ...] = dataclasses.field(metadata={"static": True})  # None for the others.
    structure: Any = dataclasses.field(metadata={"static": True})

    def open(self, convert: Callable[[Any], Any] = jnp.asarray) -> PyTree:
        """The tree. With `np.asarray`, the small leaves are fetched, read-only, and the others stay where they are."""
        words, others = convert(self.words), iter(self.others)
        return self.structure.unflatten([next(others) if at is None else _cut(words, at) for at in self.places])


def bundle(tree: PyTree, batch_shape: tuple[int, ...] = ()) -> Bundle:
    """Pack a tree's small leaves together.

    In a batch, a leaf is small if it has one number an instance. Those need no reordering, on any devices.
    """
    leaves, structure = jax.tree.flatten(tree)
    rows, others, end = [jnp.zeros((0, *batch_shape), jnp.uint32)], [], 0
    places: list[_Place | None] = []
    for leaf in leaves:
        width = leaf.size // math.prod(batch_shape)
        if width > (1 if batch_shape else _MOST_ENTRIES) or (leaf.dtype != bool and leaf.dtype.itemsize != 4):
            others.append(leaf)
            places.append(None)
            continue
        words = leaf.astype(jnp.uint32) if leaf.dtype == bool else leaf.view(jnp.uint32)
        rows.append(words.reshape(width, *batch_shape))
        places.append(_Place(end, end := end + width, leaf.shape, leaf.dtype))
    return Bundle(jnp.concatenate(rows), others, tuple(places), structure)


def _cut(words: Any, place: _Place) -> Any:
    part = words[place.start : place.stop].reshape(place.shape)
    return part.astype(bool) if place.dtype.kind == "b" else part.view(place.dtype)
