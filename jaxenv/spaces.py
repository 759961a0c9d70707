"""Sets of observations and actions, which can be sampled and tested under `jit`."""

from jaxenv.core.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple
from jaxenv.core.spaces.conversion import from_gymnasium, to_gymnasium

__all__ = [
    "Box",
    "Dict",
    "Discrete",
    "MultiBinary",
    "MultiDiscrete",
    "Space",
    "Tuple",
    "from_gymnasium",
    "to_gymnasium",
]
