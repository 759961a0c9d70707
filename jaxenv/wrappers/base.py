"""The class that every wrapper is written on."""

import functools
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_key, checked_mask
from jaxenv.core.env import Env
from jaxenv.core.random import Purpose, instance_streams, key_at
from jaxenv.core.spaces import Box, Space
from jaxenv.core.spaces.actions import checked_actions, is_playable
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.status import Status, worst
from jaxenv.core.struct import with_fields
from jaxenv.core.timestep import GAME_GOES_ON, VectorTimeStep, is_game_over
from jaxenv.core.trees import PyTree, select, zero_unless
from jaxenv.core.vector import Metadata, VectorEnv, check_vector_env
from jaxenv.runtime.memory import if_it_fits, need_of_a_step
from jaxenv.runtime.varying import varying_together
from jaxenv.wrappers import hooks

_ACTION, _STEP, _RESET = range(3)  # A hook's key is key_at(stream, count, slot).


class Draws(NamedTuple):
    """Where a wrapper's keys come from, with one row an instance."""

    stream: jax.Array
    count: jax.Array  # type: ignore[assignment]


class WrapperState(NamedTuple):
    inner: PyTree
    own: PyTree
    draws: Draws | None = None


class Wrapper(hooks.Hooks):
    """Changes what a VectorEnv takes and gives. Subclassing makes a frozen dataclass, with fields as in an `Env`.

    Override the hooks that you need. Each is a pure function of one instance and of its `memory`, any pytree that
    `on_reset` gives. Masks, `final_obs`, `reset_where` and a new memory for each episode are seen to.

        class OneStepLate(Wrapper):
            def on_reset(self, key, obs):
                return jnp.zeros(self.action_space.shape, self.action_space.dtype)

            def on_action(self, key, memory, action):
                return action, memory

    Override `observation_space` or `action_space` if the wrapper changes it. `jaxenv.check_wrapper` tests the result.

    Attributes:
        envs: The envs that are wrapped.
        uses_keys: Set it to False if no hook draws. They then get None, and the state holds no random streams.
    """

    uses_keys: ClassVar[bool] = True

    def __check_init__(self) -> None:
        check_vector_env(self.envs, f"{type(self).__name__}'s first argument")
        hooks.check_names(self)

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

    @property
    def metadata(self) -> Metadata:
        return self.envs.metadata

    @property
    def unwrapped(self) -> VectorEnv:
        return self.envs.unwrapped

    @property
    def _observes_by_statistics(self) -> bool:
        return self.envs._observes_by_statistics

    def _summing(self, names: Sequence[str]) -> VectorEnv:
        summing: VectorEnv = with_fields(self, {"envs": self.envs._summing(names)})
        return summing if names else self

    def reset(self, key: jax.Array) -> tuple[WrapperState, PyTree]:
        inner, obs = self.envs.reset(_if_observations_fit(self, checked_key(key)))
        draws = _first_draws(self, key)
        memory = hooks.on_reset(self, _keys(draws, _RESET), obs)
        state = WrapperState(inner, *varying_together((memory, draws), inner))
        return state, hooks.on_observation(self, state.own, obs)

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        actions, mask = checked_actions(self.action_space, actions, mask, self.num_envs)
        inner, old_memory, draws = checked_state(self, state)
        memory, inner_actions = hooks.on_action(self, _keys(draws, _ACTION), old_memory, actions)
        if _has_own_choices(self):
            is_invalid = ~jax.vmap(functools.partial(is_playable, self.action_space))(actions)
            inner, ts = _step_unless(self.envs, is_invalid, inner, inner_actions, mask)
        else:
            inner, ts = self.envs.step(inner, inner_actions, mask)
        memory, changes = hooks.on_step(self, _keys(draws, _STEP), memory, ts)
        if mask is not None:
            memory, changes = _in_memory(self, mask, memory, old_memory), zero_unless(mask, changes)
        inner, ts = _with_changes(self.envs, inner, ts, changes)
        final_obs = hooks.on_observation(self, memory, ts.final_obs)
        draws = _advanced(draws, ts.active)
        memory = _restarted(self, ts.done, memory, draws, ts.obs)
        obs = hooks.on_observation(self, memory, ts.obs)
        return WrapperState(inner, memory, draws), ts.replace(obs=obs, final_obs=final_obs)

    def reset_where(
        self, state: WrapperState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[WrapperState, PyTree]:
        mask = checked_mask(mask, self.num_envs)
        inner, memory, draws = checked_state(self, state)
        inner, obs = self.envs.reset_where(inner, mask, key)
        draws = _advanced(draws, mask) if key is None else select(mask, _first_draws(self, key), draws)
        memory = _restarted(self, mask, memory, draws, obs)
        return WrapperState(inner, memory, draws), hooks.on_observation(self, memory, obs)

    def observe(self, state: WrapperState) -> PyTree:
        return hooks.on_observation(self, checked_state(self, state).own, self.envs.observe(state.inner))

    def instance(self, state: WrapperState, i: ArrayLike) -> tuple[Env, PyTree]:
        return self.envs.instance(checked_state(self, state).inner, i)

    def render(self, state: WrapperState, i: ArrayLike = 0) -> jax.Array:
        return self.envs.render(checked_state(self, state).inner, i)

    def frozen(self, state: WrapperState, onto: VectorEnv | None = None) -> VectorEnv:
        return self.replace(envs=self.envs.frozen(checked_state(self, state).inner, onto))

    def close(self) -> None:
        self.envs.close()


def checked_state(wrapper: Wrapper, state: PyTree) -> WrapperState:
    if not isinstance(state, WrapperState):
        raise TypeError(
            f"{type(wrapper).__name__} expected the state that its own reset returned, but got a "
            f"{type(state).__name__}. Wrap the envs first, then write `state, obs = envs.reset(key)`."
        )
    return state


def whole_worlds(envs: VectorEnv, mask: jax.Array) -> jax.Array:
    """The mask with all agents of each world that it touches, since agents as instances start anew together."""
    if (count := envs.num_envs // envs.unwrapped.num_envs) == 1:
        return mask
    return jnp.repeat(mask.reshape(-1, count).any(axis=1), count)


def _if_observations_fit(wrapper: Wrapper, key: jax.Array) -> jax.Array:
    """The same key. A wrapper's observations can be far larger than the state that the envs inside have checked."""
    size = sum(part.low.nbytes for part in jax.tree.leaves(as_tree(wrapper.observation_space)))
    count = wrapper.num_envs // (1 if wrapper.mesh is None else wrapper.mesh.size)
    return if_it_fits(need_of_a_step(size * count, count), key)


def _has_own_choices(wrapper: Wrapper) -> bool:
    """Whether it takes discrete actions that the envs inside never see, and so cannot check."""
    parts = jax.tree.leaves(as_tree(space := wrapper.action_space))
    return not all(isinstance(part, Box) for part in parts) and space != wrapper.envs.action_space


def _step_unless(
    envs: VectorEnv, is_invalid: jax.Array, state: PyTree, actions: PyTree, mask: jax.Array | None
) -> tuple[PyTree, VectorTimeStep]:
    """A step in which the instances with an invalid action end their episode where it stands."""
    active = jnp.ones(envs.num_envs, bool) if mask is None else mask
    ends = whole_worlds(envs, is_invalid & active) & active
    state, ts = envs.step(state, actions, active & ~ends)
    return _with_changes(envs, state, ts.replace(active=active), {"status": Status.INVALID_ACTION.where(ends)})


def _with_changes(
    envs: VectorEnv, state: PyTree, ts: VectorTimeStep, changes: dict[str, PyTree]
) -> tuple[PyTree, VectorTimeStep]:
    """The step as `on_step` left it. An episode that it has ended is reset, and one that had ended stays so."""
    changed = ts.replace(**changes)
    if GAME_GOES_ON in ts.info:  # The envs have acted on it, so it must outlast an `info` that replaces theirs.
        changed = changed.replace(info={**changed.info, GAME_GOES_ON: ts.info[GAME_GOES_ON] & (changed.status == 0)})
    if not changes.keys() & {"terminated", "truncated", "status"}:
        return state, changed
    changed = changed.replace(status=worst(ts.status, changed.status))
    done = whole_worlds(envs, ts.done | changed.done | (changed.status != 0)) & ts.active
    changed = changed.replace(truncated=changed.truncated | (done & ~changed.terminated))
    state, obs = envs.reset_where(state, done & is_game_over(changed) & ~is_game_over(ts))
    return state, changed.replace(obs=obs, final_obs=select(done, ts.final_obs, obs))


def _restarted(wrapper: Wrapper, mask: jax.Array, memory: PyTree, draws: Draws | None, obs: PyTree) -> PyTree:
    return _in_memory(wrapper, whole_worlds(wrapper, mask), hooks.on_reset(wrapper, _keys(draws, _RESET), obs), memory)


def _in_memory(wrapper: Wrapper, mask: jax.Array, chosen: PyTree, others: PyTree) -> PyTree:
    """Without `on_reset`, `state.own` is no memory, but whatever the subclass keeps for the whole batch."""
    return select(mask, chosen, others) if hooks.is_overridden(wrapper.on_reset) else others


def _first_draws(wrapper: Wrapper, key: jax.Array) -> Draws | None:
    if not wrapper.uses_keys:
        return None
    streams = instance_streams(key, Purpose.WRAPPERS + _num_using_keys(wrapper), wrapper.num_envs)
    return Draws(streams, jnp.zeros(wrapper.num_envs, jnp.uint32))


def _num_using_keys(envs: VectorEnv) -> int:
    """How many wrappers in this stack use keys. They must not share their draws."""
    return envs.uses_keys + _num_using_keys(envs.envs) if isinstance(envs, Wrapper) else 0


def _advanced(draws: Draws | None, mask: jax.Array) -> Draws | None:
    return draws and Draws(draws.stream, draws.count + mask)


def _keys(draws: Draws | None, slot: int) -> jax.Array | None:
    return None if draws is None else jax.vmap(lambda stream, count: key_at(stream, count, slot))(*draws)
