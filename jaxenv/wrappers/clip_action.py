"""Actions held inside their bounds."""

import math

import jax
import jax.numpy as jnp

from jaxenv.core.spaces import Box
from jaxenv.core.vector import VectorEnv
from jaxenv.wrappers.base import Wrapper


class ClipAction(Wrapper):
    """Accept any floats, and clip them to the inner Box."""

    uses_keys = False

    def __check_init__(self) -> None:
        float_actions(self.envs, "ClipAction")

    @property
    def action_space(self) -> Box:
        inner = float_actions(self.envs, "ClipAction")
        return Box(-math.inf, math.inf, inner.shape, inner.dtype)

    def on_action(self, key: jax.Array, memory: None, action: jax.Array) -> tuple[None, jax.Array]:
        inner = float_actions(self.envs, "ClipAction")
        return memory, jnp.clip(action, inner.low, inner.high)


def float_actions(envs: VectorEnv, wrapper_name: str) -> Box:
    """The action space, which must be a Box of floats."""
    space = envs.action_space
    if not isinstance(space, Box) or not jnp.issubdtype(space.dtype, jnp.floating):
        raise TypeError(f"{wrapper_name} is for a Box of floats, but the action space is {space}. Leave it out.")
    return space
