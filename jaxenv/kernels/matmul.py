"""A matrix product that stays on its device's thread.

XLA hands each product on a CPU to a pool of threads. With a device on every core that pool has no core of its own, and
for a small network the hand-overs take nearly as long as the arithmetic.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxenv.kernels import targets

_product_p = Primitive("matmul_on_one_thread")


def matmul_on_one_thread(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a @ b` for two matrices. XLA cannot split it over devices, so call it inside `shard_map`."""
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0]:  # Compiled code trusts the shapes.
        raise ValueError(f"Matrices of shapes {a.shape} and {b.shape} have no product.")
    if not a.dtype == b.dtype == jnp.float32 or not a.size or not b.size:
        return a @ b
    return _product(a, b, transposed=False)


def _product(a: jax.Array, b: jax.Array, transposed: bool) -> jax.Array:
    """The first is used `transposed`, or not. Both have the same leading axes."""
    result: jax.Array = _product_p.bind(a, b, transposed=transposed)
    return result


def _plain(a: jax.Array, b: jax.Array, transposed: bool) -> jax.Array:
    return (a.mT if transposed else a) @ b


def _result_type(a: Any, b: Any, transposed: bool) -> Any:
    return b.update(shape=(*b.shape[:-2], a.shape[-1 if transposed else -2], b.shape[-1]), weak_type=False)


def _cotangent_of_a(cotangent: jax.Array, a: Any, b: jax.Array, transposed: bool) -> jax.Array:
    return _product(b, cotangent.mT, False) if transposed else _product(cotangent, b.mT, False)


def _cotangent_of_b(cotangent: jax.Array, a: jax.Array, b: Any, transposed: bool) -> jax.Array:
    return _product(a, cotangent, not transposed)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], transposed: bool) -> tuple[jax.Array, int]:
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    a, b = (
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    )
    return _product(a, b, transposed), 0


def _lower_plainly(context: Any, a: Any, b: Any, transposed: bool) -> Any:
    return mlir.lower_fun(functools.partial(_plain, transposed=transposed), multiple_results=False)(context, a, b)


def _lower_for_cpu(context: Any, a: Any, b: Any, transposed: bool) -> Any:
    (result,), depth = context.avals_out, context.avals_in[1].shape[-2]
    *leading, height, width = result.shape
    is_exported = context.module_context.lowering_parameters.for_export
    name = None if is_exported else targets.product_target(math.prod(leading), height, depth, width, transposed)
    if name is None:
        return _lower_plainly(context, a, b, transposed)
    call = jax.ffi.ffi_call(name, jax.ShapeDtypeStruct(result.shape, result.dtype))
    return mlir.lower_fun(call, multiple_results=False)(context, a, b)


_product_p.def_impl(_plain)
_product_p.def_abstract_eval(_result_type)
ad.defbilinear(_product_p, _cotangent_of_a, _cotangent_of_b)
batching.primitive_batchers[_product_p] = _batch
mlir.register_lowering(_product_p, _lower_plainly)
mlir.register_lowering(_product_p, _lower_for_cpu, platform="cpu")
