"""Whether a field's value is of the kind and length that its annotation declares."""

import functools
import numbers
import os
import types
import typing
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

ARRAY_TYPES = (jax.Array, np.ndarray, np.generic)


@functools.cache
def annotations_of(cls: type) -> dict[str, Any]:
    """A class's annotations, evaluated if they are text.

    If one names what is imported only for a type checker, there are none.
    """
    try:
        return typing.get_type_hints(cls)
    except (NameError, TypeError, AttributeError, SyntaxError):
        return {}


def is_real_array(value: Any) -> bool:
    return isinstance(value, ARRAY_TYPES) and any(
        jnp.issubdtype(value.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)
    )


def fits(value: Any, annotation: Any) -> bool:
    """Whether a value fits an annotation of numbers, strings, sequences or their unions. Anything fits any other."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return any(fits(value, part) for part in parts)
    if origin in (tuple, list, Sequence) and parts:
        return _fits_sequence(value, parts)
    if annotation in (float, int, bool):  # An array may stand for a number, as a factor for each joint does.
        return isinstance(value, numbers.Real if annotation is float else int) or is_real_array(value)
    if annotation is str:
        return isinstance(value, str | os.PathLike)
    return value is None or annotation is not types.NoneType


def _fits_sequence(value: Any, parts: tuple[Any, ...]) -> bool:
    if not isinstance(value, Collection | jax.Array) or getattr(value, "ndim", 1) == 0:
        return False
    any_length = len(parts) == 1 or parts[1] is ...
    if not any_length and len(value) != len(parts):
        return False
    return is_real_array(value) or all(fits(item, parts[0 if any_length else i]) for i, item in enumerate(value))
