"""The legal actions, as an observation gives them."""

import jax
import jax.numpy as jnp

from jaxenv.core.spaces import Dict, Space, Tuple
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import brief
from jaxenv.core.trees import PyTree
from jaxenv.training.networks.distributions import existing_choices, is_continuous
from jaxenv.wrappers.entries import ACTION_MASK


def legal_actions(observation_space: Space, action_space: ArraySpace, obs: PyTree) -> jax.Array | None:
    """Flags of shape [rows, entries, choices] for a batch, or None if there is no mask to obey."""
    mask = mask_space(observation_space)
    if mask is None or not _fits(mask, action_space):  # Only a stored run can have one that does not fit.
        return None
    exists = existing_choices(action_space)
    flags = jnp.hstack([(x != 0).reshape(len(x), -1) for x in jax.tree.leaves(obs[ACTION_MASK])])
    if flags.shape[1] != exists.size:  # The entries' choices lie end to end.
        flags = flags[:, exists.cumsum() - 1]
    legal = flags.reshape(-1, *exists.shape) & exists[None]
    return jnp.where(legal.any(axis=-1, keepdims=True), legal, exists[None])  # Some action must be taken.


def check_mask(observation_space: Space, action_space: ArraySpace) -> None:
    """Refuse an action mask that would not be obeyed."""
    mask = mask_space(observation_space)
    if mask is None and _holds_mask(observation_space):
        fault = "it must be an entry of the outermost dict"
    elif mask is None or _fits(mask, action_space):
        return
    elif is_continuous(action_space):
        fault = "the actions are continuous"
    else:
        count = existing_choices(action_space).sum()
        fault = (
            f"it is a {brief(mask)}, and {brief(action_space)} needs a vector of {count} flags, one for each choice "
            "of each entry, with 0 for an illegal one and 1 for a legal one"
        )
    raise ValueError(
        f"PPO cannot obey the observation's {ACTION_MASK}: {fault}. Change that in the env or with "
        "TransformObservation, which can also take the newest mask out of a FrameStack. If it is only an input, give "
        "it another name."
    )


def mask_space(observation_space: Space) -> Space | None:
    return observation_space.spaces.get(ACTION_MASK) if isinstance(observation_space, Dict) else None


def _holds_mask(space: Space) -> bool:
    parts = space.values() if isinstance(space, Dict) else space if isinstance(space, Tuple) else ()
    return mask_space(space) is not None or any(map(_holds_mask, parts))


def _fits(mask: Space, action_space: ArraySpace) -> bool:
    if is_continuous(action_space):
        return False
    exists = existing_choices(action_space)
    if isinstance(mask, Tuple):  # Gymnasium's form, with an array for each entry.
        counts = exists.sum(axis=1)
        return len(mask) == len(counts) and all(_are_flags(x, (n,)) for x, n in zip(mask, counts, strict=True))
    return _are_flags(mask, (exists.sum(),)) or _are_flags(mask, (*action_space.shape, exists.shape[1]))


def _are_flags(space: Space, shape: tuple[int, ...]) -> bool:
    """Axes of length 1 do not matter. A space with no positive member holds offsets for logits, where 0 is legal."""
    if not isinstance(space, ArraySpace) or (space.high <= 0).all():
        return False
    return [n for n in space.shape if n != 1] == [n for n in shape if n != 1]
