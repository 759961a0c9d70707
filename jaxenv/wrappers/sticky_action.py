"""Actions that sometimes do not get through, after Machado et al. (2018)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core import random
from jaxenv.core.arguments import check_broadcasts, check_probability
from jaxenv.core.spaces.containers import zeros
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select, zero_unless
from jaxenv.core.vector import VectorEnv, rewards_shape
from jaxenv.wrappers.base import Wrapper, WrapperState


class StickyState(NamedTuple):
    stream: jax.Array
    num_draws: jax.Array
    last_action: PyTree
    has_acted: jax.Array


class StickyAction(Wrapper):
    """Sometimes carry out the last action again in place of the new one, but never on an episode's first step."""

    repeat_action_probability: float = 0.25

    def _check_fields(self) -> None:
        super()._check_fields()
        check_probability("repeat_action_probability", self.repeat_action_probability)
        check_broadcasts("repeat_action_probability", self.repeat_action_probability, rewards_shape(self))

    def _start(self, key: jax.Array, inner: PyTree, obs: PyTree) -> StickyState:
        return StickyState(
            stream=random.instance_streams(key, random.Purpose.STICKY_ACTIONS + _count_sticky(self), self.num_envs),
            num_draws=jnp.zeros(self.num_envs, jnp.uint32),
            last_action=zeros(self.action_space, (self.num_envs,)),
            has_acted=jnp.zeros(self.num_envs, bool),
        )

    def _restart(self, state: WrapperState, obs: PyTree, mask: jax.Array, key: jax.Array | None) -> StickyState:
        own: StickyState = state.own
        if key is None:
            return own._replace(has_acted=own.has_acted & ~mask)
        return select(mask, self._start(key, state.inner, obs), own)

    def _step(
        self, state: WrapperState, actions: PyTree, mask: jax.Array | None
    ) -> tuple[WrapperState, VectorTimeStep]:
        own: StickyState = state.own
        shape = () if self.num_agents is None else (self.num_agents,)  # Each agent has its own luck.
        draws = jax.vmap(lambda *args: random.uniform(random.key_at(*args), shape))(own.stream, own.num_draws)
        actions = select(zero_unless(own.has_acted, draws < self.repeat_action_probability), own.last_action, actions)
        inner, ts = self.envs.step(state.inner, actions, mask)
        stepped = StickyState(own.stream, own.num_draws + 1, actions, ~ts.done)
        return WrapperState(inner, select(ts.active, stepped, own)), ts


def _count_sticky(envs: VectorEnv) -> int:
    """Stacked sticky wrappers must not share their draws."""
    return isinstance(envs, StickyAction) + _count_sticky(envs.envs) if isinstance(envs, Wrapper) else 0
