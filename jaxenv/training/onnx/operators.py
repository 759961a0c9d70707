"""The JAX primitives that become ONNX's operators. Each rule takes the graph, the result's type and the operands.

An axis has a number that is one higher in ONNX, since the batch comes first.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxenv.kernels.program import UnsupportedError
from jaxenv.training.onnx.graph import Graph, Tensor, Value

_SAME_NAME = "abs add ceil cos div erf exp floor log max min mul neg pow sign sin sqrt sub tan tanh"
_ARITHMETIC = {name: name.title() for name in _SAME_NAME.split()} | {"logistic": "Sigmoid", "rem": "Mod"}
_REDUCTIONS = {f"reduce_{name}": f"Reduce{name.title()}" for name in ("max", "min", "prod", "sum")}
_COMPARISONS = {"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"}


def _wide(dtype: Any) -> np.dtype[Any]:
    """Runtimes compute on few of the narrow types."""
    if jnp.issubdtype(dtype, jnp.floating):
        return np.dtype(np.float64 if dtype == np.float64 else np.float32)
    return np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)


def _aligned(g: Graph, x: Value, result: Any) -> Value:
    """A number for each row must broadcast along the batch, and not along the last axis."""
    return g.reshape(x, (1,) * result.ndim) if isinstance(x, Tensor) and not x.shape else x


def _narrowed(g: Graph, name: str, result: Any) -> Value:
    return g.cast(Tensor(name, result.shape, _wide(result.dtype)), result.dtype)


def _arithmetic(operator: str, g: Graph, result: Any, *operands: Value, **_: Any) -> Value:
    wide = [_aligned(g, g.cast(x, _wide(result.dtype)), result) for x in operands]
    return _narrowed(g, g.node(operator, *wide, **({"fmod": 1} if operator == "Mod" else {})), result)


def _comparison(operator: str, g: Graph, result: Any, *operands: Value) -> Value:
    name = g.node(operator, *(_aligned(g, g.cast(x, _wide(x.dtype)), result) for x in operands))
    return Tensor(name, result.shape, result.dtype)


def _logic(operator: str, g: Graph, result: Any, *operands: Value) -> Value:
    if result.dtype != bool:
        return _arithmetic(f"Bitwise{operator}", g, result, *operands)
    return Tensor(g.node(operator, *(_aligned(g, x, result) for x in operands)), result.shape, result.dtype)


def _select_n(g: Graph, result: Any, which: Value, *cases: Value) -> Value:
    chosen: Value | str = g.cast(cases[0], _wide(result.dtype))
    for i, case in enumerate(cases[1:], start=1):
        is_this = which
        if which.dtype != bool:
            is_this = Tensor(g.node("Equal", g.batched(which), np.array(i, which.dtype)), which.shape, np.dtype(bool))
        chosen = g.node("Where", _aligned(g, is_this, result), g.cast(case, _wide(result.dtype)), chosen)
    return _narrowed(g, chosen, result) if isinstance(chosen, str) else cases[0]


def _reduction(operator: str, g: Graph, result: Any, x: Tensor, *, axes: Sequence[int], **_: Any) -> Value:
    wide, axes = g.cast(x, _wide(x.dtype)), [axis + 1 for axis in axes]
    return _narrowed(g, g.node(operator, wide, axes, keepdims=0), result) if axes else x


def _bits_reduction(operator: str, g: Graph, result: Any, x: Tensor, **params: Any) -> Value:
    if x.dtype != bool:
        raise UnsupportedError("a bitwise reduction of integers")
    return _reduction(operator, g, result, x, **params)


def _position(operator: str, g: Graph, result: Any, x: Tensor, *, axes: Sequence[int], **_: Any) -> Value:
    name = g.node(operator, g.cast(x, _wide(x.dtype)), axis=axes[0] + 1, keepdims=0)
    return g.cast(Tensor(name, result.shape, np.dtype(np.int64)), result.dtype)


def _convert(g: Graph, result: Any, x: Tensor, **_: Any) -> Value:
    """In JAX, a float that an integer type cannot hold gives the nearest that it can, and NaN gives 0."""
    if not (jnp.issubdtype(x.dtype, jnp.floating) and jnp.issubdtype(result.dtype, jnp.integer)):
        return g.cast(x, result.dtype)
    wide, limits = g.cast(x, dtype := _wide(x.dtype)), np.iinfo(result.dtype)
    low, high = np.array(limits.min, dtype), np.array(np.nextafter(dtype.type(limits.max + 1), dtype.type(0)))
    clipped = g.node("Where", g.node("IsNaN", wide), np.zeros((), dtype), g.node("Clip", wide, low, high))
    return g.cast(Tensor(clipped, result.shape, dtype), result.dtype)


def _cumsum(g: Graph, result: Any, x: Tensor, *, axis: int, reverse: bool) -> Value:
    name = g.node("CumSum", g.cast(x, _wide(x.dtype)), np.array(axis + 1, np.int64), reverse=int(reverse))
    return _narrowed(g, name, result)


def _dot_general(g: Graph, result: Any, a: Value, b: Value, *, dimension_numbers: Any, **_: Any) -> Value:
    (summed_a, summed_b), (shared_a, shared_b) = dimension_numbers
    own_a = [axis for axis in range(len(a.shape)) if axis not in (*summed_a, *shared_a)]
    own_b = [axis for axis in range(len(b.shape)) if axis not in (*summed_b, *shared_b)]

    def matrices(x: Value, shared: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> Value:
        shape = [math.prod(x.shape[axis] for axis in axes) for axes in (*zip(shared), rows, columns)]
        return g.cast(g.reshape(g.transpose(x, [*shared, *rows, *columns]), shape), _wide(result.dtype))

    a, b = matrices(a, shared_a, own_a, summed_a), matrices(b, shared_b, summed_b, own_b)
    product = Tensor(g.node("MatMul", a, b), (*a.shape[:-1], b.shape[-1]), a.dtype)
    return g.cast(g.reshape(product, result.shape), result.dtype)


def _convolution(g: Graph, result: Any, x: Value, kernel: Value, **params: Any) -> Value:
    pads = [int(pad) for side in zip(*params["padding"], strict=True) for pad in side]
    if isinstance(kernel, Tensor) or max(*params["lhs_dilation"], params["batch_group_count"]) > 1 or min(pads) < 0:
        raise UnsupportedError("a conv_general_dilated that is transposed, or whose kernel depends on the observation")
    x_order, kernel_order, result_order = params["dimension_numbers"]
    x = g.cast(g.transpose(x, x_order), _wide(result.dtype))
    kernel = g.cast(g.transpose(kernel, kernel_order), x.dtype)
    options = {"strides": params["window_strides"], "dilations": params["rhs_dilation"], "pads": pads}
    name = g.node(
        "Conv", g.node("Reshape", x, [-1, *x.shape[1:]]), kernel, group=params["feature_group_count"], **options
    )
    shape = tuple(result.shape[axis] for axis in result_order)
    features = Tensor(g.node("Reshape", name, [-1, *shape]), shape, x.dtype)
    return g.cast(g.transpose(features, np.argsort(result_order).tolist()), result.dtype)


def _reshape(g: Graph, result: Any, x: Tensor, *, dimensions: Sequence[int] | None, **_: Any) -> Value:
    return g.reshape(x if dimensions is None else g.transpose(x, dimensions), result.shape)


def _broadcast(g: Graph, result: Any, x: Tensor, *, broadcast_dimensions: Sequence[int], **_: Any) -> Value:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    ordered = g.transpose(x, np.argsort(broadcast_dimensions).tolist())
    narrow = g.reshape(ordered, [sizes.get(axis, 1) for axis in range(result.ndim)])
    if narrow.shape == result.shape:
        return narrow
    return _narrowed(g, g.node("Expand", g.cast(narrow, _wide(x.dtype)), [1, *result.shape]), result)


def _concatenate(g: Graph, result: Any, *operands: Value, dimension: int) -> Value:
    parts = [g.batched(x) for x in operands if x.shape[dimension]]
    return Tensor(g.node("Concat", *parts, axis=dimension + 1), result.shape, result.dtype) if parts[1:] else parts[0]


def _slice(g: Graph, result: Any, x: Tensor, *, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    if x.shape == result.shape:
        return x
    axes = list(range(1, result.ndim + 1))
    name = g.node("Slice", x, list(start_indices), list(limit_indices), axes, list(strides or [1] * result.ndim))
    return Tensor(name, result.shape, x.dtype)


def _pad(g: Graph, result: Any, x: Value, value: Value, *, padding_config: Any) -> Value:
    before, after, between = zip(*padding_config, strict=True)
    if any(between) or isinstance(value, Tensor):
        raise UnsupportedError("a pad between entries, or with a value that depends on the observation")
    if not any(before + after):
        return x
    x, value = (g.cast(each, _wide(result.dtype)) for each in (x, value))
    return _narrowed(g, g.node("Pad", x, [0, *before, 0, *after], value), result)


def take(g: Graph, x: Value, positions: Value) -> Value:
    """The entries at these positions of the flattened array."""
    flat, positions = g.reshape(x, [math.prod(x.shape)]), g.cast(positions, np.int64)
    if isinstance(x, Tensor) and isinstance(positions, Tensor):
        row = g.reshape(positions, [math.prod(positions.shape)])
        return g.reshape(Tensor(g.node("GatherElements", flat, row, axis=1), row.shape, x.dtype), positions.shape)
    return Tensor(g.node("Gather", flat, positions, axis=int(isinstance(x, Tensor))), positions.shape, x.dtype)


OPERATORS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_arithmetic, operator) for name, operator in _ARITHMETIC.items()},
    **{name: functools.partial(_comparison, operator) for name, operator in _COMPARISONS.items()},
    **{name: functools.partial(_logic, name.title()) for name in ("and", "not", "or", "xor")},
    **{name: functools.partial(_reduction, operator) for name, operator in _REDUCTIONS.items()},
    "reduce_and": functools.partial(_bits_reduction, "ReduceMin"),
    "reduce_or": functools.partial(_bits_reduction, "ReduceMax"),
    "argmax": functools.partial(_position, "ArgMax"),
    "argmin": functools.partial(_position, "ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolution,
    "convert_element_type": _convert,
    "cumsum": _cumsum,
    "dot_general": _dot_general,
    "pad": _pad,
    "reshape": _reshape,
    "select_n": _select_n,
    "slice": _slice,
    "squeeze": lambda g, result, x, **_: g.reshape(x, result.shape),
    "transpose": lambda g, result, x, *, permutation: g.transpose(x, permutation),
}
