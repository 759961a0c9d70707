"""Gym's and Gymnasium's spaces, on the host."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

GymSpace: TypeAlias = spaces.Space[Any]
Path: TypeAlias = tuple[Any, ...]


def plain_space(space: Any, name: str) -> GymSpace:
    """A Gymnasium space with the same members as one of any Gym version, or of a subclass."""
    kinds = {cls.__name__ for cls in type(space).__mro__}
    if "Box" in kinds:
        low, high = (np.broadcast_to(bound, space.shape).astype(space.dtype) for bound in (space.low, space.high))
        return spaces.Box(low, high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(int(space.n), start=int(getattr(space, "start", 0)))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec, space.dtype, start=getattr(space, "start", None))
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Dict" in kinds:
        return spaces.Dict([(key, plain_space(part, f"{name}[{key!r}]")) for key, part in space.spaces.items()])
    if "Tuple" in kinds:
        return spaces.Tuple([plain_space(part, f"{name}[{i}]") for i, part in enumerate(space.spaces)])
    raise TypeError(
        f"{name} is a {type(space).__name__}, which is not a space with a fixed shape. Wrap the env to pad it to a "
        "fixed size, and describe that with Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple."
    )


def space_like(example: Any, name: str) -> GymSpace:
    """The space that `example` is, or the widest one whose members look like it."""
    if hasattr(example, "sample"):
        return plain_space(example, name)
    if isinstance(example, Mapping):
        return spaces.Dict({key: space_like(part, f"{name}[{key!r}]") for key, part in example.items()})
    array = np.asarray(example)
    if array.dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, array.shape, array.dtype.type)
    if array.dtype.kind in "iu":
        return spaces.Box(np.iinfo(array.dtype).min, np.iinfo(array.dtype).max, array.shape, array.dtype.type)
    if array.dtype.kind == "b":
        return spaces.Box(0, 1, array.shape, array.dtype.type)
    raise TypeError(f"{name} is {example!r}, and JAX can hold only numbers and arrays of them. Leave it out.")


def leaves(space: GymSpace, path: Path = ()) -> Iterator[tuple[Path, GymSpace]]:
    """The array spaces inside `space` with the keys that lead to them, in the order of a JAX pytree."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in sorted(space.spaces.items()) if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def as_batch(space: GymSpace, arrays: Iterator[np.ndarray]) -> Any:
    """New arrays in the space's containers and dtypes, from one for each leaf."""
    if isinstance(space, spaces.Dict):
        parts = {key: as_batch(space[key], arrays) for key in sorted(space.spaces)}
        return {key: parts[key] for key in space.spaces}
    if isinstance(space, spaces.Tuple):
        return tuple(as_batch(part, arrays) for part in space)
    return next(arrays).astype(space.dtype)


def members(batch: Any) -> Iterator[Any]:
    """The rows of a batch in nested containers."""
    if isinstance(batch, dict):
        return (dict(zip(batch, row, strict=True)) for row in members(tuple(batch.values())))
    return zip(*map(members, batch), strict=True) if isinstance(batch, tuple) else iter(batch)
