"""A pytree as the named arrays of a checkpoint, and back.

Each column of a packed array is stored under its own name, so their order may change. Spare starts are not stored.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxenv.core.trees import PyTree, is_key
from jaxenv.kernels.packed import Packed
from jaxenv.native.envs import NativeState

Arrays = dict[str, np.ndarray]
_REMEDY = "Use the same envs, wrappers and config.json as the run did."


def to_arrays(tree: PyTree) -> Arrays:
    """The leaves under dotted names. Orbax refuses empty arrays, which hold nothing anyway."""
    arrays: Arrays = {}
    for path, node in jax.tree.leaves_with_path(tree, _is_packed):
        if _is_packed(node):
            arrays |= zip(_column_names(path, node), np.moveaxis(np.asarray(node.values), -1, 0), strict=True)
        else:
            arrays[_name(path)] = np.asarray(node)
    is_spare = _spares_of(tree)
    return {name: array for name, array in arrays.items() if array.size and not is_spare(name)}


def with_plain_keys(tree: PyTree) -> PyTree:
    """Each key as its integers, since NumPy has no type for it. `from_arrays` makes it a key again."""
    return jax.tree.map(lambda x: jax.random.key_data(x) if is_key(x) else x, tree)


def from_arrays(arrays: Arrays, template: PyTree) -> PyTree:
    """A tree like `template`, whose leaves need only a shape and a dtype, filled from `arrays`."""
    is_spare, defaults = _spares_of(template), dict(_defaults_in(template))

    def stored(name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        if 0 in shape or is_spare(name):  # A tag of 0 has the spare drawn again when it is needed.
            return np.zeros(shape, dtype)
        if name not in arrays and name in defaults:  # The state has gained this field since.
            return np.full(shape, defaults[name], dtype)
        if name not in arrays or arrays[name].shape != shape:
            found = f"has shape {arrays[name].shape}" if name in arrays else "is missing"
            raise ValueError(f"The checkpoint does not fit: {name} should have shape {shape}, but {found}. {_REMEDY}")
        return arrays[name].astype(dtype)

    def fill(path: Any, node: Any) -> Any:
        if is_key(node):  # Such as one that a wrapper keeps for the whole batch.
            data = jax.eval_shape(jax.random.key_data, node)
            bits: Any = stored(_name(path), data.shape, data.dtype)
            return jax.random.wrap_key_data(bits, dtype=node.dtype)
        if not _is_packed(node):
            return stored(_name(path), node.shape, node.dtype)
        columns = [stored(name, node.values.shape[:-1], node.values.dtype) for name in _column_names(path, node)]
        values: Any = np.stack(columns, axis=-1)
        return Packed(values, node.layout)

    return jax.tree.map_with_path(fill, template, is_leaf=_is_packed)


def check_nothing_is_left(arrays: Arrays, template: PyTree) -> None:
    """Refuse a stored array that belongs to one of the template's top-level entries and has no place in it."""
    places = {
        name
        for path, node in jax.tree.leaves_with_path(template, _is_packed)
        for name in (_column_names(path, node) if _is_packed(node) else [_name(path)])
    }
    entries, is_spare = {name.partition(".")[0] for name in places}, _spares_of(template)
    for name in arrays:
        if name.partition(".")[0] in entries and name not in places and not is_spare(name):
            raise ValueError(f"The checkpoint does not fit: it holds {name}, which would be dropped. {_REMEDY}")


def _spares_of(tree: PyTree) -> Callable[[str], bool]:
    """Tells whether a name is that of a part of a spare start."""
    nodes = jax.tree.leaves_with_path(tree, lambda node: isinstance(node, NativeState))
    states = [_name(path) for path, node in nodes if isinstance(node, NativeState)]
    prefixes = tuple(f"{state}.{field}." for state in states for field in ("spare", "spare_tag"))
    return lambda name: f"{name}.".startswith(prefixes)


def _defaults_in(tree: PyTree, prefix: tuple[Any, ...] = ()) -> Iterator[tuple[str, np.generic]]:
    """The names of the NamedTuples' fields whose default is one of NumPy's numbers, with that default."""
    for name, default in getattr(tree, "_field_defaults", {}).items():
        if isinstance(default, np.generic):
            yield _name((*prefix, jax.tree_util.GetAttrKey(name))), default
    for path, child in jax.tree.leaves_with_path(tree, lambda node: node is not tree):
        yield from _defaults_in(child, (*prefix, *path)) if path else ()


def _is_packed(node: Any) -> bool:
    return isinstance(node, Packed)


def _column_names(path: Any, packed: Packed[Any]) -> list[str]:
    columns = packed.layout.structure.unflatten(packed.layout.is_flag)
    return [_name((*path, *column)) for column, _ in jax.tree.leaves_with_path(columns)]


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
