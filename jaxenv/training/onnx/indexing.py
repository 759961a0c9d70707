"""The primitives that pick entries. JAX runs each on the entries' positions, to find where its results come from."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxenv.kernels.program import UnsupportedError

# With the operands that hold entries. The others are indices.
REARRANGING = {"dynamic_slice": [0], "dynamic_update_slice": [0, 1], "rev": [0], "scatter": [0, 2], "tile": [0]}


def rearranged_positions(equation: Any, operands: list[Any]) -> np.ndarray:
    """For each entry of the result, its position among the entries of the operands, laid end to end."""
    name, numbered, start = equation.primitive.name, list(operands), 0
    for i in REARRANGING[name]:
        numbered[i] = start + _positions(operands[i].shape)
        start += numbered[i].size
    if not all(isinstance(x, np.ndarray) for x in numbered) or equation.params.get("update_jaxpr"):
        raise UnsupportedError(f"a {name} that depends on the observation")
    return np.asarray(equation.primitive.bind(*numbered, **equation.params))


def gathered_positions(shape: tuple[int, ...], params: dict[str, Any], indices: jax.Array) -> list[jax.Array]:
    """For each entry of a gather's result, its position in an operand of this shape, and whether that is in bounds."""
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    with jax.ensure_compile_time_eval():
        at_zero = lax.gather(_positions(shape), np.zeros(indices.shape, np.int32), numbers, sizes, mode="clip")
    axes = numbers.start_index_map
    last = np.broadcast_to([shape[axis] - sizes[axis] for axis in axes], indices.shape)
    strides = np.broadcast_to([math.prod(shape[axis + 1 :]) for axis in axes], indices.shape)
    clipped = jnp.clip(indices := indices.astype(int), 0, last)
    offset, is_inside = (clipped * strides).sum(axis=-1), (clipped == indices).all(axis=-1)
    offset, is_inside = (jnp.expand_dims(x, numbers.offset_dims) for x in (offset, is_inside))
    return [at_zero + offset, jnp.broadcast_to(is_inside, at_zero.shape)]


def _positions(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
