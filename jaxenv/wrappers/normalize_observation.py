"""Observations with zero mean and unit variance."""

import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.arguments import check_broadcasts, check_not_negative, check_positive
from jaxenv.core.spaces import Box, Space
from jaxenv.core.spaces.containers import as_tree, map_space
from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.runtime.varying import varying_together
from jaxenv.wrappers.base import Wrapper, WrapperState
from jaxenv.wrappers.entries import ACTION_MASK
from jaxenv.wrappers.statistics import RunningStatistics


class NormalizeObservation(Wrapper):
    """Standardise each Box in the observation by running statistics that all instances share.

    The statistics count each observation that a policy acts on, and skip those that are not finite. An entry
    named `action_mask` keeps its values.

    Args:
        envs: The envs to wrap.
        clip: The largest size of a result, or None for no limit.
        epsilon: Added to the variance.
    """

    clip: float | None = field(default=10.0, static=True, kw_only=True)
    epsilon: float = field(default=1e-8, static=True, kw_only=True)
    _fixed: PyTree = field(default=None, static=False, kw_only=True, repr=False)

    uses_keys = False

    def __check_init__(self) -> None:
        check_positive("clip", math.inf if self.clip is None else self.clip)
        check_not_negative("epsilon", self.epsilon)
        boxes = [part for part in jax.tree.leaves(as_tree(self.envs.observation_space)) if isinstance(part, Box)]
        for box in boxes:
            check_broadcasts("epsilon", self.epsilon, box.shape)
        if not boxes:
            raise TypeError(
                f"NormalizeObservation needs a Box, and {self.envs.observation_space} has none. "
                "Put FlattenObservation inside it."
            )

    @property
    def observation_space(self) -> Space:
        bound = math.inf if self.clip is None else self.clip
        return map_space(
            lambda part: Box(-bound, bound, part.shape) if isinstance(part, Box) else part, self.envs.observation_space
        )

    @property
    def _observes_by_statistics(self) -> bool:
        return self._fixed is None or self.envs._observes_by_statistics

    def frozen(self, state: WrapperState, onto: VectorEnv | None = None) -> VectorEnv:
        return super().frozen(state, onto).replace(_fixed=self._statistics(state))

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset(key)
        empty = jax.tree.map(
            lambda part: RunningStatistics.empty(part.shape) if isinstance(part, Box) else None,
            as_tree(self.envs.observation_space),
        )
        statistics = varying_together(self._updated(empty, obs, True), state.inner)
        return state._replace(own=statistics), self._standardize(statistics, obs)

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        state, ts = super().step(state, actions, mask)
        statistics = self._updated(state.own, ts.obs, ts.active)
        obs, final_obs = (self._standardize(statistics, each) for each in (ts.obs, ts.final_obs))
        return state._replace(own=statistics), ts.replace(obs=obs, final_obs=final_obs)

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset_where(state, mask, key)
        statistics = self._updated(state.own, obs, jnp.asarray(mask))
        return state._replace(own=statistics), self._standardize(statistics, obs)

    def observe(self, state: WrapperState) -> PyTree:
        obs = super().observe(state)
        return self._standardize(self._statistics(state), obs)

    def _statistics(self, state: WrapperState) -> PyTree:
        return state.own if self._fixed is None else self._fixed

    def _updated(self, statistics: PyTree, obs: PyTree, mask: jax.Array | bool) -> PyTree:
        if self._fixed is not None:
            return self._fixed
        return jax.tree.map(lambda part, own: None if own is None else own.update(part, mask), obs, statistics)

    def _standardize(self, statistics: PyTree, obs: PyTree) -> PyTree:
        def standardize(part: jax.Array, own: RunningStatistics | None) -> jax.Array:
            return part if own is None else own.standardize(part, self.epsilon, self.clip).astype(jnp.float32)

        shown = jax.tree.map(standardize, obs, statistics)
        if isinstance(obs, dict) and ACTION_MASK in obs:  # Standardised, a choice that is always legal would show 0.
            shown[ACTION_MASK] = jax.tree.map(
                lambda old, new: old.astype(new.dtype), obs[ACTION_MASK], shown[ACTION_MASK]
            )
        return shown
