"""The JAX primitive that keeps a kernel whole until it is known how many instances run it, and where."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.backend import backends
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import mlir

from jaxenv.kernels import targets
from jaxenv.kernels.derivatives import lowering
from jaxenv.kernels.derivatives.kernels import Derivative
from jaxenv.kernels.kernel import Kernel, batch_shape
from jaxenv.kernels.targets import plain

kernel_p = Primitive("kernel")
kernel_p.multiple_results = True


def run(kernel: Kernel, *operands: Any) -> list[jax.Array]:
    """Its results for one instance. Under `vmap`, all instances share one call."""
    kinds = kernel.result_types
    if not operands or not kinds:
        return list(jaxpr_as_fun(kernel.jaxpr)(*operands[: len(kernel.inputs)]))
    if (found := [x.nbytes for x in operands]) != [row.num_bytes for row in kernel.operands]:
        # Compiled code trusts them.
        raise TypeError(f"The operands of {kernel.options.name} must be {kernel.operands}, but have {found} bytes.")
    results = kernel_p.bind(*map(jnp.ravel, operands), kernel=kernel)
    return [x.reshape(kind.shape) for x, kind in zip(results, kinds, strict=True)]


def kernels_in(jaxpr: Any) -> Iterator[Kernel]:
    return (kernel for equation in jaxpr.eqns for kernel in _kernels_of(equation))


def has_kernel(equation: Any) -> bool:
    return any(_kernels_of(equation))


def _kernels_of(equation: Any) -> Iterator[Kernel]:
    if equation.primitive is kernel_p:
        yield equation.params["kernel"]
    for parameter in jax.tree.leaves(equation.params):
        if hasattr(parameter, "eqns"):
            yield from kernels_in(parameter)


@kernel_p.def_abstract_eval
def _result_types(*operands: Any, kernel: Kernel) -> list[Any]:
    widest = max(operands, key=lambda operand: operand.shape[:-1])
    varying = frozenset().union(*(x.manual_axis_type.varying for x in operands))  # Between devices, under shard_map.
    knows_devices = any(x.manual_axis_type.varying for x in kernel.input_types)

    def result(kind: Any) -> Any:
        axes = kind.manual_axis_type if knows_devices else widest.manual_axis_type.update(varying=varying)
        shape = *widest.shape[:-1], kind.size
        return widest.update(shape=shape, dtype=kind.dtype, weak_type=kind.weak_type, manual_axis_type=axes)

    return list(map(result, kernel.result_types))


@kernel_p.def_impl
@jax.jit(static_argnames="kernel")
def _compile_and_run(*operands: jax.Array, kernel: Kernel) -> Any:
    return kernel_p.bind(*operands, kernel=kernel)


def in_more_rows(mapped: Any, operands: Sequence[Any], axes: Sequence[int | None], kernel: Kernel) -> Any:
    """A further `vmap` makes more rows."""
    if all(axis is None for axis in axes):
        return kernel_p.bind(*operands, kernel=kernel), [None] * len(kernel.results)
    operands = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True)]
    shape = (mapped.size, *max(x.shape[1:-1] for x in operands))

    def rows(x: jax.Array, axis: int | None) -> jax.Array:
        if x.ndim == 2:  # The inner instances share it.
            return x[0] if axis is None else x[: math.prod(shape)]
        return jnp.broadcast_to(x, (mapped.size, *x.shape[1:])).reshape(mapped.size * x.shape[1], x.shape[2])

    results = kernel_p.bind(*map(rows, operands, axes), kernel=kernel)
    return [x.reshape(*shape, x.shape[-1]) for x in results], [0] * len(results)


def _check(*arguments: Any, kernel: Kernel) -> Any:
    """Under `checkify`, a kernel gives way to its function. What precedes the operands varies with JAX."""
    if not kernel.options.safeguards:
        return default_checkify_rule(kernel_p, *arguments, kernel=kernel)
    context, operands = arguments[: -len(kernel.operands)], arguments[-len(kernel.operands) :]
    traced = jax.make_jaxpr(functools.partial(plain.call, kernel))(*operands)
    call = jax.make_jaxpr(jax.jit(functools.partial(jax.core.eval_jaxpr, traced.jaxpr)))(traced.consts, *operands)
    (equation,) = call.eqns
    return error_checks[equation.primitive](*context, *traced.consts, *operands, **equation.params)


def _lower(platform: str | None, context: Any, *operands: Any, kernel: Kernel) -> Any:
    exported = context.module_context.lowering_parameters.for_export
    if exported and kernel.is_scalar:
        raise NotImplementedError(
            f"jax.export cannot hold {kernel.options.name}, which is machine code for this process. Export the policy "
            "alone, and make the env where that runs."
        )
    if batch_shape(context.avals_in) == (0,):  # CUDA refuses to launch no threads.
        return mlir.lower_fun(lambda *_: [jnp.zeros(x.shape, x.dtype) for x in context.avals_out])(context, *operands)
    splits = platform == "cpu" and not exported and _has_the_pool(context.module_context)
    if isinstance(kernel, Derivative):
        is_at_hand = not exported and context.module_context.get_backend(optional=True) is not None
        place = lowering.Place(None if exported else platform, splits, is_at_hand)
        return mlir.lower_fun(functools.partial(lowering.call, kernel, place))(context, *operands)
    if exported:  # It must run where this process's kernels are not.
        return mlir.lower_fun(functools.partial(plain.call, kernel))(context, *operands)
    return mlir.lower_fun(targets.route(kernel, platform or "this platform", splits).call)(context, *operands)


def _has_the_pool(module: Any) -> bool:
    """Several devices keep the cores busy themselves, and a client beside JAX's own is there to leave them alone."""
    return getattr(module.axis_context, "num_devices", 0) == 1 and module.backend in backends().values()


with contextlib.suppress(ImportError):  # The table has no public name, so a later JAX may move it.
    from jax._src.checkify import default_checkify_rule, error_checks

    error_checks[kernel_p] = _check
for _platform in (None, *targets.COMPILERS):
    mlir.register_lowering(kernel_p, functools.partial(_lower, _platform), platform=_platform)
