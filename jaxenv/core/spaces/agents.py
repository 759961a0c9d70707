"""The agent axis, which leads every array of a space for several agents."""

import numpy as np

from jaxenv.core.spaces.arrays import ArraySpace, Box, Discrete, MultiBinary, MultiDiscrete
from jaxenv.core.spaces.base import Space
from jaxenv.core.spaces.containers import map_space


def one_agents_space(space: Space, num_agents: int) -> Space:
    """The space without its agent axis. All agents must have the same."""

    def first(part: ArraySpace) -> Space:
        check_agent_axis(part, num_agents)
        low, high = part.low[0], part.high[0]
        if (part.low != low).any() or (part.high != high).any():
            raise ValueError(f"The agents have different bounds in {part}, so they cannot share a policy. Widen them.")
        form = {name: value[0] if name in ("low", "high") else value for name, value in part._gymnasium_form.items()}
        if isinstance(part, MultiDiscrete):
            own = MultiDiscrete(high - low + 1, low) if low.ndim else Discrete(int(high - low + 1), int(low))
            return own._with_gymnasium_form(**form)
        if isinstance(part, MultiBinary):
            return MultiBinary(low.shape if low.ndim > 1 else len(low)) if low.ndim else Box(0, 1, (), part.dtype)
        return Box(low, high, low.shape, part.dtype)._with_gymnasium_form(**form)

    return map_space(first, space)


def repeated_space(space: Space, count: int, axis: int = 0) -> Space:
    """The space of `count` members stacked on a new axis."""

    def repeated(part: ArraySpace) -> Space:
        low, high = (np.stack([bound] * count, axis) for bound in (part.low, part.high))
        if isinstance(part, Discrete | MultiDiscrete):
            return MultiDiscrete(high - low + 1, low)
        return MultiBinary(low.shape) if isinstance(part, MultiBinary) else Box(low, high, low.shape, part.dtype)

    return map_space(repeated, space)


def check_agent_axis(part: ArraySpace, num_agents: int) -> None:
    if part.shape[:1] != (num_agents,):
        raise ValueError(
            f"with num_agents={num_agents}, every array in a space needs a first axis of that length, but {part} has "
            f"shape {part.shape}. For a Discrete(n) each, use MultiDiscrete([n] * {num_agents})."
        )
