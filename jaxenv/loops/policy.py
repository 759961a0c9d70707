"""The two forms of policy, behind one."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.core.trees import PyTree, as_array, named_leaves, select

Policy = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Actor:
    """A policy with the carry that it starts each episode from, which is None for `policy(key, obs)`."""

    policy: Policy
    initial_carry: PyTree

    def __post_init__(self) -> None:
        if not callable(self.policy):
            raise TypeError(f"policy must be a function policy(key, obs) -> actions, but got {self.policy!r}.")
        if not _takes(self.policy, 2 if self.initial_carry is None else 3):
            raise TypeError(
                "policy must be policy(key, obs) -> actions or, with carry=, policy(key, carry, obs) -> "
                "(carry, actions, extras). For extras without a memory, pass carry=()."
            )

    def act(self, key: jax.Array, carry: PyTree, obs: PyTree) -> tuple[PyTree, PyTree, PyTree]:
        """The next carry, the actions and the extras."""
        if self.initial_carry is None:
            return None, self.policy(key, obs), None
        result = self.policy(key, carry, obs)
        if not isinstance(result, tuple) or len(result) != 3:
            raise TypeError("With carry=, the policy must return (carry, actions, extras). Extras may be None.")
        return result

    def forget(self, done: jax.Array, carry: PyTree) -> PyTree:
        """The carry, back at its start for the instances that are done."""
        return select(done, self.initial_carry, carry)


def start_actor(policy: Policy, carry: PyTree, initial_carry: PyTree, num_envs: int) -> tuple[Actor, PyTree]:
    """An actor and its first carry. Either carry stands in for the other if that is left out."""
    carry = _checked_carry(initial_carry if carry is None else carry, "carry", num_envs)
    if initial_carry is None and carry is not None and callable(own := getattr(policy, "initial_carry", None)):
        initial_carry = own(num_envs)  # The given carry may be from the middle of an episode.
    initial_carry = carry if initial_carry is None else _checked_carry(initial_carry, "initial_carry", num_envs)
    return Actor(policy, initial_carry), carry


def _checked_carry(carry: PyTree, name: str, num_envs: int) -> PyTree:
    for path, leaf in named_leaves(carry, name).items():
        if jnp.shape(leaf)[:1] != (num_envs,):
            raise ValueError(
                f"{path} must have one row for each of {num_envs} instances, but has shape {jnp.shape(leaf)}."
            )
    return jax.tree.map(as_array, carry)


def _takes(function: Policy, num_arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(num_arguments))
    except TypeError:
        return False
    except ValueError:  # It has no signature to read.
        pass
    return True
