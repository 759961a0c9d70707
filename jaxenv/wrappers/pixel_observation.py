"""Pictures as observations."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_image_size
from jaxenv.core.spaces import Box
from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import Style
from jaxenv.render.canvas import in_grey
from jaxenv.runtime.varying import varying_together
from jaxenv.runtime.xla import any_in_batch
from jaxenv.wrappers import layers
from jaxenv.wrappers.base import Wrapper, WrapperState, checked_state, whole_worlds


class PixelObservation(Wrapper):
    """Observe the env's rendering, as uint8 of shape [height, width, 3], or [height, width] in grey.

    With several agents, each gets the same picture.

    Args:
        envs: The envs to wrap.
        size: The (height, width) to draw at. Left out, it is the env's own.
        grayscale: Whether to drop the colour.
    """

    size: tuple[int, int] | None = field(default=None, static=True)
    grayscale: bool = field(default=False, kw_only=True)

    uses_keys = False

    def __check_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", checked_image_size("size", self.size))
        # The last picture of an episode shows a state that auto-reset would throw away.
        object.__setattr__(self, "envs", layers.keeping_final_states(self.envs))
        self.observation_space  # noqa: B018 (an env that cannot be drawn fails now, not at the first reset)

    @property
    def observation_space(self) -> Box:
        frames = jax.eval_shape(lambda: self._draw(self.envs.reset(jax.random.key(0))[0]))
        return Box(0, 255, frames.shape[1:], np.uint8)

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, _ = super().reset(key)
        obs = varying_together(self._draw(state.inner), state.inner)
        return state._replace(own=obs), obs

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        state, ts = super().step(state, actions, mask)
        obs = self._draw(state.inner)
        final_obs = self._redraw(state.inner, ts.done, obs, final=True)
        return state._replace(own=obs), ts.replace(obs=obs, final_obs=final_obs)

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        state, _ = super().reset_where(state, mask, key)
        obs = self._redraw(state.inner, whole_worlds(self, jnp.asarray(mask)), state.own, final=False)
        return state._replace(own=obs), obs

    def observe(self, state: WrapperState) -> PyTree:
        return checked_state(self, state).own

    @jax.jit(static_argnames="final")
    def _redraw(self, inner: PyTree, mask: jax.Array, frames: jax.Array, final: bool) -> jax.Array:
        """Replace the frames in the mask. Costs nothing if there are none."""
        redrawn: jax.Array = jax.lax.cond(
            any_in_batch(mask),
            lambda: layers.redrawn(self.envs, inner, self._style, final, mask, frames),
            lambda: frames,
        )
        return redrawn

    @jax.jit
    def _draw(self, inner: PyTree) -> jax.Array:
        return layers.frames(self.envs, inner, self._style)

    @property
    def _style(self) -> Style:
        return Style(self.size, _Finish(self.grayscale, self.num_agents))


@dataclasses.dataclass(frozen=True)
class _Finish:
    grayscale: bool
    num_agents: int | None

    def __call__(self, draw: Callable[[], jax.Array]) -> jax.Array:
        frame = in_grey(draw) if self.grayscale else draw()
        return frame if self.num_agents is None else jnp.repeat(frame[None], self.num_agents, axis=0)
