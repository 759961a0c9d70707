"""Trying many action sequences from one state."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.env import Env, check_is_env
from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.spaces.actions import check_choices
from jaxenv.core.spaces.containers import zeros
from jaxenv.core.status import worst
from jaxenv.core.timestep import Record, TimeStep
from jaxenv.core.trees import PyTree, as_array, is_key, select, swap_axes, zero_unless
from jaxenv.native.instance import checked_step, sanitized
from jaxenv.runtime import varying
from jaxenv.runtime.once import run_once


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Simulation(Record):
    """What each sequence led to. A sequence ends with its episode, and is not reset.

    Attributes:
        obs: The observation after each step, shaped [candidates, horizon, ...]. The last one is repeated after the end.
        reward: Shaped [candidates, horizon], and zero after the end.
        info: Likewise.
        active: Whether each step was taken.
        terminated: Whether each sequence ended in termination, shaped [candidates].
        status: The `Status` with which each ended, shaped [candidates]. A step that cannot be trusted ends it.
    """

    obs: PyTree
    reward: jax.Array
    info: dict[str, PyTree]
    active: jax.Array
    terminated: jax.Array
    status: jax.Array


class _Loop(NamedTuple):
    states: PyTree
    obs: PyTree
    active: jax.Array
    terminated: jax.Array
    status: jax.Array


def simulate(env: Env, key: jax.Array, state: PyTree, actions: PyTree) -> Simulation:
    """Play each action sequence, shaped [candidates, horizon, ...], from the same state. No time limit applies.

    All sequences meet the same random numbers, so that luck does not decide between them. Those come from `key` alone:
    a PRNG key in the state is replaced, since it would show the real future.

    >>> env = jaxenv.make("Pendulum-v1")
    >>> jaxenv.planning.simulate(env, key, env.reset(key)[0], jnp.zeros((64, 10, 1))).reward.shape
    (64, 10)
    """
    check_is_env(env)
    shape = jnp.shape(jax.tree.leaves(actions)[0])[:2]
    if len(shape) < 2:
        raise ValueError(f"actions must have shape [candidates, horizon, ...], but have shape {shape}.")
    given, actions = actions, env.action_space.conform(actions, "actions", shape)
    check_choices(env.action_space, given, shape)
    keys = stream(key, Purpose.IMAGINATION)

    def advance(t: jax.Array, state: PyTree, obs: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        state, ts = checked_step(env, key_at(keys, t), state, action)
        return state, sanitized(env, obs, action, ts)

    def step(loop: _Loop, row: tuple[jax.Array, PyTree]) -> tuple[_Loop, PyTree]:
        stepped, ts = jax.vmap(advance, (None, 0, 0, 0))(row[0], loop.states, loop.obs, row[1])
        goes_on, obs = loop.active & ~ts.done, select(loop.active, ts.obs, loop.obs)
        reward, info, ending = zero_unless(loop.active, (ts.reward, ts.info, (ts.terminated, ts.status)))
        # Past its end, a state may leave the range in which the physics is finite and quick.
        states = select(goes_on, stepped, loop.states)
        after = _Loop(states, obs, goes_on, loop.terminated | ending[0], worst(loop.status, ending[1]))
        return after, (obs, reward, info, loop.active)

    copies = jax.tree.map(lambda x: jnp.broadcast_to(x, (shape[0], *x.shape)), with_new_keys(state, keys))
    everyone = jnp.ones(shape[0], bool)
    start = _Loop(copies, zeros(env.observation_space, shape[:1]), everyone, ~everyone, jnp.zeros(shape[0], jnp.int32))
    end, rows = run_once(lambda: varying.scan(step, start, (jnp.arange(shape[1]), swap_axes(actions))))
    obs, reward, info, active = swap_axes(rows)
    return Simulation(obs=obs, reward=reward, info=info, active=active, terminated=end.terminated, status=end.status)


def with_new_keys(state: PyTree, keys: jax.Array) -> PyTree:
    def renewed(number: int, leaf: jax.Array) -> jax.Array:
        if not is_key(leaf):
            return as_array(leaf)
        bits = jax.random.bits(key_at(keys, number, 1), jax.eval_shape(jax.random.key_data, leaf).shape, jnp.uint32)
        return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaf))

    leaves, structure = jax.tree.flatten(state)
    return jax.tree.unflatten(structure, map(renewed, range(len(leaves)), leaves))
