"""Which actions an env can play. Numbers beyond a Box are the env's to clip, as in Gymnasium."""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.core.arguments import checked_mask
from jaxenv.core.finite import is_finite
from jaxenv.core.spaces.arrays import ArraySpace, Box
from jaxenv.core.spaces.base import Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.trees import PyTree, is_known


def is_playable(space: Space, action: PyTree) -> jax.Array:
    """Whether an env can play this one action, to which `conform` has given the space's form."""
    parts = zip(jax.tree.leaves(as_tree(space)), jax.tree.leaves(action), strict=True)
    verdicts = (is_finite(x) if isinstance(part, Box) else part.contains(x) for part, x in parts)
    return jnp.asarray(functools.reduce(operator.and_, verdicts, True))


def checked_actions(space: Space, actions: PyTree, mask: Any, num_envs: int) -> tuple[PyTree, jax.Array | None]:
    """The arguments of a batch's step, in their proper form."""
    conformed = space.conform(actions, "actions", (num_envs,))
    checked = None if mask is None else checked_mask(mask, num_envs)
    check_choices(space, actions, (num_envs,), mask)
    return conformed, checked


def check_choices(space: Any, actions: PyTree, batch_shape: tuple[int, ...] = (), mask: Any = None) -> None:
    """Raise for a known action that is none of the space's choices, unless the mask leaves it out."""
    if not isinstance(space, ArraySpace):
        for name, part in space.items() if hasattr(space, "items") else enumerate(space):
            check_choices(part, actions[name], batch_shape, mask)
    elif mask is None or is_known(mask):
        space._check_choices(actions, "The action", batch_shape, mask)
