"""Keeping NaN and infinity away from the learner."""

import jax
import jax.numpy as jnp

from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, all_finite, is_key, select, zero_unless
from jaxenv.core.vector import zero_rewards
from jaxenv.native.envs import ended_before_step
from jaxenv.wrappers.base import Wrapper, WrapperState


class NonFiniteGuard(Wrapper):
    """End the episode of an instance whose observation or reward is NaN or infinite, and start a new one.

    That step is reported as truncated, with reward 0, the observation before it as `final_obs`, and
    `info["non_finite"]` true. Its other `info` entries are zero. An episode that is bad from its start shows zeros
    for the bad values, and ends at its first step.
    """

    # The wrapper's own state is each episode's return before the step.

    def _start(self, key: jax.Array, inner: PyTree, obs: PyTree) -> jax.Array:
        return zero_rewards(self)

    def _restart(self, state: WrapperState, obs: PyTree, mask: jax.Array, key: jax.Array | None) -> jax.Array:
        return zero_unless(~mask, state.own)

    def _observe(self, state: WrapperState) -> PyTree:
        return jax.tree.map(_finite_or_zero, self.envs.observe(state.inner))

    def _env_states(self, state: WrapperState, final: bool) -> PyTree:
        return jax.tree.map(_finite_or_zero, super()._env_states(state, final))

    def _step(
        self, state: WrapperState, actions: PyTree, mask: jax.Array | None
    ) -> tuple[WrapperState, VectorTimeStep]:
        obs_before = self.envs.observe(state.inner)
        inner, ts = self.envs.step(state.inner, actions, mask)
        bad = ts.active & ~all_finite((obs_before, ts.final_obs, ts.reward, ts.episode_return), self.num_envs)
        bad_worlds = bad.reshape(self._base.num_envs, -1).any(axis=1)  # Agents as instances start anew together.
        bad = ts.active & jnp.repeat(bad_worlds, self.num_envs // len(bad_worlds))
        inner, obs = self.envs.reset_where(ended_before_step(state.inner, inner, bad_worlds), bad & ~ts.done)
        obs = jax.tree.map(_finite_or_zero, obs)
        ts = ts.replace(
            obs=obs,
            final_obs=select(bad, jax.tree.map(_finite_or_zero, obs_before), select(ts.done, ts.final_obs, obs)),
            reward=zero_unless(~bad, ts.reward),
            terminated=ts.terminated & ~bad,
            truncated=ts.truncated | bad,
            episode_return=select(bad, state.own, ts.episode_return),
            info={**zero_unless(~bad, dict(ts.info)), "non_finite": bad},
        )
        return WrapperState(inner, zero_unless(~ts.done, ts.episode_return)), ts


def _finite_or_zero(leaf: jax.Array) -> jax.Array:
    return leaf if is_key(leaf) else jnp.where(jnp.isfinite(leaf), leaf, jnp.zeros_like(leaf))
