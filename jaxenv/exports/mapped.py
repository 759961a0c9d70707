"""Wrapped envs as pure functions of one instance, for trainers that map them over a batch of their own.

The VectorEnv has one instance, and still does the resets and applies the time limit.
"""

import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.random import Purpose, instance_streams
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.shared import check_one_instance
from jaxenv.native.envs import NativeVectorEnv
from jaxenv.wrappers import NormalizeObservation, NormalizeReward
from jaxenv.wrappers.base import WrapperState
from jaxenv.wrappers.layers import changing_unwrapped_state, wrappers_of


def check_mappable(envs: VectorEnv, export: str) -> None:
    if isinstance(envs, VectorEnv) and not isinstance(envs.unwrapped, NativeVectorEnv):
        raise TypeError(
            f"{export} needs native envs, since trainers map it with jax.vmap, and bridged envs live outside JAX. "
            "Use a native task, or an export that takes the whole batch, such as to_gymnasium or to_sb3."
        )
    check_one_instance(envs, export)
    if envs.mesh is not None:
        raise ValueError(f"The trainer places the instances of {export} on devices itself. Leave devices out.")
    for each in wrappers_of(envs):
        if isinstance(each, NormalizeObservation | NormalizeReward) and each._fixed is None:
            raise ValueError(
                f"Under {export}, each instance would keep the statistics of {type(each).__name__} for itself, and "
                "lose them at a reset. Use the trainer's own normaliser, or fix the statistics with envs.frozen."
            )


def reset_one(envs: VectorEnv, key: jax.Array) -> tuple[PyTree, PyTree]:
    state, obs = envs.reset(key)
    return state, _only_row(obs)


def step_one(envs: VectorEnv, state: PyTree, action: PyTree) -> tuple[PyTree, VectorTimeStep]:
    action = envs.action_space.conform(action, "action")
    state, ts = envs.step(state, jax.tree.map(operator.itemgetter(None), action))
    return state, _only_row(ts)


def at_time(state: PyTree, time: jax.Array, unless: ArrayLike = False) -> PyTree:
    """Trainers write to their own count of an episode's steps, to spread the time-outs."""

    def change(native: Any) -> Any:
        own = native.episode_length
        return native._replace(episode_length=jnp.where(unless, own, jnp.asarray(time, own.dtype)))

    return changing_unwrapped_state(state, change)


def rekeyed(state: PyTree, key: jax.Array) -> PyTree:
    """The same state, whose draws all come from this key from now on, as does the start of its next episode."""
    own_key, inner_key = jax.random.split(key)
    stream = instance_streams(own_key, Purpose.INSTANCES, 1)
    if not isinstance(state, WrapperState):
        return state._replace(stream=stream, spare_tag=jnp.zeros_like(state.spare_tag))
    draws = state.draws and state.draws._replace(stream=stream)
    return state._replace(inner=rekeyed(state.inner, inner_key), draws=draws)


def _only_row(tree: PyTree) -> Any:
    return jax.tree.map(operator.itemgetter(0), tree)
