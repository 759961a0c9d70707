"""One Env with a state, a key and a time limit, for the exports that have no batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.env import Env, check_is_env
from jaxenv.core.instance import Instance
from jaxenv.core.random import Purpose, stream
from jaxenv.core.spaces.base import conform
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.core.trees import PyTree
from jaxenv.exports.shared import in_space, key_for


class Outcome(NamedTuple):
    obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Single:
    def __init__(self, env: Env) -> None:
        check_is_env(env)
        if env.num_agents is not None:
            raise TypeError(f"An export is for envs with one agent, but this has num_agents={env.num_agents}.")
        self.observation_space, self.action_space = map(to_gymnasium, (env.observation_space, env.action_space))
        self._env, self._action_parts = env, as_tree(env.action_space)
        self._state: PyTree = None
        self._stream: Any = None
        self._number = 0
        instance = Instance(env, None)

        @jax.jit
        def start(stream: jax.Array, number: jax.Array) -> PyTree:
            return instance.start(stream, number), jnp.append(stream, jnp.stack([number, jnp.uint32(0)]))

        @jax.jit
        def step(state: PyTree, action: PyTree) -> PyTree:
            """Every array that passes costs a microsecond or more, so counters and scalars travel together."""
            episode, counters = state
            action = conform(env.action_space, action, "action")
            episode, ts = instance.advance(episode, counters[:2], counters[2], counters[3], action)
            timed_out = env.max_episode_steps is not None and counters[3] + 1 >= env.max_episode_steps
            scalars = jnp.stack([ts.reward, ts.terminated, ts.truncated | timed_out], dtype=float)
            return (episode, counters.at[3].add(1)), scalars, ts.info

        self._start, self._step = start, step
        self._draw = jax.jit(lambda episode: env.render(instance.unpack(episode)[1]))

    def seed(self, seed: int | None) -> None:
        self._stream, self._number = stream(key_for(seed), Purpose.INSTANCES), 0

    def reset(self) -> Any:
        if self._stream is None:
            self.seed(None)
        self._state, self._number = self._start(self._stream, np.uint32(self._number)), self._number + 1
        return self._observation()

    def step(self, action: Any) -> Outcome:
        action = jax.tree.map(lambda _, x: np.asarray(x), self._action_parts, action)
        self._state, scalars, info = self._step(self._begun(), action)
        reward, terminated, truncated = np.asarray(scalars).tolist()
        info = jax.tree.map(lambda x: np.array(x)[()], info) if info else {}
        return Outcome(self._observation(), reward, terminated != 0, truncated != 0, info)

    def render(self) -> np.ndarray:
        return np.array(self._draw(self._begun()[0]))

    def _begun(self) -> PyTree:
        if self._state is None:
            raise RuntimeError("This env has not been reset. Call reset first.")
        return self._state

    def _observation(self) -> Any:
        return in_space(self.observation_space, self._state[0].obs)
