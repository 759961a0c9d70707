"""The part of a bridged env that lives in JAX: its state, and the bookkeeping after the host has stepped."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.random import Purpose, stream
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree, select, zero_unless


class BridgeState(NamedTuple):
    ticket: jax.Array  # Names the envs, and counts the calls that changed them.
    obs: PyTree
    episode_return: jax.Array
    episode_length: jax.Array
    frames: tuple[jax.Array, jax.Array] | None = None  # Now, and after the last step, if they are kept.


class Outcomes(NamedTuple):
    """What the host gives for a step, in the order of `Table.outcomes`.

    Rows that were not stepped hold anything, as does `final_obs` until an end.
    """

    obs: PyTree
    final_obs: PyTree
    info: dict[str, PyTree]
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    restarted: jax.Array


def with_live_envs(restored: PyTree, live: PyTree) -> PyTree:
    """A wrapped state from a checkpoint, around the bridge's own state from a valid one."""

    def is_bridge(node: PyTree) -> bool:
        return isinstance(node, BridgeState)

    return jax.tree.map(lambda old, new: new if is_bridge(new) else old, restored, live, is_leaf=is_bridge)


@jax.jit(static_argnums=1)
def instance_seeds(key: jax.Array, num_envs: int) -> jax.Array:
    """Seeds of 31 bits, which any env accepts.

    They are steps of a random odd size from a random start, so no two are equal.
    """
    start, stride = stream(key, Purpose.INSTANCES)
    return (start + (stride | 1) * jnp.arange(num_envs, dtype=jnp.uint32)) % jnp.uint32(2**31)


@jax.jit
def first_state(ticket: jax.Array, obs: PyTree, no_rewards: jax.Array) -> BridgeState:
    return BridgeState(ticket, obs, no_rewards, jnp.zeros(len(no_rewards), jnp.int32))


@jax.jit
def after_reset(state: BridgeState, ticket: jax.Array, obs: PyTree, mask: jax.Array) -> BridgeState:
    totals = zero_unless(~mask, (state.episode_return, state.episode_length))
    return BridgeState(ticket, select(mask, obs, state.obs), *totals)


@jax.jit(static_argnames="may_restart")
def after_step(
    state: BridgeState, ticket: jax.Array, outcomes: Outcomes, active: jax.Array, may_restart: bool
) -> tuple[BridgeState, VectorTimeStep]:
    info = {**outcomes.info, "restarted": outcomes.restarted} if may_restart else outcomes.info
    reward, terminated, truncated, info = zero_unless(
        active, (outcomes.reward.astype(float), outcomes.terminated, outcomes.truncated, info)
    )
    obs, done = select(active, outcomes.obs, state.obs), terminated | truncated
    final_obs = select(done, outcomes.final_obs, obs)
    ts = VectorTimeStep(
        obs=obs,
        reward=reward,
        terminated=terminated,
        truncated=truncated,
        info=info,
        status=jnp.zeros(done.shape, jnp.int32),
        final_obs=select(info["restarted"], state.obs, final_obs) if may_restart else final_obs,
        episode_return=state.episode_return + reward,
        episode_length=state.episode_length + active,
        active=active,
    )
    return BridgeState(ticket, obs, *zero_unless(~done, (ts.episode_return, ts.episode_length))), ts


@jax.jit(static_argnames="may_restart")
def after_recv(
    state: BridgeState, ticket: jax.Array, outcomes: Outcomes, ids: jax.Array, may_restart: bool
) -> tuple[BridgeState, jax.Array, VectorTimeStep]:
    everyone = state._replace(ticket=None)  # type: ignore[arg-type]
    rows = jax.tree.map(lambda x: x[ids], everyone)
    rows, ts = after_step(rows, None, outcomes, jnp.ones(ids.shape, bool), may_restart)
    return jax.tree.map(lambda x, new: x.at[ids].set(new), everyone, rows)._replace(ticket=ticket), ids, ts
