"""An env's state as an observation, and back. A space has no room for an author's own containers, so it is a tuple."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from jaxenv.core.env import Env
from jaxenv.core.trees import PyTree, is_key

STATE = "env_state"  # The observation's entry.


def visible_leaves(state: PyTree) -> tuple[jax.Array, ...]:
    """All of a state's arrays but the PRNG keys, which would show the future."""
    return tuple(leaf for leaf in jax.tree.leaves(state) if not is_key(leaf))


def state_from_observation(env: Env, obs: PyTree) -> PyTree:
    """The state in one observation from `StateObservation`. Its keys mean nothing."""
    if not isinstance(obs, Mapping) or STATE not in obs:
        raise TypeError(
            "A planner needs the model's state. Wrap the envs in jaxenv.wrappers.StateObservation, outermost, or give "
            "the planner state_from_obs; if the model's state is its observation, that is `lambda obs: obs`."
        )
    example, _ = env.reset(jax.random.key(0))
    wanted, given = ([jnp.shape(leaf) for leaf in leaves] for leaves in (visible_leaves(example), obs[STATE]))
    if wanted != given:
        raise ValueError(
            f"The state of the model, {type(env).__name__}, has arrays of the shapes {wanted}, but that of the envs "
            f"has {given}. Make both with the same sizes, or give the planner state_from_obs."
        )
    observed = iter(obs[STATE])
    return jax.tree.map(lambda leaf: leaf if is_key(leaf) else next(observed), example)
