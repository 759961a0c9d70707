"""One Env with a state, a key and a time limit, for the exports that have no batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.env import Env, check_is_env
from jaxenv.core.instance import Instance
from jaxenv.core.random import Purpose, stream
from jaxenv.core.spaces.base import conform
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import check_single_agent
from jaxenv.exports.bundle import Bundle, bundle
from jaxenv.exports.shared import in_space, key_for, own_actions


class Outcome(NamedTuple):
    obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Single:
    def __init__(self, env: Env) -> None:
        check_is_env(env)
        check_single_agent(env, "An export")
        self.observation_space, self.action_space = map(to_gymnasium, (env.observation_space, env.action_space))
        self._actions = env.action_space
        self._state: PyTree = None
        self._stream: Any = None
        self._number = 0
        instance = Instance(env, None)

        @jax.jit
        def start(stream: jax.Array, number: jax.Array) -> tuple[Bundle, PyTree]:
            episode = instance.start(stream, number)
            return bundle((episode, stream, number, jnp.uint32(0))), episode.obs

        @jax.jit
        def step(state: Bundle, action: PyTree) -> tuple[Bundle, Bundle]:
            episode, stream, number, length = state.open()
            episode, ts = instance.advance(episode, stream, number, length, conform(env.action_space, action, "action"))
            timed_out = env.max_episode_steps is not None and length + 1 >= env.max_episode_steps
            scalars = jnp.stack([ts.reward, ts.terminated, ts.truncated | timed_out], dtype=float)
            return bundle((episode, stream, number, length + 1)), bundle((ts.obs, scalars, ts.info))

        self._start, self._step = start, step
        self._draw = jax.jit(lambda state: env.render(instance.unpack(state.open()[0])[1]))

    def seed(self, seed: int | None) -> None:
        self._stream, self._number = stream(key_for(seed), Purpose.INSTANCES), 0

    def reset(self) -> Any:
        if self._stream is None:
            self.seed(None)
        self._state, obs = self._start(self._stream, np.uint32(self._number))
        self._number += 1
        return in_space(self.observation_space, obs)

    def step(self, action: Any) -> Outcome:
        self._state, results = self._step(self._begun(), own_actions(self._actions, action))
        obs, scalars, info = results.open(np.asarray)
        reward, terminated, truncated = np.asarray(scalars).tolist()
        info = jax.tree.map(lambda x: np.array(x)[()], info) if info else {}
        return Outcome(in_space(self.observation_space, obs), reward, terminated != 0, truncated != 0, info)

    def render(self) -> np.ndarray:
        return np.array(self._draw(self._begun()))

    def _begun(self) -> PyTree:
        if self._state is None:
            raise RuntimeError("This env has not been reset. Call reset first.")
        return self._state
