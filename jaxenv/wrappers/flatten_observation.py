"""Observations as vectors."""

import jax

from jaxenv.core.spaces import Space
from jaxenv.core.spaces.agents import one_agents_space, repeated_space
from jaxenv.core.spaces.containers import as_tree, from_tree
from jaxenv.core.spaces.flatten import flat_space, flatten
from jaxenv.core.struct import field
from jaxenv.core.trees import PyTree
from jaxenv.wrappers.base import Wrapper


class FlattenObservation(Wrapper):
    """Turn any observation into one float32 vector, with discrete values one-hot. With several agents, each gets one.

    A dict's entries come in its space's `order`, which is the original's for a built-in task and for a space that
    came from Gymnasium.

    Args:
        envs: The envs to wrap.
        sort_keys: Sort every dict's keys, as Shimmy does with dm_control's.
    """

    sort_keys: bool = field(default=False, kw_only=True)

    uses_keys = False

    @property
    def observation_space(self) -> Space:
        flat = flat_space(self._unflattened)
        return flat if self.num_agents is None else repeated_space(flat, self.num_agents)

    @property
    def _unflattened(self) -> Space:
        space = self.envs.observation_space
        space = from_tree(as_tree(space)) if self.sort_keys else space
        return space if self.num_agents is None else one_agents_space(space, self.num_agents)

    def on_observation(self, memory: None, obs: PyTree) -> jax.Array:
        return flatten(self._unflattened, obs)
