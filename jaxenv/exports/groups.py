"""Observations and actions as the networks of Brax and RSL-RL take them."""

import functools

import jax
import jax.numpy as jnp

from jaxenv.core.spaces import Box, Dict, Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.flatten import flatten
from jaxenv.core.spaces.pictures import divided_by_bound, is_picture, with_channels_last
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.wrappers import TransformObservation
from jaxenv.wrappers.entries import PRIVILEGED_STATE

STATE = "state"


def in_groups(envs: VectorEnv, channels_first: bool) -> VectorEnv:
    """The envs with a dict of float32 arrays as their observation.

    Each picture is an entry under "pixels/", with its frames as channels. What is for the critic alone is one
    vector, and all the rest is another.
    """
    return TransformObservation(envs, functools.partial(_groups, envs.observation_space, channels_first))


def vector_actions(envs: VectorEnv, library: str) -> Box:
    space = envs.action_space
    if not isinstance(space, Box) or not jnp.issubdtype(space.dtype, jnp.floating) or len(space.shape) != 1:
        raise TypeError(
            f"{library}'s policies give a vector of floats, but the action space is {space}. Choose a continuous "
            "task, or an export that takes any actions, such as to_gymnasium."
        )
    return space


def _groups(space: Space, channels_first: bool, obs: PyTree) -> dict[str, jax.Array]:
    if not isinstance(space, Dict):
        space, obs = Dict(view=space), {"view": obs}
    groups, rest = {}, {}
    for name in space.order:
        if name == PRIVILEGED_STATE and len(space) > 1:
            groups[name] = flatten(space[name], obs[name])
        elif isinstance(part := space[name], ArraySpace) and is_picture(part):
            groups[f"pixels/{name.removeprefix('pixels/')}"] = _picture(part, obs[name], channels_first)
        else:
            rest[name] = part
    return groups | ({STATE: flatten(Dict.ordered(rest), {name: obs[name] for name in rest})} if rest else {})


def _picture(space: ArraySpace, picture: jax.Array, channels_first: bool) -> jax.Array:
    picture = with_channels_last(space, divided_by_bound(space, picture[None]))[0]
    return jnp.moveaxis(picture, -1, 0) if channels_first else picture
