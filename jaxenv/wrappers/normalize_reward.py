"""Rewards scaled so that discounted returns have unit variance."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.arguments import check_broadcasts, check_not_negative, check_positive, check_probability
from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select, zero_unless
from jaxenv.core.vector import VectorEnv, rewards_shape, zero_rewards
from jaxenv.runtime.varying import varying_together
from jaxenv.wrappers.base import Wrapper, WrapperState
from jaxenv.wrappers.statistics import RunningStatistics


class RewardState(NamedTuple):
    statistics: RunningStatistics
    discounted_return: jax.Array


class NormalizeReward(Wrapper):
    """Divide rewards by the running standard deviation of the discounted return. `episode_return` stays raw.

    Args:
        envs: The envs to wrap.
        gamma: The discount.
        clip: The largest size of a result, or None for no limit.
        epsilon: Added to the variance.
    """

    gamma: float = 0.99
    clip: float | None = field(default=10.0, static=True, kw_only=True)
    epsilon: float = field(default=1e-8, static=True, kw_only=True)
    _fixed: RunningStatistics | None = field(default=None, static=False, kw_only=True, repr=False)

    uses_keys = False

    def __check_init__(self) -> None:
        check_probability("gamma", self.gamma)
        check_not_negative("epsilon", self.epsilon)
        check_broadcasts("gamma", self.gamma, rewards_shape(self))
        check_broadcasts("epsilon", self.epsilon, rewards_shape(self))
        check_positive("clip", math.inf if self.clip is None else self.clip)

    def frozen(self, state: WrapperState, onto: VectorEnv | None = None) -> VectorEnv:
        return super().frozen(state, onto).replace(_fixed=self._statistics(state))

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset(key)
        zeros = zero_rewards(self)
        own = RewardState(self._fixed or RunningStatistics.empty(zeros.shape[1:]), zeros)
        return state._replace(own=varying_together(own, state.inner)), obs

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        state, ts = super().step(state, actions, mask)
        statistics, before = state.own
        returns = select(ts.active, self.gamma * before + ts.reward, before)
        statistics = self._fixed or statistics.update(returns, ts.active)
        returns = zero_unless(~ts.done, jnp.where(jnp.isfinite(returns), returns, 0))
        reward = statistics.scale(ts.reward, self.epsilon, self.clip)
        return state._replace(own=RewardState(statistics, returns)), ts.replace(reward=reward)

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset_where(state, mask, key)
        returns = zero_unless(~jnp.asarray(mask), state.own.discounted_return)
        return state._replace(own=RewardState(state.own.statistics, returns)), obs

    def _statistics(self, state: WrapperState) -> RunningStatistics:
        statistics: RunningStatistics = self._fixed or state.own.statistics
        return statistics
