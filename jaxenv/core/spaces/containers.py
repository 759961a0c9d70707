"""Spaces made of other spaces."""

from collections.abc import Callable, Hashable, ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, Self

import jax
import jax.numpy as jnp

from jaxenv.core.spaces.arrays import ArraySpace, Box
from jaxenv.core.spaces.base import Space
from jaxenv.core.trees import PyTree


class Dict(Space):
    """Dicts with a space for each key. Keys are sorted, as they are in every JAX pytree.

    Attributes:
        order: The keys as `FlattenObservation` and `to_dm_env` lay them out. They are sorted too, unless the space
            came from `Dict.ordered` or from Gymnasium. Equality ignores it.
    """

    def __init__(self, spaces: Mapping[str, Space] | None = None, /, **named_spaces: Space) -> None:
        given = {**(spaces or {}), **named_spaces}
        self.spaces = {name: _checked_space(given[name]) for name in sorted(given)}
        self.order = tuple(self.spaces)

    @classmethod
    def ordered(cls, spaces: Mapping[str, Space]) -> Self:
        """A Dict whose `order` is that of `spaces`.

        >>> Dict, Discrete = jaxenv.spaces.Dict, jaxenv.spaces.Discrete
        >>> space = Dict.ordered({"position": Discrete(9), "goal": Discrete(9)})
        >>> space.order, list(space)
        (('position', 'goal'), ['goal', 'position'])
        """
        space = cls(spaces)
        space.order = tuple(spaces)
        return space

    def contains(self, x: PyTree) -> jax.Array:
        if not self._has_same_keys(x):
            return jnp.asarray(False)
        return jnp.array([space.contains(x[name]) for name, space in self.items()], bool).all()

    def _sample(self, key: jax.Array, batch_shape: tuple[int, ...]) -> dict[str, PyTree]:
        keys = jax.random.split(key, len(self))
        return {name: space._sample(keys[i], batch_shape) for i, (name, space) in enumerate(self.items())}

    def conform(self, x: PyTree, name: str = "x", batch_shape: tuple[int, ...] = ()) -> dict[str, PyTree]:
        if not self._has_same_keys(x):
            got = f"the keys {list(x)}" if isinstance(x, Mapping) else f"a {type(x).__name__}"
            raise TypeError(f"{name} must be a dict with the keys {list(self)}, but got {got}.")
        return {key: space.conform(x[key], f"{name}[{key!r}]", batch_shape) for key, space in self.items()}

    def _has_same_keys(self, x: PyTree) -> bool:
        return isinstance(x, Mapping) and set(x) == set(self)

    def _identity(self) -> Hashable:
        return tuple(self.items())

    def keys(self) -> KeysView[str]:
        return self.spaces.keys()

    def values(self) -> ValuesView[Space]:
        return self.spaces.values()

    def items(self) -> ItemsView[str, Space]:
        return self.spaces.items()

    def __getitem__(self, name: str) -> Space:
        return self.spaces[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.spaces)

    def __len__(self) -> int:
        return len(self.spaces)

    def __repr__(self) -> str:
        return f"Dict({self.spaces})"


class Tuple(Space):
    """Tuples with a space for each position."""

    def __init__(self, spaces: Iterable[Space]) -> None:
        self.spaces = tuple(map(_checked_space, spaces))

    def contains(self, x: PyTree) -> jax.Array:
        if not self._has_same_length(x):
            return jnp.asarray(False)
        return jnp.array([space.contains(part) for space, part in zip(self, x, strict=True)], bool).all()

    def _sample(self, key: jax.Array, batch_shape: tuple[int, ...]) -> tuple[PyTree, ...]:
        keys = jax.random.split(key, len(self))
        return tuple(space._sample(keys[i], batch_shape) for i, space in enumerate(self))

    def conform(self, x: PyTree, name: str = "x", batch_shape: tuple[int, ...] = ()) -> tuple[PyTree, ...]:
        if not self._has_same_length(x):
            got = f"{len(x)} entries" if isinstance(x, tuple | list) else f"a {type(x).__name__}"
            raise TypeError(f"{name} must be a tuple of {len(self)} entries, but got {got}.")
        return tuple(space.conform(x[i], f"{name}[{i}]", batch_shape) for i, space in enumerate(self))

    def _has_same_length(self, x: PyTree) -> bool:
        return isinstance(x, tuple | list) and len(x) == len(self)

    def _identity(self) -> Hashable:
        return self.spaces

    def __getitem__(self, index: int) -> Space:
        return self.spaces[index]

    def __iter__(self) -> Iterator[Space]:
        return iter(self.spaces)

    def __len__(self) -> int:
        return len(self.spaces)

    def __repr__(self) -> str:
        return f"Tuple({self.spaces})"


def as_tree(space: Space) -> PyTree:
    """The array spaces inside `space`, in a pytree shaped like its members."""
    if isinstance(space, Dict):
        return {name: as_tree(part) for name, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(map(as_tree, space))
    return space


def from_tree(tree: PyTree) -> Space:
    """The inverse of `as_tree`."""
    if isinstance(tree, Mapping):
        return Dict({name: from_tree(part) for name, part in tree.items()})
    if isinstance(tree, Sequence):
        return Tuple(map(from_tree, tree))
    return _checked_space(tree)


def map_space(function: Callable[[ArraySpace], Space], space: Space) -> Space:
    """Replace each array space inside `space`."""
    if isinstance(space, Dict):
        parts = {name: map_space(function, space[name]) for name in space.order}
        return Dict.ordered(parts)._with_gymnasium_form(**space._gymnasium_form)
    if isinstance(space, Tuple):
        return Tuple(map_space(function, part) for part in space)
    return from_tree(jax.tree.map(function, space))


def widest_space(example: PyTree) -> Space:
    """The space of everything with the example's structure, shapes and dtypes."""

    def box(array: Any) -> Box:
        low, high = (0, 1) if array.dtype == bool else (-jnp.inf, jnp.inf)
        return Box(low, high, array.shape, array.dtype)

    return from_tree(jax.tree.map(box, example))


def zeros(space: Space, batch_shape: tuple[int, ...] = ()) -> PyTree:
    """Zeros with the structure, shapes and dtypes of the space's members."""
    return jax.tree.map(lambda part: jnp.zeros(batch_shape + part.shape, part.dtype), as_tree(space))


def _checked_space(space: Any) -> Space:
    if not isinstance(space, Space):
        raise TypeError(
            f"Expected one of jaxenv.spaces, but got {space!r}. "
            "A Gymnasium space converts with jaxenv.spaces.from_gymnasium."
        )
    return space


def brief(space: Space) -> str:
    """A description of the space in a few words, whatever its size."""
    if isinstance(space, Dict | Tuple):
        return f"{type(space).__name__} of {len(space)}"
    if isinstance(space, ArraySpace) and (isinstance(space, Box) or len(str(space)) > 40 or "\n" in str(space)):
        return f"{type(space).__name__}{space.shape}"
    return str(space)
