"""What every space can do."""

import abc
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import jax

from jaxenv.core.arguments import checked_key
from jaxenv.core.trees import PyTree


class Space(abc.ABC):
    """A set of observations or actions, with concrete bounds. It describes one instance."""

    # What the Gymnasium space that this one came from had and JAX cannot keep: a dtype, exact bounds or an order of
    # keys. Only `to_gymnasium` reads it, and equality ignores it.
    _gymnasium_form: Mapping[str, Any] = {}

    def sample(self, key: jax.Array, batch_shape: int | Sequence[int] = ()) -> PyTree:
        """Draw members of the space, with `batch_shape` as their leading axes. Works under `jit`."""
        return self._sample(checked_key(key), as_shape(batch_shape))

    @abc.abstractmethod
    def contains(self, x: PyTree) -> jax.Array:
        """Whether `x` is one member of the space, as a bool array. Works under `jit`; `vmap` it for a batch."""

    @abc.abstractmethod
    def conform(self, x: PyTree, name: str = "x", batch_shape: tuple[int, ...] = ()) -> PyTree:
        """`x` in the space's containers and dtypes. Refuses another structure, shape or kind of number, by `name`.

        It works under `jit`, and costs nothing there. Outside it, one discrete value that is not in the space is
        refused too.
        """

    @abc.abstractmethod
    def _sample(self, key: jax.Array, batch_shape: tuple[int, ...]) -> PyTree: ...

    @abc.abstractmethod
    def _identity(self) -> Hashable:
        """What two spaces of one type must share to be equal."""

    def _with_gymnasium_form(self, **form: Any) -> Self:
        """Record the Gymnasium form in a space that has just been made, and return that space."""
        self._gymnasium_form = form
        return self

    def __contains__(self, x: PyTree) -> bool:
        return bool(self.contains(x))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and isinstance(other, Space) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((type(self), self._identity()))


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(map(int, shape)) if isinstance(shape, Sequence) else (int(shape),)
