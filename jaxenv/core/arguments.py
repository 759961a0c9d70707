"""Checks of the arguments that many functions share."""

import operator
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_NUMBERS = (int, float, np.number, np.ndarray, jax.Array)


def checked_count(name: str, value: Any, minimum: int = 1) -> int:
    """`value` as a Python int of at least `minimum`."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} decides a shape, so it cannot be traced. Close over it, or make it a static argument.")
    if not _is_int(value):
        raise TypeError(f"{name} must be an int, but got {value!r}.")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, but got {value}.")
    return operator.index(value)


def checked_index(i: Any, num_envs: int) -> int:
    """An instance's number. A negative one counts from the end."""
    if not _is_int(i):
        raise TypeError(f"An instance is named by an int, but got {i!r}.")
    if not -num_envs <= i < num_envs:
        raise IndexError(f"There is no instance {i}. Choose one from 0 to {num_envs - 1}.")
    return operator.index(i) % num_envs


def _is_int(value: Any) -> bool:
    try:
        operator.index(value)  # Every array has __index__, which only a whole scalar honours.
    except TypeError:
        return False
    return not isinstance(value, bool | np.bool_)


def checked_mask(mask: Any, num_envs: int) -> jax.Array:
    mask = jnp.asarray(mask)
    if mask.shape != (num_envs,) or mask.dtype != bool:
        raise ValueError(
            f"mask must be a bool array of shape ({num_envs},), one entry an instance, "
            f"but got {mask.dtype} of shape {mask.shape}."
        )
    return mask


def checked_key(key: Any) -> jax.Array:
    """One typed key, from a typed or a raw one."""
    if isinstance(key, int):
        raise TypeError(f"Expected a PRNG key, but got the int {key}. Pass jax.random.key({key}).")
    if getattr(key, "dtype", None) == jnp.uint32:
        key = jax.random.wrap_key_data(key)
    if not isinstance(key, jax.Array) or not jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key):
        raise TypeError(f"Expected a PRNG key, such as jax.random.key(0), but got {type(key).__name__}.")
    if key.shape:
        raise ValueError(f"Expected one PRNG key, but got {key.shape} of them. Pass one, or use jax.vmap for several.")
    return key


def checked_image_size(name: str, size: Any) -> tuple[int, int]:
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise TypeError(f"{name} must be a (height, width) pair, but got {size!r}.")
    return checked_count(f"The height in {name}", size[0]), checked_count(f"The width in {name}", size[1])


def check_probability(name: str, value: Any) -> None:
    """Refuse a value that is not a probability. Traced values pass unchecked."""
    if not isinstance(value, jax.core.Tracer) and not (
        isinstance(value, _NUMBERS) and np.all((value >= 0) & (value <= 1))
    ):
        raise ValueError(f"{name} must be a number from 0 to 1, but got {value!r}.")


def check_positive(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, _NUMBERS) or np.size(value) != 1 or not value > 0:
        raise ValueError(f"{name} must be a positive number, but got {value!r}.")


def check_not_negative(name: str, value: Any) -> None:
    if not isinstance(value, _NUMBERS) or not np.all((value >= 0) & (value < np.inf)):
        raise ValueError(f"{name} must be a finite number that is zero or more, but got {value!r}.")


def check_broadcasts(name: str, value: Any, shape: tuple[int, ...]) -> None:
    """Refuse an array that would change this shape, or does not fit it."""
    own = np.shape(value)
    if len(own) > len(shape) or any(size not in (1, full) for size, full in zip(own[::-1], shape[::-1], strict=False)):
        raise ValueError(f"{name} must be one number or have shape {shape}, but has shape {own}.")


def with_metadata(own: Mapping[str, Any], given: Any) -> dict[str, Any]:
    """What an export says of itself, together with what its caller adds."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise TypeError(f"metadata must be a dict with strings as keys, but got {given!r}.")
    if taken := sorted(own.keys() & given.keys()):
        raise ValueError(f"The export writes the metadata {taken[0]!r} itself. Give yours another name.")
    return {**own, **given}
