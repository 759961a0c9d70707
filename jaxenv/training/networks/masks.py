"""The legal actions, as an observation gives them."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box, Dict, MultiBinary, Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.trees import PyTree
from jaxenv.training.networks.distributions import existing_choices, is_continuous

KEY = "action_mask"


def legal_actions(observation_space: Space, action_space: ArraySpace, obs: PyTree) -> jax.Array | None:
    """Flags of shape [rows, entries, choices] for a batch, or None if there is no mask to obey."""
    if not _has_mask(observation_space) or not _fits(observation_space, action_space):
        return None
    exists = existing_choices(action_space)
    flags = (obs[KEY] != 0).reshape(len(obs[KEY]), -1)
    if flags.shape[1] != exists.size:  # The entries' choices lie end to end.
        flags = flags[:, exists.cumsum() - 1]
    legal = flags.reshape(-1, *exists.shape) & exists[None]
    return jnp.where(legal.any(axis=-1, keepdims=True), legal, exists[None])  # Some action must be taken.


def warn_of_unusable_mask(observation_space: Space, action_space: ArraySpace) -> None:
    if _has_mask(observation_space) and not _fits(observation_space, action_space):
        warnings.warn(
            f"The observation's {KEY} is only an input, and is not obeyed: it does not fit {action_space}. "
            "It must be an array with a flag for each choice of each entry of an integer action.",
            stacklevel=2,
        )


def _has_mask(space: Space) -> bool:
    return isinstance(space, Dict) and KEY in space.keys()  # noqa: SIM118 (`in` asks a space about a member)


def _fits(observation_space: PyTree, action_space: ArraySpace) -> bool:
    mask = observation_space[KEY]
    if is_continuous(action_space) or not isinstance(mask, Box | MultiBinary):
        return False
    exists = existing_choices(action_space)
    return mask.shape in ((np.sum(exists),), (*action_space.shape, exists.shape[1]))
