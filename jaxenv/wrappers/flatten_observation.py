"""Observations as vectors."""

import jax

from jaxenv.core.spaces import Space
from jaxenv.core.spaces.agents import one_agents_space, repeated_space
from jaxenv.core.spaces.flatten import flat_space, flatten
from jaxenv.core.trees import PyTree
from jaxenv.wrappers.base import Wrapper


class FlattenObservation(Wrapper):
    """Turn any observation into one float32 vector: dict entries in sorted order, discrete values one-hot.

    With several agents, each gets a vector.
    """

    uses_keys = False

    @property
    def observation_space(self) -> Space:
        flat = flat_space(self._unflattened)
        return flat if self.num_agents is None else repeated_space(flat, self.num_agents)

    @property
    def _unflattened(self) -> Space:
        space = self.envs.observation_space
        return space if self.num_agents is None else one_agents_space(space, self.num_agents)

    def on_observation(self, memory: None, obs: PyTree) -> jax.Array:
        return flatten(self._unflattened, obs)
