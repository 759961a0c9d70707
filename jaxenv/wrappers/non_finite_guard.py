"""Keeping NaN and infinity away from the learner."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, all_finite, is_key, select, zero_unless
from jaxenv.core.vector import rewards_shape
from jaxenv.native.envs import ended_before_step
from jaxenv.wrappers.base import Wrapper, WrapperState, checked_state, whole_worlds


class NonFiniteGuard(Wrapper):
    """End the episode of an instance whose observation or reward is NaN or infinite, and start a new one.

    That step is reported as truncated, with reward 0, the observation before it as `final_obs`, and
    `info["non_finite"]` true. Its other `info` entries are zero. An episode that is bad from its start shows zeros
    for the bad values, and ends at its first step.
    """

    uses_keys = False

    def on_reset(self, key: jax.Array, obs: PyTree) -> jax.Array:
        """The memory is the episode's return before the step."""
        return jnp.zeros(rewards_shape(self)[1:])

    def on_observation(self, memory: jax.Array, obs: PyTree) -> PyTree:
        return finite_or_zero(obs)

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        obs_before = self.envs.observe(checked_state(self, state).inner)
        inner, ts = self.envs.step(state.inner, actions, mask)
        bad = ts.active & ~all_finite((obs_before, ts.final_obs, ts.reward, ts.episode_return), self.num_envs)
        bad = ts.active & whole_worlds(self, bad)
        inner = ended_before_step(state.inner, inner, bad.reshape(self.unwrapped.num_envs, -1).any(axis=1))
        inner, obs = self.envs.reset_where(inner, bad & ~ts.done)
        obs = finite_or_zero(obs)
        ts = ts.replace(
            obs=obs,
            final_obs=select(bad, finite_or_zero(obs_before), select(ts.done, ts.final_obs, obs)),
            reward=zero_unless(~bad, ts.reward),
            terminated=ts.terminated & ~bad,
            truncated=ts.truncated | bad,
            episode_return=select(bad, state.own, ts.episode_return),
            info={**zero_unless(~bad, dict(ts.info)), "non_finite": bad},
        )
        return WrapperState(inner, zero_unless(~ts.done, ts.episode_return)), ts


def finite_or_zero(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: x if is_key(x) else jnp.where(jnp.isfinite(x), x, jnp.zeros_like(x)), tree)
