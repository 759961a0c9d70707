"""One action for several steps."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_count
from jaxenv.core.spaces.actions import checked_actions
from jaxenv.core.struct import field, with_fields
from jaxenv.core.suggest import suggestion
from jaxenv.core.timestep import GAME_REWARD, OVER_THE_REPEATS, VectorTimeStep
from jaxenv.core.trees import PyTree, select
from jaxenv.core.vector import VectorEnv
from jaxenv.runtime import varying
from jaxenv.wrappers.base import Wrapper, WrapperState, checked_state


class ActionRepeat(Wrapper):
    """Take each action `repeats` times, or until the episode ends. Sums the rewards and reports the last step taken.

    Args:
        envs: The envs to wrap.
        repeats: The number of inner steps in one step.
        sum_info: The `info` entries that are summed like the reward. The default is "cost", if the env reports it.
    """

    repeats: int
    sum_info: Sequence[str] | None = field(default=None, static=True, kw_only=True)
    _for_loops: tuple[str, ...] = field(default=(), static=True, kw_only=True, repr=False)

    uses_keys = False

    def __check_init__(self) -> None:
        checked_count("repeats", self.repeats)
        if isinstance(self.sum_info, str):
            raise TypeError(f"sum_info must be a list of names, such as [{self.sum_info!r}].")

    def _summing(self, names: Sequence[str]) -> VectorEnv:
        summing: VectorEnv = with_fields(super()._summing(names), {"_for_loops": tuple(names)})
        return summing

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        actions, mask = checked_actions(self.action_space, actions, mask, self.num_envs)
        running = jnp.ones(self.num_envs, bool) if mask is None else mask
        inner, ts = self._repeat(checked_state(self, state).inner, actions, running)
        return state._replace(inner=inner), ts

    @jax.jit  # So that calls from plain Python compile the scan once.
    def _repeat(self, inner: PyTree, actions: PyTree, running: jax.Array) -> tuple[PyTree, VectorTimeStep]:
        def repeat(loop: tuple[PyTree, jax.Array, VectorTimeStep], _: None) -> tuple[PyTree, None]:
            inner, running, so_far = loop
            inner, ts = self._inner_step(inner, actions, running)
            return (inner, running & ~ts.done, self._merge(so_far, ts)), None

        # What a step that moves no instance reports, without compiling the inner step a second time.
        _, blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(self._inner_step, inner, actions, running))
        (inner, _, ts), _ = varying.scan(repeat, (inner, running, blank), length=self.repeats)
        return inner, ts

    def _inner_step(self, inner: PyTree, actions: PyTree, running: jax.Array) -> tuple[PyTree, VectorTimeStep]:
        """A loop's sums get entries of their own, so that the wrappers outside see the same steps as without them."""
        inner, ts = self.envs.step(inner, actions, running)
        entries = {name: ts.info[name] for name in self._for_loops if hasattr(ts.info.get(name), "dtype")}
        own = {
            OVER_THE_REPEATS + name: x.astype(float)
            for name, x in entries.items()
            if name not in self._summed(ts) or x.dtype == bool  # Flags add up to a flag.
        }
        return inner, ts.replace(info={**own, **ts.info})

    def _merge(self, so_far: VectorTimeStep, ts: VectorTimeStep) -> VectorTimeStep:
        merged = select(so_far.done, so_far, ts)
        sums = {name: jax.tree.map(jnp.add, so_far.info[name], ts.info[name]) for name in self._summed(ts)}
        # An inner normaliser goes on changing the observations of instances that have stopped.
        return merged.replace(obs=ts.obs, reward=so_far.reward + ts.reward, info={**merged.info, **sums})

    def _summed(self, ts: VectorTimeStep) -> Sequence[str]:
        for name in self.sum_info or ():
            if name not in ts.info:
                raise ValueError(
                    f"sum_info names {name!r}, which is not in the env's info. {suggestion(name, ts.info)}"
                )
        chosen = ["cost"] if self.sum_info is None else self.sum_info
        return [name for name in ts.info if name in (*chosen, GAME_REWARD) or name.startswith(OVER_THE_REPEATS)]
