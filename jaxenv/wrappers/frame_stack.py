"""The last few observations at once."""

import jax
import jax.numpy as jnp

from jaxenv.core.arguments import checked_count
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.agents import repeated_space
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select
from jaxenv.wrappers.base import Wrapper, WrapperState


class FrameStack(Wrapper):
    """Stack the last `stack_size` observations on a new first axis (after any agent axis), oldest first.

    An episode starts with copies of its first observation.
    """

    stack_size: int

    def _check_fields(self) -> None:
        super()._check_fields()
        checked_count("stack_size", self.stack_size)

    @property
    def observation_space(self) -> Space:
        return repeated_space(self.envs.observation_space, self.stack_size, self._axis - 1)

    @property
    def _axis(self) -> int:
        """Of the stack, in a batch."""
        return 1 if self.num_agents is None else 2

    def _start(self, key: jax.Array, inner: PyTree, obs: PyTree) -> PyTree:
        return self._copies(obs)

    def _restart(self, state: WrapperState, obs: PyTree, mask: jax.Array, key: jax.Array | None) -> PyTree:
        return select(mask, self._copies(obs), state.own)

    def _observe(self, state: WrapperState) -> PyTree:
        return state.own

    def _after_step(self, state: WrapperState, ts: VectorTimeStep) -> tuple[PyTree, VectorTimeStep]:
        final_obs = select(ts.active, jax.tree.map(self._push, state.own, ts.final_obs), state.own)
        obs = select(ts.done, self._copies(ts.obs), final_obs)
        return obs, ts.replace(obs=obs, final_obs=final_obs)

    def _copies(self, obs: PyTree) -> PyTree:
        return jax.tree.map(lambda part: jnp.stack([part] * self.stack_size, self._axis), obs)

    def _push(self, stack: jax.Array, new: jax.Array) -> jax.Array:
        kept = jax.lax.slice_in_dim(stack, 1, None, axis=self._axis)
        return jnp.concatenate([kept, jnp.expand_dims(new, self._axis)], self._axis)
