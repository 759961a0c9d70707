"""One Env with a state, a key and a time limit, for the exports that have no batch."""

import functools
import types
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.env import Env
from jaxenv.core.random import Purpose, stream
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.core.timestep import GAME_GOES_ON
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import check_single_agent
from jaxenv.exports import joints, untrusted
from jaxenv.exports.attributes import read_parameter
from jaxenv.exports.bundle import Bundle, bundle, fetching
from jaxenv.exports.forks import refuse_in_a_fork
from jaxenv.exports.shared import check_actions, copier, key_for, own_actions, reset_info
from jaxenv.native.instance import Instance
from jaxenv.runtime.devices import spare_cpu
from jaxenv.runtime.xla import on_one_thread

_BEFORE_THE_FIRST = np.uint32(2**32 - 1)  # An episode's number.


def _program(method: Callable[..., Any]) -> functools.cached_property[Any]:
    """A compiled method that gives a state and results. JAX is not started until the first call."""
    return functools.cached_property(lambda self: fetching(types.MethodType(method, self), **_in_this_thread()))


def _in_this_thread() -> dict[str, Any]:
    """Options for `jax.jit`, with which a CPU runs a program in the calling thread."""
    if jax.default_backend() != "cpu":
        return {}
    there = jax.device_put(np.uint32(0), spare_cpu()).sharding
    return {"in_shardings": there, "out_shardings": there, "compiler_options": on_one_thread()}


class _Programs:
    """An env's compiled functions. Copies share them, since a tree search makes a copy for every node."""

    def __init__(self, env: Env) -> None:
        self.env, self._instance = env, Instance(env, None)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Programs, (self.env,)

    @_program
    def start(self, stream: jax.Array, number: jax.Array) -> tuple[Bundle, PyTree]:
        episode = self._instance.start(stream, number)
        info = reset_info(*self._instance.unpack(episode))
        return bundle((episode, stream, number, jnp.uint32(0))), (episode.obs, info)

    @_program
    def step(self, state: Bundle, action: PyTree) -> tuple[Bundle, PyTree]:
        episode, stream, number, length = state.open()
        action, limit = self.env.action_space.conform(action, "action"), self.env.max_episode_steps
        episode, ts = self._instance.advance(episode, stream, number, length, action)
        timed_out = limit is not None and length + 1 >= limit
        scalars = jnp.stack([ts.reward, ts.terminated, ts.truncated | timed_out, ts.status], dtype=float)
        return state.refilled((episode, stream, number, length + 1)), (ts.obs, scalars, ts.info)

    @_program
    def change_stream(self, state: Bundle, stream: jax.Array) -> tuple[Bundle, None]:
        episode, _, _, length = state.open()
        return state.refilled((episode, stream, jnp.asarray(_BEFORE_THE_FIRST), length)), None

    @_program
    def draw(self, state: Bundle) -> tuple[None, jax.Array]:
        return None, self.env.render(self._instance.unpack(state.open()[0])[1])

    @_program
    def get_joints(self, state: Bundle) -> tuple[None, PyTree]:
        return None, joints.joints_in(state.open()[0].env_state)

    @_program
    def set_joints(self, state: Bundle, qpos: jax.Array, qvel: jax.Array) -> tuple[Bundle, None]:
        episode, *rest = state.open()
        env_state = joints.placed(self.env, episode.env_state, qpos, qvel)
        return state.refilled((episode._replace(env_state=env_state), *rest)), None


class Single:
    def __init__(self, env: Env) -> None:
        check_single_agent(env, "An export")
        self.observation_space, self.action_space = map(to_gymnasium, (env.observation_space, env.action_space))
        self._programs, self._actions = _Programs(env), env.action_space
        self._state: PyTree = None
        self._stream: Any = None
        self._number = 0
        self._next_start: Any = None  # What a reset gives if the game goes on after the last step.

    def __getstate__(self) -> dict[str, Any]:
        """With NumPy's arrays, loading a copy needs no device."""
        return {**vars(self), "_state": jax.device_get(self._state)}

    @property
    def env(self) -> Env:
        return self._programs.env

    @property
    def has_begun(self) -> bool:
        return self._state is not None

    def seed(self, seed: int | None) -> None:
        """Seed the episodes from the next reset on."""
        refuse_in_a_fork()
        self._stream, self._number = np.array(stream(key_for(seed), Purpose.INSTANCES)), 0
        self._next_start = None

    def seed_at_once(self, seed: int) -> None:
        """Seed the rest of the running episode too."""
        self.seed(seed)
        if self._state is not None:
            self._state, _ = self._programs.change_stream(self._state, self._stream)

    def reset(self) -> tuple[Any, dict[str, Any]]:
        refuse_in_a_fork()
        if self._next_start is not None:
            (obs, info), self._next_start = self._next_start, None
            return self._copied(obs), dict(info)
        if self._stream is None:
            self.seed(None)
        self._state, (obs, info) = self._programs.start(self._stream, np.array(self._number, np.uint32))
        self._number += 1
        return self._copied(obs), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """The observation, the reward, `terminated`, `truncated` and `info`."""
        check_actions(self._actions, action := own_actions(self._actions, action))
        state, (obs, scalars, info) = self._programs.step(self._begun(), action)
        reward, terminated, truncated, status = scalars.tolist()
        if status:
            untrusted.report(int(status))
            info = untrusted.with_status(info, int(status))
        else:
            self._state = state
        self._next_start = (obs, info) if info.get(GAME_GOES_ON) and not truncated else None
        return self._copied(obs), reward, terminated != 0, truncated != 0, info

    def render(self) -> np.ndarray:
        frame: np.ndarray = self._programs.draw(self._begun())[1]
        return frame

    def get_attr(self, name: str) -> Any:
        if joints.is_about_joints(self.env, name):
            return getattr(joints.Joints(self, 0), name)
        return read_parameter(self.env, name)

    def get_joints(self, i: int) -> Any:
        return self._programs.get_joints(self._begun())[1]

    def set_joints(self, i: int, qpos: np.ndarray, qvel: np.ndarray) -> None:
        self._state, _ = self._programs.set_joints(self._begun(), qpos, qvel)

    def close(self) -> None:
        """A native env holds nothing."""

    @functools.cached_property
    def _copied(self) -> Callable[[PyTree], Any]:
        return copier(self.observation_space)

    def _begun(self) -> PyTree:
        refuse_in_a_fork()
        if self._state is None:
            raise RuntimeError("This env has not been reset. Call reset first.")
        return self._state
