"""The entry of an observation that is for the critic alone, as in MuJoCo Playground (Pinto et al., 2017)."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp

from jaxenv.core.spaces import Dict, Space, Tuple
from jaxenv.core.spaces.containers import as_tree, zeros
from jaxenv.core.spaces.flatten import flat_space
from jaxenv.core.trees import PyTree
from jaxenv.training.networks.base import Columns, Network
from jaxenv.wrappers.entries import PRIVILEGED_STATE

KEY = PRIVILEGED_STATE


def has_privileged_state(space: Space) -> bool:
    """If the observation has nothing else, the actor needs it too."""
    return isinstance(space, Dict) and KEY in space.spaces and len(space) > 1


def with_privileged_critic(network: Network, space: Space) -> Network:
    """The same built-in network, whose critic reads only that entry, and whose actor reads all the others."""
    assert isinstance(space, Dict)
    if not all(map(network.flattens, jax.tree.leaves(as_tree(space[KEY])))):
        raise ValueError(f"The observation's {KEY} cannot hold a picture. Flatten it, or give it another name.")

    def size(names: list[str]) -> int:
        parts = [x for name in names for x in jax.tree.leaves(as_tree(space[name])) if network.flattens(x)]
        return flat_space(Tuple(parts)).shape[0] if parts else 0

    start = size([name for name in space if name < KEY])
    return dataclasses.replace(network, privileged=Columns(start, start + size([KEY])))  # type: ignore[type-var]


def actors_part(network: Network, space: Space) -> Space:
    if network.privileged is None:
        return space
    assert isinstance(space, Dict)
    return Dict({name: part for name, part in space.items() if name != KEY})


def completed(network: Network, space: Space, obs: PyTree) -> PyTree:
    """An observation to act on. If it lacks the critic's entry, zeros stand in for that."""
    if network.privileged is None or not isinstance(obs, Mapping) or KEY in obs:
        return obs
    assert isinstance(space, Dict)
    name = next(name for name in space if name != KEY)
    if name not in obs:
        return obs
    shape, part = jnp.shape(jax.tree.leaves(obs[name])[0]), jax.tree.leaves(as_tree(space[name]))[0]
    return {**obs, KEY: zeros(space[KEY], shape[: len(shape) - len(part.shape)])}
