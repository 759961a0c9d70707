"""Collecting transitions from whichever instances are ready."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.arguments import checked_count
from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.trees import PyTree, select
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.loops.policy import Policy, start_actor
from jaxenv.loops.rollout import Trajectory, checked_size, transition
from jaxenv.runtime.once import run_once


class _Loop(NamedTuple):
    state: PyTree
    carry: PyTree
    sent: tuple[PyTree, PyTree, PyTree]  # Each instance's last observation, and the action and extras chosen for it.


def rollout_async(
    envs: VectorEnv,
    state: PyTree,
    policy: Policy,
    key: jax.Array,
    num_steps: int,
    batch_size: int,
    *,
    carry: PyTree = None,
    initial_carry: PyTree = None,
) -> tuple[PyTree, Trajectory, jax.Array]:
    """Like `rollout`, but act on the first `batch_size` instances that are ready, while the others go on stepping.

    Returns the new state, the transitions and the instance of each, both shaped [num_steps, batch_size, ...].
    A column mixes instances; in row-major order, each instance's own transitions follow one another without a gap.
    No instance may be between `send` and `recv` at the start, and none is at the end.

    Args:
        envs: Envs from `from_gym`, without wrappers.
        state: Their newest state.
        policy: As for `rollout`, but on `batch_size` rows, of the carry too.
        key: The source of the policy's keys.
        num_steps: The number of batches.
        batch_size: The number of transitions in each.
        carry: As for `rollout`, with a row for each of `num_envs` instances.
        initial_carry: As for `rollout`.
    """
    check_vector_env(envs)
    num_envs, lanes = envs.num_envs, jnp.arange(checked_count("batch_size", batch_size))
    if (total := checked_count("num_steps", num_steps) * batch_size) < num_envs or batch_size > num_envs:
        raise ValueError(
            f"Each of {num_envs} instances takes a step at least, and at most one in a batch. So batch_size must be "
            f"at most {num_envs} and num_steps * batch_size at least that, but they are {batch_size} and {total}."
        )
    actor, carry = start_actor(policy, carry, initial_carry, num_envs)
    keys = stream(key, Purpose.POLICY)

    def act(loop: _Loop, key: jax.Array, ids: jax.Array, wanted: jax.Array) -> _Loop:
        obs, carry = _take((envs.observe(loop.state), loop.carry), ids)
        carry, actions, extras = actor.act(key, carry, obs)
        state = envs.send(loop.state, actions, ids, mask=wanted)
        rows = jnp.where(wanted, ids, num_envs)
        return _Loop(state, _put(loop.carry, rows, carry), _put(loop.sent, rows, (obs, actions, extras)))

    def start_batch(loop: _Loop, t: jax.Array) -> tuple[_Loop, None]:
        ids = t * batch_size + lanes
        return act(loop, key_at(keys, t, 1), jnp.minimum(ids, num_envs - 1), ids < num_envs), None

    def step(loop: _Loop, t: jax.Array) -> tuple[_Loop, PyTree]:
        state, ids, ts = envs.recv(loop.state, batch_size)
        row = checked_size(envs, num_steps, transition(ts, *_take(loop.sent, ids)))
        carry = _put(loop.carry, ids, select(ts.done, *_take((actor.initial_carry, loop.carry), ids)))
        within_total = num_envs + t * batch_size + lanes < total  # So the last batches drain the envs.
        return act(_Loop(state, carry, loop.sent), key_at(keys, t), ids, within_total), (row, ids)

    def collect() -> tuple[PyTree, Trajectory, jax.Array]:
        obs, own_carry = _take((envs.observe(state), carry), lanes)
        _, actions, extras = jax.eval_shape(actor.act, key_at(keys, 0), own_carry, obs)
        blank = jax.tree.map(lambda x: jnp.zeros((num_envs, *x.shape[1:]), x.dtype), (obs, actions, extras))
        loop, _ = jax.lax.scan(start_batch, _Loop(state, carry, blank), jnp.arange(math.ceil(num_envs / batch_size)))
        loop, (rows, ids) = jax.lax.scan(step, loop, jnp.arange(num_steps))
        return loop.state, dataclasses.replace(rows, final_carry=loop.carry), ids

    return raising_host_errors(envs, run_once)(collect)


def _take(tree: PyTree, ids: jax.Array) -> PyTree:
    return jax.tree.map(lambda x: x[ids], tree)


def _put(tree: PyTree, ids: jax.Array, rows: PyTree) -> PyTree:
    """A row whose id is out of range is dropped."""
    return jax.tree.map(lambda x, new: x.at[ids].set(new, mode="drop"), tree, rows)
