"""Sets of observations and actions."""

from jaxenv.core.spaces.arrays import Box, Discrete, MultiBinary, MultiDiscrete
from jaxenv.core.spaces.base import Space
from jaxenv.core.spaces.containers import Dict, Tuple

__all__ = ["Box", "Dict", "Discrete", "MultiBinary", "MultiDiscrete", "Space", "Tuple"]
