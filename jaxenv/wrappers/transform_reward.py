"""Rewards passed through a function."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, zero_unless
from jaxenv.wrappers.base import Wrapper, WrapperState


class TransformReward(Wrapper):
    """Apply a function to each instance's reward. `episode_return` stays raw."""

    function: Callable[[jax.Array], jax.Array] = field(static=True)

    def _check_fields(self) -> None:
        super()._check_fields()
        if not callable(self.function):
            raise TypeError(f"TransformReward needs a function of one reward, but got {self.function!r}.")

    def _after_step(self, state: WrapperState, ts: VectorTimeStep) -> tuple[PyTree, VectorTimeStep]:
        reward = jnp.asarray(jax.vmap(self.function)(ts.reward), float)
        if reward.shape != ts.reward.shape:
            raise ValueError(f"The new reward must have shape {ts.reward.shape[1:]}, but has {reward.shape[1:]}.")
        return state.own, ts.replace(reward=zero_unless(ts.active, reward))
