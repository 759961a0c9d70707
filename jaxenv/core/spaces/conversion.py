"""Conversion to and from Gymnasium's spaces."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxenv.core.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

if TYPE_CHECKING:
    import gymnasium


def from_gymnasium(space: "gymnasium.Space[Any]") -> Space:
    """The jaxenv space with the same members, in JAX's dtypes and with sorted keys. It must have a fixed shape."""
    from gymnasium import spaces

    match space:
        case spaces.Box():
            return _from_box(space)
        case spaces.Discrete():
            return Discrete(int(space.n), int(space.start))._with_gymnasium_form(dtype=space.dtype)
        case spaces.MultiDiscrete():
            return MultiDiscrete(space.nvec, space.start)._with_gymnasium_form(dtype=space.dtype)
        case spaces.MultiBinary():
            return MultiBinary(space.n)
        case spaces.Dict():
            parts = {name: from_gymnasium(part) for name, part in space.spaces.items()}
            form = {"order": tuple(parts), "sort_keys": getattr(space, "sort_keys", True)}
            return Dict.ordered(parts)._with_gymnasium_form(**form)
        case spaces.Tuple():
            return Tuple(map(from_gymnasium, space.spaces))
    raise TypeError(
        f"{type(space).__name__} is not a Gymnasium space with a fixed shape. Drop it, or pad it to a fixed size "
        "and describe it with Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple."
    )


def to_gymnasium(space: Space) -> "gymnasium.Space[Any]":
    """The Gymnasium space with the same members. One that came from there gets its dtypes, bounds and order back."""
    from gymnasium import spaces

    form = getattr(space, "_gymnasium_form", {})
    match space:
        case Box():
            low, high = np.array(form.get("low", space.low)), np.array(form.get("high", space.high))
            return spaces.Box(low, high, space.shape, low.dtype.type)
        case Discrete():
            return spaces.Discrete(space.n, start=space.start, dtype=form.get("dtype", np.int64))
        case MultiDiscrete():
            return spaces.MultiDiscrete(space.nvec, form.get("dtype", np.int64), start=space.start)
        case MultiBinary():
            return spaces.MultiBinary(space.n)
        case Dict():
            theirs = spaces.Dict([(name, to_gymnasium(space[name])) for name in form.get("order", space)])
            theirs.sort_keys = form.get("sort_keys", True)  # For the spaces that Gymnasium's wrappers derive from it.
            return theirs
        case Tuple():
            return spaces.Tuple(map(to_gymnasium, space))
    raise TypeError(f"Expected one of jaxenv.spaces, but got {space!r}.")


def _from_box(theirs: "gymnasium.spaces.Box") -> Box:
    box = Box(theirs.low, theirs.high, theirs.shape, np.dtype(theirs.dtype))
    if box.dtype == theirs.dtype:
        return box
    if box.dtype.kind != "f" and ((box.low > theirs.high) | (box.high < theirs.low)).any():
        raise ValueError(f"No member of {theirs} fits in {box.dtype}. Turn on jax_enable_x64, or shift its values.")
    return box._with_gymnasium_form(low=theirs.low.copy(), high=theirs.high.copy())
