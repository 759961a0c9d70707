"""Actions that sometimes do not get through, after Machado et al. (2018)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core import random
from jaxenv.core.arguments import check_broadcasts, check_probability
from jaxenv.core.spaces.containers import zeros
from jaxenv.core.trees import PyTree, select
from jaxenv.core.vector import rewards_shape
from jaxenv.wrappers.base import Wrapper
from jaxenv.wrappers.hooks import INSTANCES


class LastAction(NamedTuple):
    last_action: PyTree
    has_acted: jax.Array


class StickyAction(Wrapper):
    """Sometimes carry out the last action again in place of the new one, but never on an episode's first step."""

    repeat_action_probability: float = 0.25

    def __check_init__(self) -> None:
        check_probability("repeat_action_probability", self.repeat_action_probability)
        check_broadcasts("repeat_action_probability", self.repeat_action_probability, rewards_shape(self))

    def on_reset(self, key: jax.Array, obs: PyTree) -> LastAction:
        return LastAction(zeros(self.action_space), jnp.asarray(False))

    def on_action(self, key: jax.Array, memory: LastAction, action: PyTree) -> tuple[LastAction, PyTree]:
        luck = random.uniform(key, rewards_shape(self)[1:])  # Each agent has its own.
        action = select(memory.has_acted & (luck < self._own_probability()), memory.last_action, action)
        return LastAction(action, jnp.asarray(True)), action

    def _own_probability(self) -> ArrayLike:
        if np.ndim(self.repeat_action_probability) == 0:
            return self.repeat_action_probability
        return jnp.broadcast_to(self.repeat_action_probability, rewards_shape(self))[jax.lax.axis_index(INSTANCES)]
