"""The JAX primitive that keeps a scalar program whole until it is known how many instances run it, and where."""

import dataclasses
import functools
import math
import os
import zlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from jaxenv.core.lanes.packed import Layout, Packed, pack

PLAIN_XLA_VARIABLE = "JAXENV_PLAIN_XLA"
Form = tuple[tuple[int, ...], Layout]  # The leading axes of a Packed, and what each entry holds.


def lanewise(
    function: Callable[..., tuple[Any, ...]],
    *args: Any,
    static: tuple[Hashable, ...] = (),
    where: Any = True,
    otherwise: Sequence[Packed[Any]] = (),
) -> tuple[Packed[Any], ...]:
    """`function(*static, *args)`, with each of its results packed.

    The function may use arithmetic on scalars, `lax.while_loop` and `lax.fori_loop`. A `Packed` in `args` reaches it
    unpacked. Leading axes, of a `Packed` or an array, are lists to it, and a list that it returns gives one.
    If `where` is false, the results are `otherwise`, and on a CPU that costs next to nothing.
    """
    leaves, structure = jax.tree.flatten(args, is_leaf=lambda node: isinstance(node, Packed))
    inputs = [leaf if isinstance(leaf, Packed) else pack(leaf) for leaf in leaves]
    forms = tuple((each.values.shape[:-1], each.layout) for each in inputs)
    program = _trace(function, static, structure, forms, jnp.result_type(float), masked=bool(otherwise))
    if otherwise and [each.values.size for each in otherwise] != program.result_sizes:  # The kernel trusts them.
        raise TypeError(f"otherwise must have the form of the results of {program}.")
    operands = [*inputs, *otherwise, pack(where)] if otherwise else inputs
    results = _lanewise.bind(*(each.values.ravel().astype(float) for each in operands), program=program)
    return tuple(
        Packed(x.reshape(*shape, -1), layout) for x, (shape, layout) in zip(results, program.forms, strict=True)
    )


@dataclasses.dataclass(frozen=True, eq=False)
class _Program:
    name: str
    jaxpr: Any  # From scalars to scalars.
    forms: list[Form]  # Of the results.
    input_sizes: list[int]
    masked: bool  # Whether the inputs are followed by a substitute for each result, and the mask.

    @property
    def result_sizes(self) -> list[int]:
        return list(map(_size, self.forms))

    @functools.cached_property
    def cpu_target(self) -> str | None:
        from jaxenv.core.lanes import native_code  # LLVM is loaded only where it is used.

        return native_code.register(self.jaxpr, self.input_sizes, self.result_sizes, self.masked)

    def __repr__(self) -> str:
        return self.name


@functools.cache
def _trace(
    function: Any, static: tuple[Any, ...], structure: Any, forms: tuple[Form, ...], dtype: Any, masked: bool
) -> _Program:
    results: list[Form] = []

    def on_scalars(*scalars: jax.Array) -> list[jax.Array]:
        remaining = iter(scalars)
        outputs = function(*static, *structure.unflatten(_nested(remaining, *form) for form in forms))
        results.extend(((len(x),), Layout.of(x[0])) if isinstance(x, list) else ((), Layout.of(x)) for x in outputs)
        return [jnp.asarray(leaf, dtype) for leaf in jax.tree.leaves(outputs)]

    sizes = list(map(_size, forms))
    jaxpr = jax.make_jaxpr(on_scalars)(*[jax.ShapeDtypeStruct((), dtype)] * sum(sizes))
    return _Program(f"{function.__qualname__}-{zlib.crc32(repr(static).encode()):08x}", jaxpr, results, sizes, masked)


def _size(form: Form) -> int:
    return math.prod(form[0]) * len(form[1].is_flag)


def _nested(scalars: Iterator[jax.Array], shape: tuple[int, ...], layout: Layout) -> Any:
    if shape:
        return [_nested(scalars, shape[1:], layout) for _ in range(shape[0])]
    return layout.fill([next(scalars) for _ in layout.is_flag])


# Each operand is a vector that all instances share, or has a row for each.
_lanewise = Primitive("lanewise")
_lanewise.multiple_results = True


@_lanewise.def_abstract_eval
def _result_types(*operands: Any, program: _Program) -> list[Any]:
    widest = max(operands, key=lambda operand: operand.ndim)
    return [widest.update(shape=(*widest.shape[:-1], size), weak_type=False) for size in program.result_sizes]


@_lanewise.def_impl
@jax.jit(static_argnames="program")
def _compile_and_run(*operands: jax.Array, program: _Program) -> Any:
    return _lanewise.bind(*operands, program=program)


def _batch(operands: Sequence[jax.Array], axes: Sequence[int | None], program: _Program) -> tuple[Any, list[int]]:
    """A further `vmap` makes more rows."""
    operands = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True)]
    outer, inner = max(map(len, operands)), max((x.shape[1:-1] for x in operands), key=len)

    def rows(x: jax.Array, axis: int | None) -> jax.Array:
        if axis is None and x.ndim == 2:
            return x[0]
        x = x[:, None] if x.ndim < 2 + len(inner) else x
        return jnp.broadcast_to(x, (outer, *inner, x.shape[-1])).reshape(-1, x.shape[-1])

    results = _lanewise.bind(*map(rows, operands, axes), program=program)
    return [x.reshape(outer, *inner, -1) for x in results], [0] * len(results)


def _refuse_gradient(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "This env's physics cannot be differentiated. Pass its actions, state and parameters through "
        "jax.lax.stop_gradient."
    )


def _with_vmap(*operands: jax.Array, program: _Program) -> Any:
    def one_instance(*vectors: jax.Array) -> list[jax.Array]:
        inputs, others = vectors[: len(program.input_sizes)], vectors[len(program.input_sizes) :]
        scalars = iter(jaxpr_as_fun(program.jaxpr)(*(x for vector in inputs for x in jnp.unstack(vector))))
        results = [jnp.stack([next(scalars) for _ in range(size)]) for size in program.result_sizes]
        return [jnp.where(others[-1] != 0, x, others[i]) for i, x in enumerate(results)] if others else results

    axes = [0 if x.ndim == 2 else None for x in operands]
    return jax.vmap(one_instance, axes)(*operands) if 0 in axes else one_instance(*operands)


def _with_native_code(*operands: jax.Array, program: _Program) -> Any:
    assert program.cpu_target is not None
    batch = max((x.shape[:-1] for x in operands), key=len)
    types = [jax.ShapeDtypeStruct((math.prod(batch), size), operands[0].dtype) for size in program.result_sizes]
    results = jax.ffi.ffi_call(program.cpu_target, types)(*map(jnp.atleast_2d, operands))
    return [x.reshape(*batch, -1) for x in results]


def _lower_for_cpu(context: Any, *operands: Any, program: _Program) -> Any:
    # An exported program must run where this process's kernels are not.
    plain = context.module_context.lowering_parameters.for_export or os.environ.get(PLAIN_XLA_VARIABLE, "0") != "0"
    rule = _with_vmap if plain or program.cpu_target is None else _with_native_code
    return mlir.lower_fun(rule)(context, *operands, program=program)


batching.primitive_batchers[_lanewise] = _batch
ad.primitive_jvps[_lanewise] = _refuse_gradient
mlir.register_lowering(_lanewise, mlir.lower_fun(_with_vmap))
mlir.register_lowering(_lanewise, _lower_for_cpu, platform="cpu")
