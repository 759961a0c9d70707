"""Several agents as instances of a single-agent task."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_index, checked_mask
from jaxenv.core.env import Env
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.actions import checked_actions
from jaxenv.core.spaces.agents import one_agents_space
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select, zero_unless
from jaxenv.core.vector import VectorEnv
from jaxenv.wrappers.base import Wrapper, WrapperState, checked_state


class AgentsAsInstances(Wrapper):
    """Present N worlds of K agents as N times K single-agent instances, so that any learner trains a shared policy.

    Agent `k` of world `n` is instance `n * K + k`. Each gets its own observation, reward and return, and its world's
    flags and whole `info`. A world steps or starts anew if a mask names any of its agents.
    """

    uses_keys = False

    def __check_init__(self) -> None:
        if self.envs.num_agents is None:
            raise TypeError("AgentsAsInstances is for envs with num_agents, and these have none. Leave it out.")
        self.observation_space, self.action_space  # noqa: B018 (agents that differ are refused now)

    @property
    def num_envs(self) -> int:
        return self.envs.num_envs * self._count

    @property
    def num_agents(self) -> None:
        return None

    @property
    def observation_space(self) -> Space:
        return one_agents_space(self.envs.observation_space, self._count)

    @property
    def action_space(self) -> Space:
        return one_agents_space(self.envs.action_space, self._count)

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        state, obs = super().reset(key)
        return state, self._by_agent(obs)

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        worlds = self._by_world(checked_mask(mask, self.num_envs)).any(axis=1)
        inner, obs = self.envs.reset_where(checked_state(self, state).inner, worlds, key)
        return WrapperState(inner, ()), self._by_agent(obs)

    def instance(self, state: WrapperState, i: ArrayLike) -> tuple[Env, PyTree]:
        return super().instance(state, self._world_of(i))

    def render(self, state: WrapperState, i: ArrayLike = 0) -> jax.Array:
        return super().render(state, self._world_of(i))

    def observe(self, state: WrapperState) -> PyTree:
        return self._by_agent(super().observe(state))

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        actions, mask = checked_actions(self.action_space, actions, mask, self.num_envs)
        worlds = None if mask is None else self._by_world(mask).any(axis=1)
        inner, ts = self.envs.step(checked_state(self, state).inner, self._by_world(actions), worlds)
        own = {name: getattr(ts, name) for name in ("obs", "final_obs", "reward", "episode_return")}
        shared = {name: value for name, value in vars(ts).items() if name not in own}
        ts = VectorTimeStep(**self._by_agent(own), **self._to_each_agent(shared))
        if mask is not None:
            quiet = zero_unless(
                mask, {name: getattr(ts, name) for name in ("reward", "terminated", "truncated", "info", "status")}
            )
            ts = ts.replace(**quiet, active=mask, final_obs=select(mask, ts.final_obs, ts.obs))
        return WrapperState(inner, ()), ts

    @property
    def _count(self) -> int:
        return self.envs.num_agents or 1

    def _world_of(self, i: ArrayLike) -> ArrayLike:
        return (i if isinstance(i, jax.core.Tracer) else checked_index(i, self.num_envs)) // self._count

    def _by_world(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.reshape(self.envs.num_envs, self._count, *x.shape[1:]), tree)

    def _by_agent(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.reshape(self.num_envs, *x.shape[2:]), tree)

    def _to_each_agent(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: jnp.repeat(x, self._count, axis=0), tree)


def as_single_agents(envs: VectorEnv) -> VectorEnv:
    return envs if envs.num_agents is None else AgentsAsInstances(envs)
