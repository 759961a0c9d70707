"""Actions and observations that arrive some steps late."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core import random
from jaxenv.core.arguments import checked_count
from jaxenv.core.spaces import Dict
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.struct import field, is_traced
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.wrappers.base import Wrapper
from jaxenv.wrappers.entries import check_entries, sensed_entries


class Queue(NamedTuple):
    items: PyTree  # The last values on a first axis, newest first.
    delay: jax.Array


class _Delay(Wrapper):
    steps: int | tuple[int, int] = field(static=True)

    def __check_init__(self) -> None:
        if not isinstance(self.steps, tuple | list):
            object.__setattr__(self, "steps", checked_count("steps", self.steps, minimum=0))
            return
        if len(self.steps) != 2:
            raise ValueError(f"steps must be a number, or a pair (fewest, most), but is {self.steps!r}.")
        fewest = checked_count("The first of steps", self.steps[0], minimum=0)
        object.__setattr__(self, "steps", (fewest, checked_count("The second of steps", self.steps[1], fewest)))

    def _filled(self, key: jax.Array, value: PyTree) -> Queue:
        fewest, most = self.steps if isinstance(self.steps, tuple) else (self.steps, self.steps)
        items = jax.tree.map(lambda x: jnp.broadcast_to(x, (most + 1, *jnp.shape(x))), value)
        return Queue(items, fewest + random.integers(key, (), most - fewest + 1))

    def _due(self, queue: Queue) -> PyTree:
        return jax.tree.map(lambda x: x[queue.delay if isinstance(self.steps, tuple) else -1], queue.items)


class ActionDelay(_Delay):
    """Carry out each action `steps` steps after it was given. `info["action_delay"]` is the episode's delay.

    Args:
        envs: The envs to wrap.
        steps: The delay, or a pair (fewest, most), from which each episode draws one. Both ends can be drawn.
        initial_action: What is carried out until an episode's first action arrives. The default is zeros, or the
            nearest action in the space.
    """

    initial_action: PyTree = field(default=None, static=False, kw_only=True)

    def __check_init__(self) -> None:
        if self.initial_action is None:
            return
        with jax.ensure_compile_time_eval():
            action = self.action_space.conform(self.initial_action, "initial_action")
            if not is_traced(action) and not self.action_space.contains(action):
                raise ValueError(f"initial_action must be in {self.action_space}, but is {self.initial_action!r}.")
        object.__setattr__(self, "initial_action", action)

    def on_reset(self, key: jax.Array, obs: PyTree) -> Queue:
        idle = jax.tree.map(lambda x: np.clip(np.zeros_like(x.low), x.low, x.high), as_tree(self.action_space))
        return self._filled(key, idle if self.initial_action is None else self.initial_action)

    def on_action(self, key: jax.Array, memory: Queue, action: PyTree) -> tuple[Queue, PyTree]:
        queue = _pushed(memory, action)
        return queue, self._due(queue)

    def on_step(self, key: jax.Array, memory: Queue, ts: TimeStep) -> tuple[Queue, TimeStep]:
        return memory, ts.replace(info={**ts.info, "action_delay": memory.delay})


class ObservationDelay(_Delay):
    """Show each observation `steps` steps late. `info["observation_delay"]` is the episode's delay.

    An episode shows its first observation until the second arrives. Rewards and ends are not delayed.

    Args:
        envs: The envs to wrap.
        steps: The delay, or a pair (fewest, most), from which each episode draws one. Both ends can be drawn.
        entries: Those of a dict observation that are late. The default is all but `privileged_state` and `action_mask`.
    """

    entries: Sequence[str] | None = field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if isinstance(self.entries, str):
            raise TypeError(f"entries must be a list of names, such as [{self.entries!r}].")
        if self.entries is not None:
            check_entries("entries", self.entries, self.envs.observation_space)

    def on_reset(self, key: jax.Array, obs: PyTree) -> Queue:
        return self._filled(key, self._late_part(obs))

    def on_step(self, key: jax.Array, memory: Queue, ts: TimeStep) -> tuple[Queue, TimeStep]:
        return _pushed(memory, self._late_part(ts.obs)), ts.replace(info={**ts.info, "observation_delay": memory.delay})

    def on_observation(self, memory: Queue, obs: PyTree) -> PyTree:
        return {**obs, **self._due(memory)} if isinstance(self.observation_space, Dict) else self._due(memory)

    def _late_part(self, obs: Any) -> PyTree:
        if not isinstance(space := self.observation_space, Dict):
            return obs
        return {name: obs[name] for name in self.entries or sensed_entries(space)}


def _pushed(queue: Queue, value: PyTree) -> Queue:
    return queue._replace(items=jax.tree.map(lambda x, new: jnp.concatenate([new[None], x[:-1]]), queue.items, value))
