"""Collecting a fixed number of steps."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.core.arguments import checked_count
from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.timestep import Record, VectorTimeStep
from jaxenv.core.trees import PyTree, num_bytes
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.loops.policy import Policy, start_actor
from jaxenv.runtime import varying
from jaxenv.runtime.memory import Need, check_on_default_device, if_it_fits
from jaxenv.runtime.once import run_once


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Trajectory(Record):
    """Transitions, shaped [num_steps, num_envs, ...]. `next_obs` is always safe to bootstrap from.

    A row is a real transition unless its `status` says why it cannot be trusted. A recording has no `status`.
    `extras` and `final_carry` are None unless the policy has a carry. `final_carry` has no time axis.
    """

    obs: PyTree
    action: PyTree
    reward: jax.Array
    next_obs: PyTree
    terminated: jax.Array
    truncated: jax.Array
    info: Mapping[str, PyTree]
    episode_return: jax.Array
    episode_length: jax.Array
    status: Any = None
    extras: PyTree = None
    final_carry: PyTree = None

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated


def rollout(
    envs: VectorEnv,
    state: PyTree,
    policy: Policy,
    key: jax.Array,
    num_steps: int,
    *,
    carry: PyTree = None,
    initial_carry: PyTree = None,
) -> tuple[PyTree, Trajectory]:
    """Run a policy for `num_steps` steps in one `lax.scan`. Returns the new state and the transitions.

    Each call from plain Python compiles the scan, so call it inside a jitted function to run it often.

    Args:
        envs: The envs to step.
        state: Their state, from `reset` or an earlier rollout.
        policy: `policy(key, obs) -> actions`, on the whole batch. With a carry it is
            `policy(key, carry, obs) -> (carry, actions, extras)`.
        key: The source of the policy's keys.
        num_steps: The number of steps that each instance takes.
        carry: The policy's memory, with one row an instance. `()` gives extras without a memory.
        initial_carry: What an instance's carry returns to when its episode ends. The default is the policy's own
            `initial_carry(num_envs)`. If it has no such method, the default is `carry`, so pass it when you go on from
            an earlier `final_carry`.

    >>> envs = jaxenv.make_vec("CartPole-v1", 8)
    >>> state, traj = jaxenv.rollout(envs, envs.reset(key)[0], lambda key, obs: jnp.ones(8, int), key, 20)
    >>> traj.obs.shape
    (20, 8, 4)
    """
    check_vector_env(envs)
    num_steps = checked_count("num_steps", num_steps, minimum=0)
    actor, carry = start_actor(policy, carry, initial_carry, envs.num_envs)
    keys = stream(key, Purpose.POLICY)

    def step(loop: tuple[PyTree, ...], _: None) -> tuple[tuple[PyTree, ...], Trajectory]:
        state, obs, carry, t = loop
        carry, actions, extras = actor.act(key_at(keys, t), carry, obs)
        state, ts = envs.step(state, actions)
        row = checked_size(envs, num_steps, transition(ts, obs, actions, extras))
        return (state, ts.obs, actor.forget(ts.done, carry), t + 1), row

    start = (state, envs.observe(state), carry, jnp.uint32(0))
    (state, _, carry, _), rows = raising_host_errors(envs, run_once)(
        lambda: varying.scan(step, start, length=num_steps)
    )
    return state, dataclasses.replace(rows, final_carry=carry)


def transition(ts: VectorTimeStep, obs: PyTree, actions: PyTree, extras: PyTree) -> Trajectory:
    """One row, for the step that `actions` took from `obs`."""
    return Trajectory(
        obs=obs,
        action=actions,
        reward=ts.reward,
        next_obs=ts.final_obs,
        terminated=ts.terminated,
        truncated=ts.truncated,
        info=ts.info,
        episode_return=ts.episode_return,
        episode_length=ts.episode_length,
        status=ts.status,
        extras=extras,
    )


def checked_size(envs: VectorEnv, num_steps: int, row: Trajectory) -> Trajectory:
    """The same row, in a rollout that is refused if `num_steps` of the parts that are used cannot fit."""
    remedy = "Collect it in shorter pieces, or call it under jit and use only the parts that you need."
    need = Need(num_steps * num_bytes(row), envs.num_envs, f"A rollout of {num_steps:,} steps", remedy)
    if num_steps >= 2**31:  # JAX would overflow in counting the steps, before it came to the check.
        check_on_default_device(need)
    return if_it_fits(need, row)
