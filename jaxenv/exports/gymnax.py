"""An Env, or wrapped envs of one instance, as gymnax's: pure functions of one instance, which resets itself."""

from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from gymnax.environments.environment import Environment

from jaxenv.core import spaces as ours
from jaxenv.core.arguments import checked_key
from jaxenv.core.env import Env
from jaxenv.core.struct import Struct, field
from jaxenv.core.timestep import GAME_GOES_ON, is_game_over
from jaxenv.core.trees import PyTree, as_array
from jaxenv.core.vector import VectorEnv, check_single_agent
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.mapped import at_time, check_mappable, rekeyed, reset_one, step_one
from jaxenv.native.instance import checked_step, sanitized
from jaxenv.runtime.xla import any_in_batch
from jaxenv.wrappers.layers import with_time_limit

_NO_LIMIT = 2**31 - 1


class Params(Struct):
    """`params.replace(env=params.env.replace(g=9.81))` changes a parameter of the task."""

    env: Any  # What was exported: an Env or a VectorEnv.
    max_steps_in_episode: int = field(static=True)


class State(NamedTuple):
    env_state: PyTree
    obs: PyTree
    time: jax.Array
    terminated: jax.Array  # These two are the env's own flags for the step that led here.
    truncated: jax.Array

    def replace(self, **changes: Any) -> "State":
        return self._replace(**changes)


class GymnaxEnv(Guarded, Environment):
    def __init__(self, env: Any, five_values: bool) -> None:
        check_single_agent(env, "gymnax")
        self._params, self._five_values = Params(env, env.max_episode_steps or _NO_LIMIT), five_values
        self._guard(env if isinstance(env, Env) else env.unwrapped.template.env)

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

    def state_space(self, params: Params | None = None) -> Any:
        raise NotImplementedError("A jaxenv state has no space. For its shapes, use jax.eval_shape(env.reset, key).")

    # gymnax's wrappers replace `reset` and `step` on a copy of the env, so neither may call the other.

    @jax.jit(static_argnums=0)
    def reset(self, key: jax.Array, params: Params | None = None) -> tuple[PyTree, State]:
        return self.reset_env(key, params)

    @jax.jit(static_argnums=0)
    def step(self, key: jax.Array, state: State, action: PyTree, params: Params | None = None) -> tuple[Any, ...]:
        step_key, reset_key = jax.random.split(checked_key(key))
        final_obs, stepped, reward, terminated, info = self.step_env(step_key, state, action, params)
        truncated = self.is_truncated(stepped, params)
        done = terminated | truncated
        is_over = truncated | (terminated & ~info[GAME_GOES_ON]) if GAME_GOES_ON in info else done
        # Under vmap, the resets are drawn only if some instance needs one.
        fresh = jax.lax.cond(any_in_batch(is_over), lambda: self.reset_env(reset_key, params)[1], lambda: stepped)
        state = jax.tree.map(lambda new, old: jnp.where(is_over, new, old), fresh, stepped)
        return self._results(state, final_obs, reward, terminated, truncated, info)

    def reset_env(self, key: jax.Array, params: Params | None = None) -> tuple[PyTree, State]:
        env = (params or self._params).env
        state = _state(env, *env.reset(checked_key(key)), jnp.int32(0), False, False)
        return state.obs, state

    def step_env(self, key: jax.Array, state: State, action: PyTree, params: Params | None = None) -> tuple[Any, ...]:
        """A step with no reset. As in gymnax's own envs, no gradient passes through the observation or the state."""
        env = (params or self._params).env
        action = _conformed(env.action_space, action)
        env_state, ts = checked_step(env, checked_key(key), state.env_state, action)
        ts = sanitized(env, state.obs, action, ts.replace(obs=env.observation_space.conform(ts.obs, "obs")))
        state = jax.lax.stop_gradient(_state(env, env_state, ts.obs, state.time + 1, ts.terminated, ts.truncated))
        info = {**ts.info, "discount": self.discount(state, params), "status": ts.status}
        return state.obs, state, ts.reward, state.terminated, info

    def get_obs(self, state: State, params: Any = None, key: Any = None) -> PyTree:
        return state.obs

    def is_terminated(self, state: State, params: Params | None = None) -> jax.Array:
        return state.terminated

    def is_truncated(self, state: State, params: Params | None = None) -> jax.Array:
        return state.truncated | (state.time >= (params or self._params).max_steps_in_episode)

    def discount(self, state: State, params: Params | None = None) -> jax.Array:
        return jnp.where(state.terminated, 0.0, 1.0)

    def _results(self, state: State, final_obs: PyTree, reward: Any, terminated: Any, truncated: Any, info: Any) -> Any:
        info = {**info, "terminated": terminated, "truncated": truncated, "final_observation": final_obs}
        flags = [terminated | truncated] if self._five_values else [terminated, truncated]
        return state.obs, state, reward, *flags, info


class WrappedGymnaxEnv(GymnaxEnv):
    """The VectorEnv does the resets, and applies the time limit."""

    def __init__(self, envs: VectorEnv, five_values: bool) -> None:
        check_mappable(envs, "to_gymnax")
        super().__init__(envs, five_values)

    @property
    def name(self) -> str:
        return str(self._params.env.metadata.name)

    @jax.jit(static_argnums=0)
    def step(self, key: jax.Array, state: State, action: PyTree, params: Params | None = None) -> tuple[Any, ...]:
        envs = self._envs(params)
        action = _conformed(envs.action_space, action)
        env_state = rekeyed(at_time(state.env_state, state.time), checked_key(key))
        env_state, ts = step_one(envs, env_state, action)
        goes_on = ~is_game_over(ts)
        state = State(env_state, ts.obs, goes_on * ts.episode_length, goes_on & ts.terminated, goes_on & ts.truncated)
        state, final_obs = jax.lax.stop_gradient((state, ts.final_obs))
        info = {**ts.info, "discount": jnp.where(ts.terminated, 0.0, 1.0), "status": ts.status}
        return self._results(state, final_obs, ts.reward, ts.terminated, ts.truncated, info)

    def reset_env(self, key: jax.Array, params: Params | None = None) -> tuple[PyTree, State]:
        env_state, obs = reset_one(self._envs(params), key)
        return obs, State(env_state, obs, jnp.int32(0), as_array(False), as_array(False))

    def step_env(self, key: jax.Array, state: State, action: PyTree, params: Params | None = None) -> NoReturn:
        raise TypeError("A VectorEnv always resets itself, so it has no step_env. Call step, or export the bare Env.")

    def _envs(self, params: Params | None) -> VectorEnv:
        params = params or self._params
        check_mappable(params.env, "to_gymnax")
        limit = params.max_steps_in_episode
        return with_time_limit(params.env, None if limit == _NO_LIMIT else limit)


def _conformed(space: ours.Space, action: PyTree) -> PyTree:
    """Rejax squeezes an action with one entry to a scalar, which gymnax's own envs take."""
    is_squeezed = isinstance(space, ours.Box) and space.shape == (1,) and getattr(action, "shape", None) == ()
    return space.conform(action[None] if is_squeezed else action, "action")


def _state(env: Env, env_state: PyTree, obs: PyTree, time: jax.Array, *flags: Any) -> State:
    obs = env.observation_space.conform(obs, "obs")
    return State(jax.tree.map(as_array, env_state), obs, time, *map(as_array, flags))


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
