"""Calling the host from JAX, exactly once for each time the program gets there.

The calls are unordered effects. The ticket that each takes and gives puts them in order.
"""

import contextlib
import ctypes
import functools
import math
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxenv.bridges.host.errors import BridgeError
from jaxenv.core.struct import is_traced
from jaxenv.core.trees import PyTree, num_bytes
from jaxenv.runtime.compat import MOST_CALLBACK_BYTES
from jaxenv.runtime.devices import check_cpu_back_end

HostFunction = Callable[..., Sequence[np.ndarray]]
Types = Sequence[jax.ShapeDtypeStruct]

PUBLIC_PATH_VARIABLE = "JAXENV_PUBLIC_CALLBACK"
_THIS_THREAD = threading.local()


def call_host(function: HostFunction, result_types: Types, *operands: Any) -> list[Any]:
    """`function(*operands)` on NumPy arrays. Outside jit it is a plain call, whose errors keep their class."""
    if not is_traced(operands) and not is_tracing():
        return [np.array(result) for result in function(*map(np.asarray, operands))]
    if jax.sharding.get_abstract_mesh().manual_axes:
        raise BridgeError(
            "A bridged env cannot run under shard_map or pmap, where every device would step the same envs. "
            "Step it outside, under plain jit."
        )
    primitive = None if os.environ.get(PUBLIC_PATH_VARIABLE, "0") not in ("", "0") else _direct_primitive()
    call = _public_call if primitive is None else functools.partial(_direct_call, primitive)
    unmappable = jax.custom_batching.custom_vmap(lambda *operands: call(function, result_types, operands))
    unmappable.def_vmap(_refuse_vmap)
    return list(unmappable(*operands))


def is_tracing() -> bool:
    """Whether JAX is building a program, which it does even from values that are known."""
    return is_traced(_anything())


def wait_for_callbacks() -> None:
    """Wait for earlier programs, which may still be stepping the envs."""
    with contextlib.suppress(jax.errors.JaxRuntimeError):  # That is for whoever reads its results.
        jax.effects_barrier()


def without_gradient(actions: PyTree) -> PyTree:
    """The actions, with an error for whoever differentiates through them. A silent zero would be wrong."""
    return jax.tree.map(lambda x: _opaque(x) if is_traced(x) and jnp.issubdtype(x.dtype, jnp.floating) else x, actions)


@jax.jit
def _anything() -> bool:
    return False


@jax.custom_jvp
def _opaque(x: jax.Array) -> jax.Array:
    return x


@_opaque.defjvp
def _refuse_gradient(*_: Any) -> NoReturn:
    raise BridgeError("A bridged env cannot be differentiated. Pass it jax.lax.stop_gradient(actions).")


def _refuse_vmap(*_: Any) -> NoReturn:
    raise BridgeError(
        "A bridged env cannot run under vmap: there is one set of envs, and it is a batch already. "
        "Raise num_envs, or make a from_gym for each seed and loop over them."
    )


def _public_call(function: HostFunction, result_types: Types, operands: Sequence[jax.Array]) -> Any:
    """Call the host on public JAX alone.

    That costs a few hundred microseconds, since io_callback moves each operand to a device.
    """
    check_cpu_back_end("The bridge, when it goes through io_callback,", "step the envs outside jit")
    shapes = [jnp.shape(operand) for operand in operands]
    pieces = [jnp.array_split(x.ravel(), max(1, math.ceil(num_bytes(x) / MOST_CALLBACK_BYTES))) for x in operands]

    def joined(pieces: Sequence[Sequence[jax.Array]]) -> list[np.ndarray]:
        arrays = (np.concatenate(list(map(np.asarray, each))) for each in pieces)
        return list(function(*map(np.reshape, arrays, shapes)))

    return io_callback(joined, list(result_types), pieces)


def _direct_call(primitive: Primitive, function: HostFunction, result_types: Types, operands: Sequence[Any]) -> Any:
    results = tuple(jax.core.ShapedArray(each.shape, each.dtype) for each in result_types)
    return primitive.bind(*operands, function=function, results=results)


def _on_a_kept_thread(function: HostFunction) -> HostFunction:
    """Python builds a state for each callback on one of XLA's threads, and frees it after. Holding one stops that."""

    def call(*operands: np.ndarray) -> Sequence[np.ndarray]:
        if not hasattr(_THIS_THREAD, "is_kept"):
            _THIS_THREAD.is_kept = True
            ctypes.pythonapi.PyGILState_Ensure()
        return function(*operands)

    return call


@functools.cache
def _direct_primitive() -> Primitive | None:
    """io_callback without those moves. It needs two private names, so it is None if this JAX has changed them."""
    try:
        from jax._src.callback import _callback_op_sharding, _IOEffect

        def lower(context: Any, *operands: Any, function: HostFunction, results: Any) -> Any:
            sharding = _callback_op_sharding(context.module_context.axis_context, None, context.avals_out)
            options: dict[str, Any] = {"has_side_effect": True, "returns_token": False, "sharding": sharding}
            types = (context.avals_in, context.avals_out)
            return mlir.emit_python_callback(
                context, _on_a_kept_thread(function), None, list(operands), *types, **options
            )[0]

        primitive = Primitive("jaxenv_host_call")
        primitive.multiple_results = True
        primitive.def_impl(lambda *x, function, results: [jnp.array(y) for y in function(*map(np.asarray, x))])
        primitive.def_effectful_abstract_eval(lambda *_, function, results: (results, {_IOEffect}))
        mlir.register_lowering(primitive, lower, cacheable=False)
        scalar = jax.ShapeDtypeStruct((), np.int32)
        jax.jit(lambda x: _direct_call(primitive, lambda x: [x], [scalar], [x])).lower(scalar)
    except Exception:
        return None
    return primitive
