"""The VectorEnv that maps an Env over a batch.

Every episode starts from a draw of its own, which depends on the instance's stream and the episode's number.
For a cheap env that draw costs more than the physics, so each instance keeps its next start ready as a spare.
Only when an instance needs a spare and has none are all of them drawn, under one `lax.cond`.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_index, checked_key, checked_mask
from jaxenv.core.env import Env
from jaxenv.core.random import Purpose, instance_streams
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.actions import checked_actions
from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, num_bytes, select, zero_unless
from jaxenv.core.unwrapped import Style, UnwrappedEnvs
from jaxenv.core.vector import Metadata
from jaxenv.native import pictures
from jaxenv.native.fingerprint import fingerprint
from jaxenv.native.instance import Episode, Instance, reward_shape
from jaxenv.native.parameters import Parameters, check_instances
from jaxenv.runtime.devices import on_each_device
from jaxenv.runtime.memory import if_it_fits, need_of_a_step
from jaxenv.runtime.varying import varying_together
from jaxenv.runtime.xla import any_in_batch, materialize


class NativeState(NamedTuple):
    """The state of native envs, in which every leaf has one row an instance."""

    stream: jax.Array
    episode_number: jax.Array
    episode_return: jax.Array
    episode_length: jax.Array
    episode: Episode
    spare: Episode
    spare_tag: jax.Array  # Names the episode and the parameters that the spare was drawn for; 0 for no spare.
    final: Episode | None  # Where the last step led before any reset, if that is kept.


class NativeVectorEnv(UnwrappedEnvs):
    """What `vectorize` returns."""

    template: Instance
    per_env: Parameters = field(static=False)
    num_envs: int
    mesh: Mesh | None = field(static=True)
    keeps_final_states: bool = False

    @property
    def num_agents(self) -> int | None:
        return self.template.env.num_agents

    @property
    def observation_space(self) -> Space:
        return self.template.env.observation_space

    @property
    def action_space(self) -> Space:
        return self.template.env.action_space

    @property
    def max_episode_steps(self) -> int | None:
        return self.template.env.max_episode_steps

    @property
    def metadata(self) -> Metadata:
        env, mesh = self.template.env, self.mesh
        place = "on the default device" if mesh is None else f"on {mesh.size} x {mesh.devices.flat[0].device_kind}"
        try:
            return Metadata(type(env).__name__, env.render_fps, place)
        except jax.errors.ConcretizationTypeError:
            return Metadata(type(env).__name__, None, place)

    def reset(self, key: jax.Array) -> tuple[NativeState, PyTree]:
        state = self._reset(checked_key(key))
        check_instances(self.template.env, state.episode.parameters, "randomize")
        return state, state.episode.obs

    def step(
        self, state: NativeState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[NativeState, VectorTimeStep]:
        actions, mask = checked_actions(self.action_space, actions, mask, self.num_envs)
        return self._step(self._checked(state), actions, mask)

    def reset_where(
        self, state: NativeState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[NativeState, PyTree]:
        key = None if key is None else checked_key(key)
        state = self._reset_where(self._checked(state), checked_mask(mask, self.num_envs), key)
        return state, state.episode.obs

    def observe(self, state: NativeState) -> PyTree:
        return self._checked(state).episode.obs

    def instance(self, state: NativeState, i: ArrayLike) -> tuple[Env, PyTree]:
        if not isinstance(i, jax.core.Tracer):
            checked_index(i, self.num_envs)
        parameters, episode = jax.tree.map(lambda x: jnp.asarray(x)[i], (self.per_env, self._checked(state).episode))
        return self.template.with_parameters(parameters).unpack(episode)

    def env_states(self, state: NativeState, final: bool) -> PyTree:
        """Each instance's own state as it is, or as its last step left it if `final`."""
        return self.template.unpack(state.final if final and state.final else state.episode)[1]

    def _checked(self, state: NativeState) -> NativeState:
        if not isinstance(state, NativeState):
            raise TypeError(
                f"Expected the state that these envs' reset returned, but got a {type(state).__name__}. "
                "Write `state, obs = envs.reset(key)`, with the same wrappers as for the step."
            )
        if jnp.shape(state.episode_length) != (self.num_envs,):
            raise ValueError(
                f"This state is for {jnp.shape(state.episode_length)} instances, but the envs have {self.num_envs}. "
                "Reset these envs to get a state for them."
            )
        return state

    # These are jitted so that calls from plain Python compile once.

    @jax.jit
    def _reset(self, key: jax.Array) -> NativeState:
        streams = instance_streams(key, Purpose.INSTANCES, self.num_envs)
        state: NativeState = on_each_device(self.mesh, _first_episodes, self.template, (self.per_env, streams))
        state = if_it_fits(need_of_a_step(num_bytes(state), self.num_envs), state)
        return state._replace(final=state.episode) if self.keeps_final_states else state

    @jax.jit
    def _step(self, state: NativeState, actions: PyTree, mask: jax.Array | None) -> tuple[NativeState, VectorTimeStep]:
        return on_each_device(self.mesh, _step, self.template, (self.per_env, state, actions, mask))

    @jax.jit
    def _reset_where(self, state: NativeState, mask: jax.Array, key: jax.Array | None) -> NativeState:
        if key is not None:
            return select(mask, self._reset(key), state)
        return on_each_device(self.mesh, _next_episodes, self.template, (self.per_env, state, mask))

    def _keeping_final_states(self) -> UnwrappedEnvs:
        return self.replace(keeps_final_states=True)

    def _render_final(self, state: NativeState, i: ArrayLike) -> jax.Array:
        return self.render(state._replace(episode=state.final or state.episode), i)

    def _frames(self, state: NativeState, style: Style, final: bool) -> jax.Array:
        batch = self.per_env, state.final if final else state.episode
        return on_each_device(self.mesh, functools.partial(pictures.draw_all, style), self.template, batch)

    def _redrawn(self, state: NativeState, style: Style, final: bool, mask: jax.Array, frames: jax.Array) -> jax.Array:
        batch = (self.per_env, state.final if final else state.episode), mask, frames
        return on_each_device(self.mesh, functools.partial(pictures.draw_some, style), self.template, batch)


def ended_before_step(before: PyTree, after: PyTree, mask: jax.Array) -> PyTree:
    """The state `after` a step, wrapped or not, in which the instances in `mask` have the one `before` as final."""

    def taken_back(old: PyTree, new: PyTree) -> PyTree:
        keeps_final = isinstance(new, NativeState) and new.final is not None
        return new._replace(final=select(mask, old.episode, new.final)) if keeps_final else new

    return jax.tree.map(taken_back, before, after, is_leaf=lambda node: isinstance(node, NativeState))


def _draw(template: Instance, per_env: Parameters, streams: jax.Array, numbers: jax.Array) -> Episode:
    return jax.vmap(lambda own, *args: template.with_parameters(own).start(*args))(per_env, streams, numbers)


def _first_episodes(template: Instance, batch: tuple[Parameters, jax.Array]) -> NativeState:
    per_env, streams = batch
    count = len(streams)
    episode = _draw(template, per_env, streams, jnp.zeros(count, jnp.uint32))
    state = NativeState(
        stream=streams,
        episode_number=jnp.zeros(count, jnp.uint32),
        episode_return=jnp.zeros((count, *reward_shape(template.env))),
        episode_length=jnp.zeros(count, jnp.int32),
        episode=episode,
        spare=jax.tree.map(jnp.zeros_like, episode),
        spare_tag=jnp.zeros(count, jnp.uint32),
        final=None,
    )
    return varying_together(state, template, per_env)


def _step(
    template: Instance, batch: tuple[Parameters, NativeState, PyTree, jax.Array | None]
) -> tuple[NativeState, VectorTimeStep]:
    per_env, state, actions, mask = varying_together(batch, template)
    actions = materialize(actions)
    episode, ts = jax.vmap(lambda own, *args: template.with_parameters(own).advance(*args))(
        per_env, state.episode, state.stream, state.episode_number, state.episode_length, actions
    )
    stepped = state._replace(
        episode=episode,
        episode_return=state.episode_return + ts.reward,
        episode_length=state.episode_length + 1,
        final=None if state.final is None else select(ts.status == 0, episode, state.episode),
    )
    if template.env.max_episode_steps is not None:
        limit = min(template.env.max_episode_steps, jnp.iinfo(jnp.int32).max)  # Lengths are counted no further.
        ts = ts.replace(truncated=ts.truncated | (stepped.episode_length >= limit))
    final_obs = ts.obs if mask is None else select(mask, ts.obs, state.episode.obs)
    if mask is not None:
        stepped, ts = select(mask, stepped, state), zero_unless(mask, ts)
    state = _next_episodes(template, (per_env, stepped, ts.done))
    return state, VectorTimeStep(
        obs=state.episode.obs,
        reward=ts.reward,
        terminated=ts.terminated,
        truncated=ts.truncated,
        info=ts.info,
        status=ts.status,
        final_obs=final_obs,
        episode_return=stepped.episode_return,
        episode_length=stepped.episode_length,
        active=jnp.ones_like(ts.done) if mask is None else mask,
    )


def _next_episodes(template: Instance, batch: tuple[Parameters, NativeState, jax.Array]) -> NativeState:
    """Move the instances in the mask on to their next episode."""
    per_env, state, mask = varying_together(batch, template)
    next_number = state.episode_number + 1

    # A state may be stepped by envs with other parameters than before, and their spares would be wrong.
    def tag(own: Parameters, stream: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
        digest, differentiated = fingerprint(template.with_parameters(own).start, stream, number)
        return 2 * (digest + number) + 1, differentiated

    wanted_tag, differentiated = jax.vmap(tag)(per_env, state.stream, next_number)
    spare, spare_tag = jax.lax.cond(
        any_in_batch(mask & ((state.spare_tag != wanted_tag) | differentiated)),
        lambda: varying_together((_draw(template, per_env, state.stream, next_number), wanted_tag), mask),
        lambda: (state.spare, state.spare_tag),
    )
    return state._replace(
        episode_number=jnp.where(mask, next_number, state.episode_number),
        episode_return=zero_unless(~mask, state.episode_return),
        episode_length=zero_unless(~mask, state.episode_length),
        episode=select(mask, spare, state.episode),
        spare=spare,
        spare_tag=spare_tag,
    )
