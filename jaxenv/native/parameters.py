"""Checks of an env's parameters, and of the values that `per_env` and `randomize` give them."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.env import Env
from jaxenv.core.fields import float_fields
from jaxenv.core.struct import Struct, field_values, is_traced, own_values, static_names
from jaxenv.core.suggest import suggestion
from jaxenv.core.trees import PyTree, as_array, is_known

Parameters = Mapping[str, PyTree]

_FIRST_ROWS_CHECKED = 64  # Building an env for each of a million instances would take minutes.


@contextlib.contextmanager
def noting_arrays_for_floats(env: Env) -> Iterator[None]:
    """Name the float fields that hold arrays in an error. An env that cannot take one fails far from the cause."""
    try:
        yield
    except (TypeError, ValueError) as error:
        for name, value in float_fields(env).items():
            if np.ndim(value):
                error.add_note(
                    f"{type(env).__name__}.{name} is declared as a float, but has shape {np.shape(value)}. If that "
                    f"is one value for each instance, pass it as per_env={{{name!r}: values}}."
                )
        raise


def checked_parameters(env: Env, values: Any, source: str, batch_shape: tuple[int, ...] = ()) -> dict[str, PyTree]:
    """Values for some of the env's leaf fields, as arrays with `batch_shape` before each field's own shape."""
    if not isinstance(values, Mapping):
        raise TypeError(f"{source} must give a dict from field names to values, but gave a {type(values).__name__}.")
    checked = {}
    for name, value in values.items():
        path = _path_to(env, name)
        for holder, part in zip(itertools.accumulate(path, getattr, initial=env), path, strict=False):
            if part in static_names(holder):
                raise ValueError(
                    f"{source} cannot vary {type(holder).__name__}.{part}, which is static (an int, bool or str, read "
                    "by a space, or declared so). Set it for all instances, or declare it with "
                    "jaxenv.field(static=False)."
                )
        if (dotted := ".".join(path)) in checked:
            raise ValueError(f"{source} names {dotted} twice. Leave one out.")
        checked[dotted] = _like_field(value_at(env, dotted), value, f"{source}[{name!r}]", batch_shape)
    return checked


def checked_names(env: Env, names: Iterable[str]) -> tuple[str, ...]:
    """The full names of parameters that could vary."""
    dotted = [".".join(_path_to(env, name)) for name in names]
    return tuple(checked_parameters(env, {name: value_at(env, name) for name in dotted}, "randomize"))


def _path_to(env: Env, name: str) -> list[str]:
    """The names that lead to a field. An inner env's field needs its holder's name only if it is ambiguous."""
    known = list(_dotted_names(env))
    matches = [name] if name in known else [each for each in known if each.endswith(f".{name}")]
    if len(matches) > 1:
        raise ValueError(f"{name!r} could mean {' or '.join(map(repr, matches))}. Write one of those.")
    if not matches:
        raise TypeError(f"{type(env).__name__} has no parameter {name!r}. {suggestion(str(name), known)}")
    return matches[0].split(".")


def _dotted_names(struct: Struct) -> Iterator[str]:
    for name, value in field_values(struct).items():
        yield name
        if isinstance(value, Env):
            yield from (f"{name}.{inner}" for inner in _dotted_names(value))


def traced_names(env: Env) -> list[str]:
    values = {name: value_at(env, name) for name in _dotted_names(env)}
    return [name for name, value in values.items() if is_traced(value) and not isinstance(value, Env)]


def value_at(env: Env, dotted: str) -> PyTree:
    """A field's value. For one that is None until it is set, that is what the env uses meanwhile."""
    *path, name = dotted.split(".")
    holder = functools.reduce(getattr, path, env)
    return holder._unset_value(name) if (value := getattr(holder, name)) is None else value


def _like_field(current: PyTree, value: PyTree, name: str, batch_shape: tuple[int, ...]) -> PyTree:
    rows_shape = (*batch_shape, len(current)) if type(current) in (tuple, list) else None
    if isinstance(value, jax.Array | np.ndarray) and value.shape == rows_shape:
        value = type(current)(value[..., i] for i in range(len(current)))
    structure: Any = jax.tree.structure(current)
    try:
        parts = structure.flatten_up_to(value)
    except ValueError:
        alternative = f", or be one array of shape {rows_shape}" if rows_shape else ""
        raise ValueError(f"{name} must have the containers of the field's value, {current!r}{alternative}.") from None
    pairs = zip(jax.tree.leaves(current), parts, strict=True)
    return structure.unflatten(_like_leaf(*pair, name, batch_shape) for pair in pairs)


def _like_leaf(old: Any, given: Any, name: str, batch_shape: tuple[int, ...]) -> jax.Array:
    try:
        new = jnp.asarray(given)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an array of numbers, but is {given!r:.200}.") from None
    if jnp.iscomplexobj(new) and not jnp.iscomplexobj(old):
        raise TypeError(f"{name} must hold real numbers, but has dtype {new.dtype}.")
    if new.shape != (shape := batch_shape + jnp.shape(old)):
        each = ", one value an instance" if batch_shape else ", a value for one instance"
        advice = ""
        if (
            new.shape[: len(batch_shape)] == batch_shape
            and (own := new.shape[len(batch_shape) :])
            and not jnp.ndim(old)
        ):
            advice = f" If the env takes an array for it, make the env with one of shape {own}, such as np.ones({own})."
        raise ValueError(f"{name} must have shape {shape}{each}, but has shape {new.shape}.{advice}")
    keeps_values = jnp.issubdtype(jnp.result_type(old), jnp.floating) or not jnp.issubdtype(new.dtype, jnp.floating)
    return new.astype(jnp.result_type(old)) if keeps_values else as_array(new)


def check_instances(env: Env, parameters: Parameters, source: str) -> None:
    """Put the values of a batch of instances through the env's own checks, as `make` does. Traced values pass."""
    known = {name: jax.tree.map(np.asarray, value) for name, value in parameters.items() if is_known(value)}
    for row in _rows_to_check(jax.tree.leaves(known)):
        own = {name: _row_like(value_at(env, name), value, row) for name, value in known.items()}
        if (error := _refusal(env, own)) and not _refusal(env, {}):  # Not every env can be built from its fields.
            raise ValueError(f"{source} gives instance {row} a value that is refused. {error}") from error


def _rows_to_check(columns: list[np.ndarray]) -> list[int]:
    """The first few rows, and those with a least or a greatest value. NaN counts as both."""
    rows: set[int] = set()
    for column in columns:
        if column.size:
            rows.update(range(min(len(column), _FIRST_ROWS_CHECKED)))
            rows.update(int(place) // column[0].size for place in (column.argmin(), column.argmax()))
    return sorted(rows)


def _row_like(current: PyTree, batch: PyTree, row: int) -> PyTree:
    return jax.tree.map(lambda old, new: float(new[row]) if type(old) is float else new[row, ...], current, batch)


def _refusal(env: Env, values: Parameters) -> Exception | None:
    try:
        _replaced(env, values)
    except (TypeError, ValueError, AssertionError) as error:
        return error
    return None


def _replaced(env: Env, values: Parameters) -> Env:
    return env.replace(**own_values(env, values, _replaced))
