"""What the wrappers share."""

import abc
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_key, checked_mask
from jaxenv.core.env import Env
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.base import conform
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.runtime.varying import varying_together

T = TypeVar("T")


class WrapperState(NamedTuple):
    inner: PyTree
    own: PyTree


class Wrapper(VectorEnv):
    """Checks the arguments and passes everything on unchanged. A subclass overrides the private hooks it needs."""

    envs: VectorEnv

    def _check_fields(self) -> None:
        check_vector_env(self.envs, f"{type(self).__name__}'s first argument")

    @property
    def num_envs(self) -> int:
        return self.envs.num_envs

    @property
    def num_agents(self) -> int | None:
        return self.envs.num_agents

    @property
    def observation_space(self) -> Space:
        return self.envs.observation_space

    @property
    def action_space(self) -> Space:
        return self.envs.action_space

    @property
    def max_episode_steps(self) -> int | None:
        return self.envs.max_episode_steps

    @property
    def mesh(self) -> Mesh | None:
        return self.envs.mesh

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        key = checked_key(key)
        inner, obs = self.envs.reset(key)
        state = WrapperState(inner, varying_together(self._start(key, inner, obs), inner))
        return state, self._observe(state)

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        actions = conform(self.action_space, actions, "actions", (self.num_envs,))
        mask = None if mask is None else checked_mask(mask, self.num_envs)
        return self._step(self._checked(state), actions, mask)

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        mask = checked_mask(mask, self.num_envs)
        inner, obs = self.envs.reset_where(self._checked(state).inner, mask, key)
        state = WrapperState(inner, self._restart(WrapperState(inner, state.own), obs, mask, key))
        return state, self._observe(state)

    def observe(self, state: WrapperState) -> PyTree:
        return self._observe(self._checked(state))

    def instance(self, state: WrapperState, i: ArrayLike) -> tuple[Env, PyTree]:
        return self.envs.instance(self._checked(state).inner, i)

    def render(self, state: WrapperState, i: ArrayLike = 0) -> jax.Array:
        return self.envs.render(self._checked(state).inner, i)

    def frozen(self, state: WrapperState, onto: VectorEnv | None = None) -> VectorEnv:
        return self.replace(envs=self.envs.frozen(self._checked(state).inner, onto))

    def close(self) -> None:
        self.envs.close()

    @property
    def _base(self) -> VectorEnv:
        return self.envs._base

    def _run(self, compute: Callable[[], T]) -> T:
        return self.envs._run(compute)

    def _keeping_final_states(self) -> VectorEnv:
        return self.replace(envs=self.envs._keeping_final_states())

    def _env_states(self, state: WrapperState, final: bool) -> PyTree:
        return self.envs._env_states(state.inner, final)

    def _render_final(self, state: WrapperState, i: ArrayLike) -> jax.Array:
        return self.envs._render_final(state.inner, i)

    def _frames(self, state: WrapperState, size: tuple[int, int] | None, final: bool) -> jax.Array:
        return self.envs._frames(state.inner, size, final)

    def _checked(self, state: WrapperState) -> WrapperState:
        if not isinstance(state, WrapperState):
            raise TypeError(
                f"{type(self).__name__} expected the state that its own reset returned, but got a "
                f"{type(state).__name__}. Wrap the envs first, then write `state, obs = envs.reset(key)`."
            )
        return state

    # The hooks.

    def _start(self, key: jax.Array, inner: PyTree, obs: PyTree) -> PyTree:
        """The wrapper's own state after `reset`, given the inner state and observations."""
        return ()

    def _restart(self, state: WrapperState, obs: PyTree, mask: jax.Array, key: jax.Array | None) -> PyTree:
        """The wrapper's own state after the inner `reset_where`, which gave `obs`."""
        return state.own

    def _observe(self, state: WrapperState) -> PyTree:
        return self.envs.observe(state.inner)

    def _step(
        self, state: WrapperState, actions: PyTree, mask: jax.Array | None
    ) -> tuple[WrapperState, VectorTimeStep]:
        inner, ts = self.envs.step(state.inner, self._inner_actions(actions), mask)
        own, ts = self._after_step(WrapperState(inner, state.own), ts)
        return WrapperState(inner, own), ts

    def _inner_actions(self, actions: PyTree) -> PyTree:
        return actions

    def _after_step(self, state: WrapperState, ts: VectorTimeStep) -> tuple[PyTree, VectorTimeStep]:
        """The wrapper's own state and what it reports, after the inner step, which gave `ts`."""
        return state.own, ts


class ObservationWrapper(Wrapper):
    """A wrapper whose observation is a function of the inner one alone."""

    @abc.abstractmethod
    def _convert(self, obs: PyTree) -> PyTree:
        """Convert a batch of observations."""

    def _observe(self, state: WrapperState) -> PyTree:
        return self._convert(self.envs.observe(state.inner))

    def _after_step(self, state: WrapperState, ts: VectorTimeStep) -> tuple[PyTree, VectorTimeStep]:
        return state.own, ts.replace(obs=self._convert(ts.obs), final_obs=self._convert(ts.final_obs))
