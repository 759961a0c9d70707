"""Actions in another range."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box
from jaxenv.core.spaces.arrays import has_finite_bounds
from jaxenv.core.struct import field
from jaxenv.wrappers.base import Wrapper
from jaxenv.wrappers.clip_action import float_actions


class RescaleAction(Wrapper):
    """Take actions from `min_action` to `max_action`, and map them linearly onto the inner Box. Does not clip."""

    min_action: Any = field(default=-1.0, static=True)
    max_action: Any = field(default=1.0, static=True)

    uses_keys = False

    def __check_init__(self) -> None:
        inner, outer = float_actions(self.envs, "RescaleAction"), self.action_space
        if not (has_finite_bounds(inner) and has_finite_bounds(outer)) or np.any(outer.low == outer.high):
            raise ValueError(
                f"RescaleAction cannot map {outer} onto {inner}. All bounds must be finite, with min_action below "
                "max_action; if ClipAction removed them, put it outside this wrapper."
            )

    @property
    def action_space(self) -> Box:
        inner = float_actions(self.envs, "RescaleAction")
        return Box(self.min_action, self.max_action, inner.shape, inner.dtype)

    def on_action(self, key: jax.Array, memory: None, action: jax.Array) -> tuple[None, jax.Array]:
        inner, outer = float_actions(self.envs, "RescaleAction"), self.action_space
        share = (action - outer.low) / (outer.high - outer.low)
        mapped = (1 - share) * inner.low + share * inner.high
        # Rounding must not carry a valid action out of the inner space.
        overshoot = mapped - jnp.clip(mapped, inner.low, inner.high)
        valid = (action >= outer.low) & (action <= outer.high)
        return memory, mapped - jax.lax.stop_gradient(jnp.where(valid, overshoot, 0))
