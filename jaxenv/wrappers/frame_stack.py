"""The last few observations at once."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.arguments import checked_count
from jaxenv.core.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import map_space
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select
from jaxenv.core.vector import check_single_agent
from jaxenv.wrappers.base import Wrapper, WrapperState


class FrameStack(Wrapper):
    """Stack the last `stack_size` observations on a new first axis, oldest first.

    An episode starts with copies of its first observation.
    """

    stack_size: int

    def _check_fields(self) -> None:
        super()._check_fields()
        checked_count("stack_size", self.stack_size)
        check_single_agent(self.envs, "FrameStack")

    @property
    def observation_space(self) -> Space:
        return map_space(self._stacked_space, self.envs.observation_space)

    def _stacked_space(self, space: ArraySpace) -> Space:
        shape = (self.stack_size, *space.shape)
        if isinstance(space, Discrete | MultiDiscrete):
            return MultiDiscrete(np.broadcast_to(space.high - space.low + 1, shape), space.low)
        return MultiBinary(shape) if isinstance(space, MultiBinary) else Box(space.low, space.high, shape, space.dtype)

    def _start(self, key: jax.Array, inner: PyTree, obs: PyTree) -> PyTree:
        return self._copies(obs)

    def _restart(self, state: WrapperState, obs: PyTree, mask: jax.Array, key: jax.Array | None) -> PyTree:
        return select(mask, self._copies(obs), state.own)

    def _observe(self, state: WrapperState) -> PyTree:
        return state.own

    def _after_step(self, state: WrapperState, ts: VectorTimeStep) -> tuple[PyTree, VectorTimeStep]:
        pushed = jax.tree.map(lambda old, new: jnp.concatenate([old[:, 1:], new[:, None]], 1), state.own, ts.final_obs)
        final_obs = select(ts.active, pushed, state.own)
        obs = select(ts.done, self._copies(ts.obs), final_obs)
        return obs, ts.replace(obs=obs, final_obs=final_obs)

    def _copies(self, obs: PyTree) -> PyTree:
        return jax.tree.map(lambda part: jnp.repeat(part[:, None], self.stack_size, axis=1), obs)
