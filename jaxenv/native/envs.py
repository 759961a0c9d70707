"""The VectorEnv that maps an Env over a batch."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxenv.core.arguments import checked_index, checked_key, checked_mask
from jaxenv.core.env import Env
from jaxenv.core.random import Purpose, instance_streams
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.actions import checked_actions
from jaxenv.core.struct import field, is_traced
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, is_known, num_bytes, select
from jaxenv.core.unwrapped import Style, UnwrappedEnvs
from jaxenv.core.vector import Metadata
from jaxenv.kernels.decorator import is_being_compiled
from jaxenv.native import episodes, pictures
from jaxenv.native.episodes import NativeState
from jaxenv.native.instance import Instance
from jaxenv.native.parameters import Parameters, check_instances, checked_parameters, value_at
from jaxenv.runtime.devices import on_each_device
from jaxenv.runtime.memory import if_it_fits, need_of_a_step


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
        # Within a loop, parameters that are known stay so. What follows from them alone is then worked out only once.
        is_inside = is_traced(self._checked(state).episode_length) and is_being_compiled() and is_known(self.template)
        return (NativeVectorEnv._step if is_inside else _jitted_step)(self, state, actions, mask)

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

    def varied_names(self) -> list[str]:
        """The parameters that `per_env` and `randomize` set, sorted."""
        env, draw = self.template.env, self.template.randomize
        drawn = jax.eval_shape(lambda: checked_parameters(env, draw(jax.random.key(0)) if draw else {}, "randomize"))
        return sorted([*self.per_env, *drawn])

    def parameters(self, state: NativeState, names: Sequence[str]) -> list[PyTree]:
        """These parameters of each instance's episode, whether they vary or not."""
        varied = {**self.per_env, **state.episode.parameters}

        def shared(name: str) -> PyTree:
            value = value_at(self.template.env, name)
            return jax.tree.map(lambda x: jnp.broadcast_to(x, (self.num_envs, *jnp.shape(x))), value)

        return [varied[name] if name in varied else shared(name) for name in names]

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
        state: NativeState = on_each_device(self.mesh, episodes.first_episodes, self.template, (self.per_env, streams))
        state = if_it_fits(need_of_a_step(num_bytes(state), self.num_envs), state)
        return state._replace(final=state.episode) if self.keeps_final_states else state

    def _step(self, state: NativeState, actions: PyTree, mask: jax.Array | None) -> tuple[NativeState, VectorTimeStep]:
        return on_each_device(self.mesh, episodes.step, self.template, (self.per_env, state, actions, mask))

    @jax.jit
    def _reset_where(self, state: NativeState, mask: jax.Array, key: jax.Array | None) -> NativeState:
        if key is not None:
            return select(mask, self._reset(key), state)
        return on_each_device(self.mesh, episodes.next_episodes, self.template, (self.per_env, state, mask))

    def _action_meanings(self) -> Sequence[str]:
        meanings: Sequence[str] = getattr(self.template.env, "get_action_meanings", list)()
        return meanings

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


_jitted_step = jax.jit(NativeVectorEnv._step)


def ended_before_step(before: PyTree, after: PyTree, mask: jax.Array) -> PyTree:
    """The state `after` a step, wrapped or not, in which the instances in `mask` have the one `before` as final."""

    def taken_back(old: PyTree, new: PyTree) -> PyTree:
        keeps_final = isinstance(new, NativeState) and new.final is not None
        return new._replace(final=select(mask, old.episode, new.final)) if keeps_final else new

    return jax.tree.map(taken_back, before, after, is_leaf=lambda node: isinstance(node, NativeState))
