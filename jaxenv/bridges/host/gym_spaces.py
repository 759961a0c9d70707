"""Gym's and Gymnasium's spaces, on the host."""

import reprlib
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
        return spaces.Discrete(int(space.n), start=int(getattr(space, "start", 0)), dtype=_dtype_of(space))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec, space.dtype, start=getattr(space, "start", None))
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Dict" in kinds:
        return dict_like(space, {key: plain_space(part, f"{name}[{key!r}]") for key, part in space.spaces.items()})
    if "Tuple" in kinds:
        return spaces.Tuple([plain_space(part, f"{name}[{i}]") for i, part in enumerate(space.spaces)])
    raise TypeError(f"{name} is a {type(space).__name__}, which is not a space with a fixed shape. {_mend_for(name)}")


def _dtype_of(discrete: Any) -> Any:
    dtype = np.dtype(getattr(discrete, "dtype", None))
    return dtype if dtype.kind in "iu" else np.int64


def _mend_for(name: str) -> str:
    fixed = "encode it as numbers, pad those to a fixed size, and describe them with a Box or a discrete space."
    if not name.startswith("observation_space['"):
        return f"Wrap the env to {fixed}"
    return (
        "If the policy can do without it, drop it: pass a function that returns "
        f"gymnasium.wrappers.FilterObservation(env, keys_to_keep). Otherwise wrap the env to {fixed}"
    )


def dict_like(original: Any, parts: Mapping[Any, GymSpace]) -> spaces.Dict:
    """A Dict of these parts in their order, which Gymnasium's wrappers go on to sort only if they would `original`."""
    space = spaces.Dict(list(parts.items()))
    space.sort_keys = getattr(original, "sort_keys", True)
    return space


def space_like(example: Any, name: str) -> GymSpace:
    """The space that `example` is, or the widest one whose members look like it."""
    if hasattr(example, "sample") and not hasattr(example, "__array__"):  # A pandas Series has both.
        return plain_space(example, name)
    if isinstance(example, Mapping):
        return spaces.Dict({key: space_like(part, f"{name}[{key!r}]") for key, part in example.items()})
    array = as_array(example, name)
    if array.dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, array.shape, array.dtype.type)
    if array.dtype.kind in "iu":
        return spaces.Box(np.iinfo(array.dtype).min, np.iinfo(array.dtype).max, array.shape, array.dtype.type)
    if array.dtype.kind == "b":
        return spaces.Box(0, 1, array.shape, array.dtype.type)
    raise TypeError(f"{name} is {example!r}, and JAX can hold only numbers and arrays of them. Leave it out.")


def as_array(value: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        is_pair = name == "obs" and isinstance(value, tuple) and len(value) == 2
        mend = "If this is reset's (obs, info), make info a dict." if is_pair else "Pad them, or leave it out."
        raise ValueError(f"{name} is {reprlib.repr(value)}, whose parts differ in shape. {mend}") from None


def covers(space: GymSpace, other: GymSpace) -> bool:
    """Whether `space` has the arrays of `other`, with bounds that are no narrower."""
    ours, theirs = dict(leaves(space)), dict(leaves(other))
    return ours.keys() == theirs.keys() and all(_covers_array(ours[path], theirs[path]) for path in ours)


def _covers_array(space: GymSpace, other: GymSpace) -> bool:
    if type(space) is not type(other) or space.shape != other.shape or _kind(space) != _kind(other):
        return False
    (low, high), (other_low, other_high) = _bounds(space), _bounds(other)
    return bool(np.all(low <= other_low) and np.all(other_high <= high))


def _kind(space: GymSpace) -> str:
    return np.dtype(space.dtype).kind


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return space.start, space.start + ((space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1)
    return (space.low, space.high) if isinstance(space, spaces.Box) else (0, 1)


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
    return in_own_dtype(space, next(arrays))


def in_own_dtype(space: GymSpace, array: np.ndarray) -> np.ndarray:
    """A copy in the space's dtype.

    JAX rounds a float64 Box's bounds, so a value at one of those is put back within the true bound.
    """
    own = array.astype(space.dtype)
    if array.dtype.kind != "f" or array.itemsize >= own.itemsize or not isinstance(space, spaces.Box):
        return own
    if not ((own < space.low) | (own > space.high)).any():
        return own
    within = np.clip(own, space.low, space.high)
    with np.errstate(over="ignore"):
        return np.where(within.astype(array.dtype) == array, within, own)


def members(batch: Any) -> Iterator[Any]:
    """The rows of a batch in nested containers."""
    if isinstance(batch, dict):
        return (dict(zip(batch, row, strict=True)) for row in members(tuple(batch.values())))
    return zip(*map(members, batch), strict=True) if isinstance(batch, tuple) else iter(batch)
