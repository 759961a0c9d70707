"""Conversion to and from Gymnasium's spaces."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxenv.core.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

if TYPE_CHECKING:
    import gymnasium


def from_gymnasium(space: "gymnasium.Space[Any]") -> Space:
    """The jaxenv space with the same members. Spaces with no fixed shape are refused."""
    from gymnasium import spaces

    match space:
        case spaces.Box():
            return Box(space.low, space.high, space.shape, np.dtype(space.dtype))
        case spaces.Discrete():
            return Discrete(int(space.n), int(space.start))
        case spaces.MultiDiscrete():
            return MultiDiscrete(space.nvec, space.start)
        case spaces.MultiBinary():
            return MultiBinary(space.n)
        case spaces.Dict():
            return Dict({name: from_gymnasium(part) for name, part in space.spaces.items()})
        case spaces.Tuple():
            return Tuple(map(from_gymnasium, space.spaces))
    raise TypeError(
        f"{type(space).__name__} is not a Gymnasium space with a fixed shape. Pad it to a fixed size, "
        "and describe it with Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple."
    )


def to_gymnasium(space: Space) -> "gymnasium.Space[Any]":
    """The Gymnasium space with the same members."""
    from gymnasium import spaces

    match space:
        case Box():
            return spaces.Box(space.low.copy(), space.high.copy(), space.shape, space.dtype.type)
        case Discrete():
            return spaces.Discrete(space.n, start=space.start)
        case MultiDiscrete():
            return spaces.MultiDiscrete(space.nvec, start=space.start)
        case MultiBinary():
            return spaces.MultiBinary(space.n)
        case Dict():
            return spaces.Dict({name: to_gymnasium(part) for name, part in space.items()})
        case Tuple():
            return spaces.Tuple(map(to_gymnasium, space))
    raise TypeError(f"Expected one of jaxenv.spaces, but got {space!r}.")
