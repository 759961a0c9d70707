"""The compiled part of a game: a step in which the person may overrule the policy, and its picture."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.bridges.bridged import bridge_under
from jaxenv.core.trees import PyTree, select
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv
from jaxenv.loops.policy import Actor
from jaxenv.loops.rollout import Trajectory, transition
from jaxenv.realtime.feed import with_weights
from jaxenv.runtime.devices import made_on, spare_cpu


class Stage:
    def __init__(self, envs: VectorEnv, policy: Callable[..., Any] | None, key: jax.Array) -> None:
        self._envs, self._policy, self._key = envs, policy, key
        self._advance = raising_host_errors(envs, jax.jit(self._step))
        self._draw = envs.render if bridge_under(envs) else jax.jit(envs.render)
        self.reset()

    def reset(self) -> None:
        self._state, self._carry = made_on(spare_cpu(), lambda: (self._envs.reset(self._key)[0], self._first_carry()))
        self._count = 0

    def step(self, weights: PyTree, action: np.ndarray, by_person: bool) -> Trajectory:
        """One row, with a time axis."""
        arguments = self._state, self._carry, weights, np.uint32(self._count), action, np.bool_(by_person)
        self._state, self._carry, row = self._advance(*arguments)
        self._count += 1
        traj: Trajectory = jax.device_get(row)
        return traj

    def frame(self) -> np.ndarray:
        with jax.default_device(spare_cpu()):  # Where a bridge puts its frame.
            return np.asarray(self._draw(self._state))

    def _first_carry(self) -> PyTree:
        """A trained policy says whether it has a memory."""
        return getattr(self._policy, "initial_carry", lambda _: None)(self._envs.num_envs)

    def _step(
        self, state: PyTree, carry: PyTree, weights: PyTree, count: jax.Array, action: jax.Array, by_person: jax.Array
    ) -> tuple[PyTree, PyTree, Trajectory]:
        envs = self._envs
        key, obs = jax.random.fold_in(self._key, count), envs.observe(state)
        if self._policy is None:
            actions = envs.action_space.sample(key, envs.num_envs)
        else:
            carry, actions, _ = Actor(with_weights(self._policy, weights), self._first_carry()).act(key, carry, obs)
        actions = envs.action_space.conform(actions, "The policy's actions", (envs.num_envs,))
        actions = actions.at[0].set(jnp.where(by_person, action, actions[0]))
        state, ts = envs.step(state, actions)
        carry = select(ts.done, self._first_carry(), carry)
        return state, carry, jax.tree.map(lambda x: x[None], transition(ts, obs, actions, None))
