"""What the primitive does under `jvp`, `grad` and their like.

Its jvp binds a second kernel, which is linear in the tangents. The transpose of that one is the kernel of the vjp.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import set_current_trace
from jax.extend.core.primitives import convert_element_type_p
from jax.interpreters import ad, batching, partial_eval

from jaxenv.kernels.arrays import MOST_UNROLLED_ON_ENTRY
from jaxenv.kernels.derivatives import traced
from jaxenv.kernels.derivatives.kernels import Derivative, Form, ProgramDerivative, TracedDerivative, of_program
from jaxenv.kernels.kernel import Kernel, batch_shape, with_rows
from jaxenv.kernels.primitive import in_more_rows, kernel_p
from jaxenv.kernels.targets import plain
from jaxenv.kernels.targets.batched import varying_like


def register() -> None:
    ad.primitive_jvps[kernel_p] = _differentiate
    ad.primitive_transposes[kernel_p] = _transpose
    partial_eval.custom_partial_eval_rules[kernel_p] = _split
    batching.fancy_primitive_batchers[kernel_p] = _batch


def _differentiate(operands: Sequence[Any], tangents: Sequence[Any], kernel: Kernel) -> tuple[Any, list[Any]]:
    if isinstance(kernel, ProgramDerivative):
        return _of_linear_operands(operands, tangents, kernel)
    moving = tuple(i for i, x in enumerate(tangents[: len(kernel.inputs)]) if not isinstance(x, ad.Zero))
    derivative = _pushforward(kernel, moving) if moving else None
    if moving and derivative is None:
        return _as_plain_jax(operands, tangents, kernel)
    changes = _tangents(derivative, operands, tangents) if derivative else {}
    results, batch = kernel_p.bind(*operands, kernel=kernel), batch_shape(operands)
    for i, x in enumerate(tangents[len(kernel.inputs) : -1]):  # Those of the substitutes.
        if i not in changes and not isinstance(x, ad.Zero):
            changes[i] = _unless_wanted(operands[-1], x, batch)
    return results, [with_rows(changes[i], batch) if i in changes else _zero(x) for i, x in enumerate(results)]


def _pushforward(kernel: Kernel, moving: tuple[int, ...]) -> Derivative | None:
    """None if the kernel had better give way to its function."""
    if kernel.options.derives_program:
        return of_program(kernel, Form(moving, tuple(i for i, x in enumerate(kernel.results) if x.dtype.kind == "f")))
    # The cotangent of a large array, or of one that devices share, is a sum, which is best left to XLA.
    axes = [x.manual_axis_type.varying for x in kernel.input_types]
    if any(kernel.inputs[i].size > MOST_UNROLLED_ON_ENTRY or axes[i] != frozenset().union(*axes) for i in moving):
        return None
    return None if (derivative := traced.pushforward(kernel, moving)).reaches_out else derivative


def _tangents(derivative: Derivative, operands: Sequence[Any], tangents: Sequence[Any]) -> dict[int, Any]:
    """Of the results that have any, by their places."""
    (moving, wanted, *_), first_substitute = derivative.form, len(derivative.origin.inputs)
    places = [*moving, *(first_substitute + i for i in wanted * derivative.masked)]
    linear = [ad.instantiate_zeros(tangents[i]) for i in places]
    return dict(zip(wanted, _bind(derivative, operands, linear), strict=True)) if wanted else {}


def _bind(derivative: Derivative, operands: Sequence[Any], linear: Sequence[Any]) -> Any:
    """`operands` begin with the origin's inputs, and end with any mask."""
    inputs, mask = operands[: len(derivative.origin.inputs)], operands[len(operands) - derivative.masked :]
    if not any(x.manual_axis_type.varying for x in derivative.input_types):  # On the way back, devices add theirs up.
        linear = [varying_like(x, *inputs, *linear, *mask) for x in linear]
    if isinstance(derivative, TracedDerivative) and derivative.reaches_out:
        return plain.call(derivative, *inputs, *linear, *mask)
    return kernel_p.bind(*inputs, *linear, *mask, kernel=derivative)


def _of_linear_operands(operands: Sequence[Any], tangents: Sequence[Any], kernel: Derivative) -> tuple[Any, Any]:
    split = len(kernel.origin.inputs)
    if not all(isinstance(x, ad.Zero) for x in tangents[:split]):
        raise NotImplementedError(
            "jaxenv's physics has no second derivative, which jax.hessian or a grad of a grad needs. Take finite "
            "differences of the first derivative, or use the Gauss-Newton matrix that its Jacobian gives."
        )
    linear = [ad.instantiate_zeros(tangents[i]) for i in kernel.linear_operands]
    return kernel_p.bind(*operands, kernel=kernel), _bind(kernel, operands, linear)


def _as_plain_jax(operands: Sequence[Any], tangents: Sequence[Any], kernel: Kernel) -> tuple[Any, list[Any]]:
    if kernel.masked and len({x.manual_axis_type.varying for x in kernel.input_types}) > 1:
        raise NotImplementedError(  # Keeping an unwanted instance's NaN out would change that value's type.
            f"{kernel.options.name} has `where`, and reads a value that the devices of a shard_map share. To "
            "differentiate it, give jaxenv.kernel static_argnums=(), and pass that value as an argument."
        )
    moving = {i: x for i, x in enumerate(tangents) if not isinstance(x, ad.Zero)}

    def compute(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        return plain.call(kernel, *(given.get(i, x) for i, x in enumerate(operands)))

    results, changes = traced.jvp_with_zeros(compute, [operands[i] for i in moving], list(moving.values()))
    return results, [_zero(x) if change is None else change for x, change in zip(results, changes, strict=True)]


def _split(trace: Any, *operands: Any, kernel: Kernel) -> Any:
    """In a `custom_jvp` rule, a kernel may give both values and tangents, which reverse mode has to part."""
    needed = operands[: len(kernel.origin.inputs)] if isinstance(kernel, Derivative) else operands
    if not kernel.options.safeguards or all(x.is_known() for x in needed):
        return trace.default_process_primitive(kernel_p, operands, {"kernel": kernel})
    with set_current_trace(trace):
        return plain.call(kernel, *operands)


def _transpose(cotangents: Sequence[Any], *operands: Any, kernel: Kernel) -> list[Any]:
    unknown = {i: x.aval for i, x in enumerate(operands) if ad.is_undefined_primal(x)}
    is_traced_vjp = isinstance(kernel, TracedDerivative) and kernel.form.is_reverse
    if isinstance(kernel, Derivative) and min(unknown) in kernel.linear_operands and not is_traced_vjp:
        found = _of_derivative(kernel, cotangents, operands)
        return [_summed(found[i], unknown[i]) if i in found and i in unknown else None for i in range(len(operands))]

    def compute(given: dict[int, Any]) -> Any:  # A linear function, such as a part of a `custom_jvp` rule.
        return plain.call(kernel, *(given.get(i, x) for i, x in enumerate(operands)))

    (found,) = jax.linear_transpose(compute, unknown)(list(map(ad.instantiate_zeros, cotangents)))
    return [found.get(i) for i in range(len(operands))]


def _of_derivative(kernel: Derivative, cotangents: Sequence[Any], operands: Sequence[Any]) -> dict[int, Any]:
    """The cotangents of its linear operands, by their places, with a row for each instance."""
    origin, (moving, wanted, is_reverse, count) = kernel.origin, kernel.form
    seeds = {i: x for i, x in enumerate(cotangents) if not isinstance(x, ad.Zero)}
    if not seeds:
        return {}
    if is_reverse:
        form = Form(tuple(moving[i] for i in seeds), wanted, False, count)
    else:
        form = Form(moving, tuple(wanted[i] for i in seeds), True, count)
    transposed = (of_program if isinstance(kernel, ProgramDerivative) else traced.pullback)(origin, form)
    zeros = [jnp.zeros(x.size, x.dtype) for x in transposed.results * kernel.masked]
    found = dict(enumerate(_bind(transposed, operands, [*seeds.values(), *zeros]), start=len(origin.inputs)))
    for i, x in seeds.items() if kernel.masked else ():
        found[len(kernel.inputs) + i] = _unless_wanted(operands[-1], x, x.shape[:-1])
    return found


def _batch(mapped: Any, operands: Sequence[Any], axes: Sequence[int | None], kernel: Kernel) -> tuple[Any, list[Any]]:
    """The rows of a Jacobian need one way there, and a way back for each."""
    if not (isinstance(kernel, ProgramDerivative) and kernel.form.is_reverse and mapped.size > 1):
        return in_more_rows(mapped, operands, axes, kernel)
    linear = kernel.linear_operands
    if not (places := {i for i, axis in enumerate(axes) if axis is not None}) or not places <= set(linear):
        return in_more_rows(mapped, operands, axes, kernel)

    def in_a_row(x: jax.Array, axis: int | None) -> jax.Array:
        x = jnp.broadcast_to(x, (mapped.size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        return jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], mapped.size * x.shape[-1])

    wider = of_program(kernel.origin, kernel.form._replace(num_seeds=kernel.form.num_seeds * mapped.size))
    results = _bind(wider, operands, [in_a_row(operands[i], axes[i]) for i in linear])
    shapes = [(*x.shape[:-1], mapped.size, row.size) for x, row in zip(results, kernel.results, strict=True)]
    return list(map(jnp.reshape, results, shapes)), [len(shape) - 2 for shape in shapes]


def _unless_wanted(mask: jax.Array, x: jax.Array, batch: tuple[int, ...]) -> jax.Array:
    return jnp.where(with_rows(mask, batch), 0, with_rows(x, batch))


def _summed(x: jax.Array, kind: Any) -> Any:
    """Over the instances that share a row, as an array of this type."""
    if x.shape != kind.shape:
        x = x.sum(0) if kind.ndim == 1 else x.reshape(kind.shape[0], len(x) // kind.shape[0], kind.shape[1]).sum(1)
    return convert_element_type_p.bind(x, new_dtype=kind.dtype, weak_type=True, sharding=None) if kind.weak_type else x


def _zero(x: Any) -> Any:
    return ad.Zero(jax.typeof(x).to_tangent_aval())
