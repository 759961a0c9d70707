"""Checks of the numbers in an env's fields."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np

from jaxenv.core.struct import Struct, check_field_names, is_traced


def check_fields(
    env: Struct,
    *,
    positive: Collection[str] = (),
    not_negative: Collection[str] = (),
    probability: Collection[str] = (),
) -> None:
    """Refuse NaN in every float field of an env or a wrapper, and a value out of range in the fields that are named.

    Call it from `__check_init__`. A traced value passes there, and the vector layer flags its steps if it is bad.

        def __check_init__(self):
            jaxenv.check_fields(self, positive=["length"], probability=["slip"])
    """
    check_field_names(type(env), [*positive, *not_negative, *probability])
    require(env, positive, "positive", lambda x: x > 0)
    require(env, not_negative, "zero or positive", lambda x: x >= 0)
    require(env, probability, "between 0 and 1", lambda x: (x >= 0) & (x <= 1))
    require(env, float_fields(env), "a number", lambda x: ~np.isnan(x))


def float_fields(env: Struct) -> dict[str, Any]:
    values = {spec.name: getattr(env, spec.name) for spec in dataclasses.fields(env) if spec.type in (float, "float")}
    return {name: value for name, value in values.items() if value is not None}


def require(env: Struct, names: Collection[str], rule: str, holds: Callable[[Any], Any]) -> None:
    for name in names:
        value = getattr(env, name)
        if value is not None and not is_traced(value) and not all(np.all(holds(x)) for x in _parts(value)):
            raise ValueError(f"{type(env).__name__}.{name} must be {rule}, but got {value}.")


def _parts(value: Any) -> list[Any]:
    """A field's arrays. JAX's come as NumPy's, since comparing them inside `jit` would give a traced answer."""
    return [np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf for leaf in jax.tree.leaves(value)]
