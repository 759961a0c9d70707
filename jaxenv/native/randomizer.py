"""The user's `randomize`, split into the numbers that may change freely and the rest, which is compiled in."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax

from jaxenv.core.annotations import ARRAY_TYPES
from jaxenv.core.env import Env
from jaxenv.core.struct import Struct, field, is_traced
from jaxenv.native.parameters import Parameters, checked_parameters
from jaxenv.native.refusals import Refusals, UnfollowableCheck, refusals_of

# The first choice with which the function can be traced is taken: it may use a number for a shape or in an `if`.
_KINDS_TO_TRACE = ((*ARRAY_TYPES, float, int), (*ARRAY_TYPES, float), ARRAY_TYPES)


class Randomizer(Struct):
    """A `randomize` function as two lists.

    Both have an entry for each of its leaves, and None where the other one has it.
    """

    traced: list[Any] = field(static=False)
    fixed: list[Any] = field(static=True)
    structure: Any = field(static=True)
    refusals: Refusals = field(default=Refusals(), static=True)  # Of the draws, together with the other parameters.

    def __call__(self, key: jax.Array) -> Parameters:
        leaves = [traced if fixed is None else fixed for traced, fixed in zip(self.traced, self.fixed, strict=True)]
        drawn: Parameters = self.structure.unflatten(leaves)(key)
        return drawn


def checked_randomizer(env: Env, randomize: Callable[[jax.Array], Parameters], per_env: Parameters) -> Randomizer:
    if not callable(randomize):
        raise TypeError(
            f"randomize must be a function from a key to a dict of parameters, but got a {type(randomize).__name__}. "
            "For fixed values, use per_env."
        )
    for kinds in _KINDS_TO_TRACE:
        with contextlib.suppress(Exception):
            return _tried(env, _split(randomize, kinds), per_env)
    return _tried(env, _split(randomize, ()), per_env)


def _split(function: Any, kinds: tuple[type, ...]) -> Randomizer:
    leaves, structure = jax.tree.flatten(function)
    is_free = [isinstance(leaf, kinds) or is_traced(leaf) for leaf in leaves]
    traced = [leaf if free else None for leaf, free in zip(leaves, is_free, strict=True)]
    return Randomizer(traced, [None if free else leaf for leaf, free in zip(leaves, is_free, strict=True)], structure)


def _tried(env: Env, randomizer: Randomizer, per_env: Parameters) -> Randomizer:
    drawn = jax.eval_shape(lambda draw: checked_parameters(env, draw(jax.random.key(0)), "randomize"), randomizer)
    if both := drawn.keys() & per_env.keys():
        raise ValueError(f"{min(both)!r} is set by both per_env and randomize. Leave it out of one of them.")
    try:
        return randomizer.replace(refusals=refusals_of(env, [*per_env, *drawn]))
    except UnfollowableCheck as error:
        raise TypeError(
            f"A check of {type(env).__name__} cannot be applied to what randomize draws inside compiled code: {error}. "
            "Write it with jaxenv.check_fields, or with comparisons and NumPy's functions, such as np.isfinite and "
            "np.all. Leave out JAX's functions, and conversions such as float() and np.asarray()."
        ) from error
