"""A body's contacts, in either of two forms: a Python list of every one that it may have, or those that it has."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax

from jaxenv.kernels import records
from jaxenv.physics.math.scalars import Scalar

T = TypeVar("T")


class Listed(NamedTuple):
    """Records in a kernel's memory. Those past `count` must be harmless, since a lane with more loops over them."""

    columns: Any
    count: Scalar


Items: TypeAlias = Sequence[Any] | Listed


def mapped(function: Callable[[Any], Any], items: Items) -> Items:
    if not isinstance(items, Listed):
        return list(map(function, items))
    size = len(jax.tree.leaves(items.columns)[0])
    blank = records.blank(jax.eval_shape(function, records.read(items.columns, records.ZERO)), size)
    return updated(lambda _, item, old: (None, function(item)), None, items, Listed(blank, items.count))[1]


def folded(function: Callable[[T, Any], T], carry: T, items: Items) -> T:
    if isinstance(items, Listed):
        return records.repeat(items.count, lambda i, carry: function(carry, records.read(items.columns, i)), carry)
    for item in items:
        carry = function(carry, item)
    return carry


def updated(function: Callable[[T, Any, Any], tuple[T, Any]], carry: T, items: Any, notes: Any) -> tuple[T, Items]:
    """Fold with a note for each item. `function(carry, item, note)` returns the new carry and the new note."""
    if isinstance(items, Listed):

        def update(i: Scalar, both: tuple[T, Any]) -> tuple[T, Any]:
            carry, note = function(both[0], records.read(items.columns, i), records.read(both[1], i))
            return carry, records.write(both[1], i, note)

        carry, columns = records.repeat(items.count, update, (carry, notes.columns))
        return carry, Listed(columns, items.count)
    notes = list(notes)
    for i, item in enumerate(items):
        carry, notes[i] = function(carry, item, notes[i])
    return carry, notes
