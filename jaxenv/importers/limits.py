"""The time limit of an env that keeps it in an attribute, and puts a time-out in the same flag as any other end.

Such an env's step is taken again by a clone with a later limit. If the clone goes on, the end was only a time-out. XLA
computes what the two steps share once.
"""

import numbers
from typing import Any

import jax

from jaxenv.core.trees import PyTree

NAMES_FOR_A_LIMIT = (
    "time_limit",
    "max_steps",
    "max_episode_steps",
    "max_steps_in_episode",
    "max_timesteps",
    "episode_length",
)


def own_limit(env: Any) -> tuple[str, int] | None:
    """The attribute's name, and its value."""
    for name in NAMES_FOR_A_LIMIT:
        value: Any = getattr(env, name, None)
        is_number = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
        if is_number and 0 < value < 2**31 - 2:
            return name, int(value)
    return None


def with_later_limit(env: Any, name: str, limit: int) -> Any:
    """A shallow copy of the env and of those that it wraps. A limit that is only one later keeps any array small."""
    clone = object.__new__(type(env))
    inner = {"_env": with_later_limit(env._env, name, limit)} if hasattr(vars(env).get("_env"), name) else {}
    vars(clone).update(vars(env), **inner, **{name: limit + 1})
    return clone


def copied(tree: PyTree) -> PyTree:
    """The tree in new containers, for the first of the two steps. Some envs edit the state that they are given."""
    return jax.tree.map(lambda leaf: leaf, tree)
