"""An Env as gymnax's: pure functions of one instance, which resets itself."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from gymnax.environments.environment import Environment

from jaxenv.core import spaces as ours
from jaxenv.core.arguments import checked_key
from jaxenv.core.backend import any_in_batch
from jaxenv.core.env import Env, check_is_env
from jaxenv.core.spaces.base import conform
from jaxenv.core.struct import Struct, field
from jaxenv.core.trees import PyTree, as_array
from jaxenv.core.vector import check_single_agent

_NO_LIMIT = 2**31 - 1


class Params(Struct):
    """`params.replace(env=params.env.replace(g=9.81))` changes a parameter of the task."""

    env: Env
    max_steps_in_episode: int = field(static=True)


class State(NamedTuple):
    env_state: PyTree
    obs: PyTree
    time: jax.Array


class GymnaxEnv(Environment):
    def __init__(self, env: Env, five_values: bool) -> None:
        check_is_env(env)
        check_single_agent(env, "gymnax")
        self._params, self._five_values = Params(env, env.max_episode_steps or _NO_LIMIT), five_values

    @property
    def default_params(self) -> Params:
        return self._params

    @property
    def name(self) -> str:
        return type(self._params.env).__name__

    @property
    def num_actions(self) -> int:
        space = self.action_space()
        return int(space.n if isinstance(space, spaces.Discrete) else jnp.zeros(space.shape).size)

    def action_space(self, params: Params | None = None) -> Any:
        return _space((params or self._params).env.action_space)

    def observation_space(self, params: Params | None = None) -> Any:
        return _space((params or self._params).env.observation_space)

    @jax.jit(static_argnums=0)
    def reset(self, key: jax.Array, params: Params | None = None) -> tuple[PyTree, State]:
        env = (params or self._params).env
        state = _state(env, *env.reset(checked_key(key)), jnp.int32(0))
        return state.obs, state

    @jax.jit(static_argnums=0)
    def step(self, key: jax.Array, state: State, action: PyTree, params: Params | None = None) -> tuple[Any, ...]:
        params, (step_key, reset_key) = params or self._params, jax.random.split(checked_key(key))
        env_state, ts = params.env.step(step_key, state.env_state, conform(params.env.action_space, action, "action"))
        stepped = _state(params.env, env_state, ts.obs, state.time + 1)
        truncated = ts.truncated | (stepped.time >= params.max_steps_in_episode)
        done = ts.terminated | truncated
        # Under vmap, the resets are drawn only if some instance needs one.
        fresh = jax.lax.cond(any_in_batch(done), lambda: self.reset(reset_key, params)[1], lambda: stepped)
        state = jax.tree.map(lambda new, old: jnp.where(done, new, old), fresh, stepped)
        ending = {"terminated": ts.terminated, "truncated": truncated, "final_observation": stepped.obs}
        info = {**ts.info, **ending, "discount": jnp.where(ts.terminated, 0.0, 1.0)}
        return state.obs, state, ts.reward, *([done] if self._five_values else [ts.terminated, truncated]), info

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> PyTree:
        return state.obs


def _state(env: Env, env_state: PyTree, obs: PyTree, time: jax.Array) -> State:
    return State(jax.tree.map(as_array, env_state), conform(env.observation_space, obs, "obs"), time)


def _space(space: ours.Space) -> Any:
    match space:
        case ours.Dict():
            return spaces.Dict({name: _space(part) for name, part in space.items()})
        case ours.Tuple():
            return spaces.Tuple([_space(part) for part in space])
        case ours.Discrete() if space.start == 0:
            return spaces.Discrete(space.n)
        case ours.Box():
            dtype = jax.dtypes.canonicalize_dtype(space.dtype)
            return spaces.Box(space.low.astype(dtype), space.high.astype(dtype), space.shape, dtype)
    raise TypeError(f"gymnax has no space like {space}. Use Box, Dict, Tuple, or Discrete from 0.")
