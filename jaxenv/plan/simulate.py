"""Trying many action sequences from one state."""

import dataclasses

import jax
import jax.numpy as jnp

from jaxenv.core.env import Env, check_is_env
from jaxenv.core.random import Purpose, key_at, stream
from jaxenv.core.spaces.containers import zeros
from jaxenv.core.timestep import Record
from jaxenv.core.trees import PyTree, as_array, is_key, select, swap_axes, zero_unless
from jaxenv.native.instance import checked_step
from jaxenv.runtime import varying


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Simulation(Record):
    """What each sequence led to. A sequence ends with its episode, and is not reset.

    Attributes:
        obs: The observation after each step, shaped [candidates, horizon, ...]. The last one is repeated after the end.
        reward: Shaped [candidates, horizon], and zero after the end.
        info: Likewise.
        active: Whether each step was taken.
        terminated: Whether each sequence ended in termination, shaped [candidates].
    """

    obs: PyTree
    reward: jax.Array
    info: dict[str, PyTree]
    active: jax.Array
    terminated: jax.Array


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
    actions = env.action_space.conform(actions, "actions", shape)
    keys = stream(key, Purpose.IMAGINATION)

    def step(loop: tuple[PyTree, ...], row: tuple[jax.Array, PyTree]) -> tuple[tuple[PyTree, ...], PyTree]:
        (states, obs, active, terminated), (t, actions) = loop, row
        stepped, ts = jax.vmap(lambda *args: checked_step(env, key_at(keys, t), *args))(states, actions)
        # Past its end, a state may leave the range in which the physics is finite and quick.
        states, obs = select(active & ~ts.done, stepped, states), select(active, ts.obs, obs)
        outputs = obs, *zero_unless(active, (ts.reward, dict(ts.info))), active
        return (states, obs, active & ~ts.done, terminated | (active & ts.terminated)), outputs

    copies = jax.tree.map(lambda x: jnp.broadcast_to(x, (shape[0], *x.shape)), _with_new_keys(state, keys))
    start = copies, zeros(env.observation_space, shape[:1]), jnp.ones(shape[0], bool), jnp.zeros(shape[0], bool)
    (*_, terminated), rows = varying.scan(step, start, (jnp.arange(shape[1]), swap_axes(actions)))
    obs, reward, info, active = swap_axes(rows)
    return Simulation(obs=obs, reward=reward, info=info, active=active, terminated=terminated)


def _with_new_keys(state: PyTree, keys: jax.Array) -> PyTree:
    def renewed(number: int, leaf: jax.Array) -> jax.Array:
        if not is_key(leaf):
            return as_array(leaf)
        bits = jax.random.bits(key_at(keys, number, 1), jax.eval_shape(jax.random.key_data, leaf).shape, jnp.uint32)
        return jax.random.wrap_key_data(bits, impl=jax.random.key_impl(leaf))

    leaves, structure = jax.tree.flatten(state)
    return jax.tree.unflatten(structure, map(renewed, range(len(leaves)), leaves))
