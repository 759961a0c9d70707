"""The JAX primitives that ONNX has no operator for, as JAX functions of those that it has."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import jaxpr_as_fun

from jaxenv.kernels.program import UnsupportedError


def _integer_pow(x: jax.Array, *, y: int) -> jax.Array:
    power = functools.reduce(lax.mul, [x] * abs(y)) if y else jnp.ones_like(x)
    return 1 / power if y < 0 else power


def _round(x: jax.Array, *, rounding_method: lax.RoundingMethod) -> jax.Array:
    whole = jnp.floor(size := jnp.abs(x))
    tie_goes_up = rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO or lax.rem(whole, jnp.full_like(x, 2)) == 1
    return jnp.sign(x) * (whole + ((size - whole > 0.5) | (size - whole == 0.5) & tie_goes_up))


def _split(x: jax.Array, *, sizes: Sequence[int], axis: int) -> list[jax.Array]:
    edges = itertools.pairwise(itertools.accumulate(map(int, sizes), initial=0))
    return [lax.slice_in_dim(x, start, stop, axis=axis) for start, stop in edges]


def _stack(*arrays: jax.Array, axis: int) -> jax.Array:
    return lax.concatenate([lax.expand_dims(x, [axis]) for x in arrays], axis)


def _unstack(x: jax.Array, *, axis: int) -> list[jax.Array]:
    return [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]


def _pooled(combine: Callable[..., jax.Array], neutral: Callable[[Any], Any], x: jax.Array, **params: Any) -> jax.Array:
    sizes, strides, gaps = (np.array(params[f"window_{name}"]) for name in ("dimensions", "strides", "dilation"))
    padding = [(*pair, gap - 1) for pair, gap in zip(params["padding"], params["base_dilation"], strict=True)]
    x = lax.pad(x, np.array(neutral(x.dtype), x.dtype), padding)
    span = np.array(x.shape) - (sizes - 1) * gaps
    corners = [gaps * corner for corner in np.ndindex(*sizes)]
    return functools.reduce(
        combine, [lax.slice(x, at.tolist(), (at + span).tolist(), strides.tolist()) for at in corners]
    )


def _least(dtype: Any) -> Any:
    return -np.inf if jnp.issubdtype(dtype, jnp.floating) else np.iinfo(dtype).min


def _greatest(dtype: Any) -> Any:
    return np.inf if jnp.issubdtype(dtype, jnp.floating) else np.iinfo(dtype).max


def _cond(index: jax.Array, *operands: jax.Array, branches: Sequence[Any], **_: Any) -> list[jax.Array]:
    results = [jaxpr_as_fun(branch)(*operands) for branch in branches]
    return [lax.select_n(index, *cases) for cases in zip(*results, strict=True)]


def _platform_index(*, platforms: Sequence[Any]) -> jax.Array:
    """`lax.platform_dependent` takes its default branch, which is the one that needs no particular back end."""
    if None not in platforms:
        raise UnsupportedError("a platform_dependent without a default")
    return jnp.int32(platforms.index(None))


REWRITES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["copy", "name", "stop_gradient"], lambda x, **_: x),
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "cond": _cond,
    "erfc": lambda x, **_: 1 - lax.erf(x),
    "exp2": lambda x, **_: jnp.exp(x * float(np.log(2))),
    "expm1": lambda x, **_: jnp.exp(x) - 1,
    "integer_pow": _integer_pow,
    "is_finite": lambda x: jnp.abs(x) < np.inf,
    "log1p": lambda x, **_: jnp.log(1 + x),
    "ne": lambda a, b: ~lax.eq(a, b),
    "platform_index": _platform_index,
    "reduce_window_max": functools.partial(_pooled, lax.max, _least),
    "reduce_window_min": functools.partial(_pooled, lax.min, _greatest),
    "reduce_window_sum": functools.partial(_pooled, lax.add, lambda dtype: 0),
    "round": _round,
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "split": _split,
    "square": lambda x: x * x,
    "stack": _stack,
    "unstack": _unstack,
}
