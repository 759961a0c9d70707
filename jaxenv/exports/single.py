"""One Env with a state, a key and a time limit, for the exports that have no batch."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.env import Env, check_is_env
from jaxenv.core.random import Purpose, stream
from jaxenv.core.spaces.actions import check_choices
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import check_single_agent
from jaxenv.exports import untrusted
from jaxenv.exports.bundle import Bundle, bundle
from jaxenv.exports.forks import refuse_in_a_fork
from jaxenv.exports.shared import in_space, key_for, own_actions, reset_info
from jaxenv.native.instance import Instance

_BEFORE_THE_FIRST = np.uint32(2**32 - 1)  # An episode's number.


class Outcome(NamedTuple):
    obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class _Programs:
    """An env's compiled functions. Copies share them, since a tree search makes a copy for every node."""

    def __init__(self, env: Env) -> None:
        instance = Instance(env, None)

        @jax.jit
        def start(stream: jax.Array, number: jax.Array) -> tuple[Bundle, PyTree, PyTree]:
            episode = instance.start(stream, number)
            info = reset_info(*instance.unpack(episode))
            return bundle((episode, stream, number, jnp.uint32(0))), episode.obs, info

        @jax.jit
        def step(state: Bundle, action: PyTree) -> tuple[Bundle, Bundle]:
            episode, stream, number, length = state.open()
            episode, ts = instance.advance(episode, stream, number, length, env.action_space.conform(action, "action"))
            timed_out = env.max_episode_steps is not None and length + 1 >= env.max_episode_steps
            scalars = jnp.stack([ts.reward, ts.terminated, ts.truncated | timed_out, ts.status], dtype=float)
            return bundle((episode, stream, number, length + 1)), bundle((ts.obs, scalars, ts.info))

        @jax.jit
        def change_stream(state: Bundle, stream: jax.Array) -> Bundle:
            episode, _, _, length = state.open()
            return bundle((episode, stream, jnp.asarray(_BEFORE_THE_FIRST), length))

        self.env, self.start, self.step, self.change_stream = env, start, step, change_stream
        self.draw = jax.jit(lambda state: env.render(instance.unpack(state.open()[0])[1]))

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Programs, (self.env,)


class Single:
    def __init__(self, env: Env) -> None:
        check_is_env(env)
        check_single_agent(env, "An export")
        self.observation_space, self.action_space = map(to_gymnasium, (env.observation_space, env.action_space))
        self._programs, self._actions = _Programs(env), env.action_space
        self._state: PyTree = None
        self._stream: Any = None
        self._number = 0

    def __getstate__(self) -> dict[str, Any]:
        """With NumPy's arrays, loading a copy needs no device."""
        return {**vars(self), "_state": jax.device_get(self._state), "_stream": jax.device_get(self._stream)}

    @property
    def env(self) -> Env:
        return self._programs.env

    def seed(self, seed: int | None) -> None:
        """Seed the episodes from the next reset on."""
        refuse_in_a_fork()
        self._stream, self._number = stream(key_for(seed), Purpose.INSTANCES), 0

    def seed_at_once(self, seed: int) -> None:
        """Seed the rest of the running episode too."""
        self.seed(seed)
        if self._state is not None:
            self._state = self._programs.change_stream(self._state, self._stream)

    def reset(self) -> tuple[Any, dict[str, Any]]:
        refuse_in_a_fork()
        if self._stream is None:
            self.seed(None)
        self._state, obs, info = self._programs.start(self._stream, np.uint32(self._number))
        self._number += 1
        return in_space(self.observation_space, obs), _on_host(info)

    def step(self, action: Any) -> Outcome:
        check_choices(self._actions, action := own_actions(self._actions, action))
        state, results = self._programs.step(self._begun(), action)
        obs, scalars, info = results.open(np.asarray)
        reward, terminated, truncated, status = np.asarray(scalars).tolist()
        if status:
            untrusted.report(int(status))
        else:
            self._state = state
        info = untrusted.with_status(_on_host(info), int(status))
        return Outcome(in_space(self.observation_space, obs), reward, terminated != 0, truncated != 0, info)

    def render(self) -> np.ndarray:
        return np.array(self._programs.draw(self._begun()))

    def _begun(self) -> PyTree:
        refuse_in_a_fork()
        if self._state is None:
            raise RuntimeError("This env has not been reset. Call reset first.")
        return self._state


def _on_host(info: PyTree) -> dict[str, Any]:
    return jax.tree.map(lambda x: np.array(x)[()], info) if info else {}
