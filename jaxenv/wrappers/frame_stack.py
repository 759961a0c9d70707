"""The last few observations at once."""

import jax
import jax.numpy as jnp

from jaxenv.core.arguments import checked_count
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.agents import repeated_space
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.wrappers.base import Wrapper


class FrameStack(Wrapper):
    """Stack the last `stack_size` observations on a new first axis (after any agent axis), oldest first.

    An episode starts with copies of its first observation.

    >>> envs = jaxenv.wrappers.FrameStack(jaxenv.make_vec("CartPole-v1", 8), 3)
    >>> envs.reset(key)[1].shape
    (8, 3, 4)
    """

    stack_size: int

    uses_keys = False

    def __check_init__(self) -> None:
        checked_count("stack_size", self.stack_size)

    @property
    def observation_space(self) -> Space:
        return repeated_space(self.envs.observation_space, self.stack_size, self._axis)

    def on_reset(self, key: jax.Array, obs: PyTree) -> PyTree:
        return jax.tree.map(lambda part: jnp.stack([part] * self.stack_size, self._axis), obs)

    def on_step(self, key: jax.Array, memory: PyTree, ts: TimeStep) -> tuple[PyTree, TimeStep]:
        return jax.tree.map(self._push, memory, ts.obs), ts

    def on_observation(self, memory: PyTree, obs: PyTree) -> PyTree:
        return memory

    @property
    def _axis(self) -> int:
        return 0 if self.num_agents is None else 1

    def _push(self, stack: jax.Array, new: jax.Array) -> jax.Array:
        kept = jax.lax.slice_in_dim(stack, 1, None, axis=self._axis)
        return jnp.concatenate([kept, jnp.expand_dims(new, self._axis)], self._axis)
