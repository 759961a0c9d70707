"""A policy's episodes, a piece at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv
from jaxenv.datasets.steps import PIECE_BYTES, Steps, chosen_entries, is_terminal
from jaxenv.datasets.tap import at_the_tap, tapped, task_envs
from jaxenv.loops.policy import Actor

_MOST_STEPS_IN_A_PIECE = 128  # The last piece runs to its end, however early the episodes do.


class _Loop(NamedTuple):
    state: PyTree
    obs: PyTree
    carry: PyTree
    keys: jax.Array
    t: jax.Array
    left: jax.Array  # The episodes that each instance has yet to finish.


class Player:
    def __init__(self, envs: VectorEnv, actor: Actor, max_steps: int | None, info_keys: Sequence[str]) -> None:
        self._envs, self._actor, self._max_steps, self._info_keys = tapped(envs), actor, max_steps, info_keys
        size = (
            2 * envs.num_envs * sum(x.low.nbytes for x in jax.tree.leaves(as_tree(task_envs(envs).observation_space)))
        )
        length = int(np.clip(PIECE_BYTES // max(size, 1), 1, _MOST_STEPS_IN_A_PIECE))
        self._reset = raising_host_errors(envs, jax.jit(self._start))
        self._advance = raising_host_errors(envs, jax.jit(lambda loop: jax.lax.scan(self._step, loop, length=length)))

    def play(self, key: jax.Array, num_episodes: int) -> Iterator[Steps]:
        """The episodes of `evaluate`. Each instance's share is fixed in advance, so short ones are not favoured."""
        rounds, rest = divmod(num_episodes, count := self._envs.num_envs)
        loop = self._reset(key, (rounds + (np.arange(count) < rest)).astype(np.int32))
        while np.any(jax.device_get(loop.left)):
            loop, steps = jax.block_until_ready(self._advance(loop))
            yield jax.device_get(steps)

    def _start(self, key: jax.Array, quota: jax.Array) -> _Loop:
        carry, keys = self._actor.initial_carry, stream(key, Purpose.POLICY)
        return _Loop(*self._envs.reset(key), carry, keys, jnp.uint32(0), quota)

    def _step(self, loop: _Loop, _: None) -> tuple[_Loop, Steps]:
        envs, (tap, before) = self._envs, at_the_tap(self._envs, loop.state)
        seen = tap.observe(before)
        carry, actions, _ = self._actor.act(key_at(loop.keys, loop.t), loop.carry, loop.obs)
        state, ts = envs.step(loop.state, actions, mask=loop.left > 0)
        passed, obs = at_the_tap(envs, state)[1].own, ts.obs
        terminated, truncated = is_terminal(ts), ts.truncated
        if self._max_steps is not None:
            is_last = ts.active & (ts.episode_length >= self._max_steps)
            state, obs = envs.reset_where(state, is_last & ~terminated & ~truncated)
            truncated |= is_last
        ended, info = terminated | truncated, chosen_entries(ts.info, self._info_keys)
        steps = Steps(
            seen, passed.action, passed.reward, passed.next_obs, terminated, truncated, ts.status, info, ts.active
        )
        carry = self._actor.forget(ended | ts.done, carry)
        return _Loop(state, obs, carry, loop.keys, loop.t + 1, loop.left - ended), steps
