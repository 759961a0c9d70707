"""JAX's own definitions of the operations that a kernel has no rule for, such as `erf_inv` and those of `jax.random`.

Such an operation is lowered alone, and its StableHLO is read back as a jaxpr of simpler ones. So a kernel computes it
as the installed JAX does, with its settings.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive, primitives
from jax.extend.mlir import passmanager
from jax.extend.mlir.dialects import stablehlo

from jaxenv.kernels.program import UnsupportedError

_PLATFORM = "tpu"  # Its definitions call no library and keep few loops. Nothing of a TPU is needed to get them.
_PASSES = "builtin.module(func.func(chlo-legalize-to-stablehlo))"

_SAME_NAME = """
    abs add atan2 cbrt ceil clamp exp2 floor is_finite log log2 rsqrt shift_left shift_right_arithmetic
    shift_right_logical sign sqrt tan tanh
"""
_ELEMENT_WISE = {name: name for name in _SAME_NAME.split()} | {
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor", "not")},
    "cosine": "cos",
    "divide": "div",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "maximum": "max",
    "minimum": "min",
    "multiply": "mul",
    "negate": "neg",
    "power": "pow",
    "remainder": "rem",
    "select": "select",
    "sine": "sin",
    "subtract": "sub",
}


def definition(equation: Any) -> Any:
    """A jaxpr that computes the same."""
    types = tuple(jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars)
    settings = repr(jax.config.values)
    try:
        return _definition(equation.primitive, tuple(equation.params.items()), types, settings)
    except Exception as error:  # Whatever keeps JAX from lowering it alone, or us from reading that.
        raise UnsupportedError(f"a kernel cannot compute {equation.primitive.name}") from error


@functools.lru_cache(1024)
def _definition(primitive: Any, params: Any, types: Sequence[Any], settings: Hashable) -> Any:
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):  # Out of any shard_map.
        traced = jax.jit(functools.partial(primitive.bind, **dict(params)), keep_unused=True).trace(*types)
        if primitive.name == "call_hi_primitive":  # Newer versions of JAX define some operations by a jaxpr.
            return traced.lojax.jaxpr
        module: Any = traced.lower(lowering_platforms=(_PLATFORM,)).compiler_ir()
        stablehlo.register_stablehlo_passes()
        with module.context:
            passmanager.PassManager.parse(_PASSES).run(module.operation)

        def on_arrays(*arrays: jax.Array) -> list[jax.Array]:
            results = _Reader(module).call("main", [jax.random.key_data(x) if is_key(x) else x for x in arrays])
            kinds = jax.tree.leaves(traced.out_info)
            return [_as_keys(x) if is_key(kind) else x for x, kind in zip(results, kinds, strict=True)]

        with jax.enable_x64(True):  # A definition may use any type.
            return jax.make_jaxpr(on_arrays)(*types)


def is_key(x: Any) -> bool:
    return hasattr(x, "dtype") and bool(jnp.issubdtype(x.dtype, jax.dtypes.prng_key))


def _as_keys(words: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


class _Reader:
    """Runs a module with JAX. The method named like an operation takes it and its operands."""

    def __init__(self, module: Any) -> None:
        self._functions = {x.name.value: x for x in module.body.operations if hasattr(x, "entry_block")}
        self._values: dict[Any, Any] = {}

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        return self._run(self._functions[name].regions[0], arguments)

    def _run(self, region: Any, arguments: Sequence[Any] = ()) -> list[Any]:
        *operations, last = region.blocks[0].operations
        self._values.update(zip(region.blocks[0].arguments, arguments, strict=True))
        for op in operations:
            name, operands = op.operation.name.partition(".")[2], [self._values[x] for x in op.operands]
            if name in _ELEMENT_WISE:
                results = getattr(lax, _ELEMENT_WISE[name])(*operands)
            else:
                results = _OTHERS[name](op, *operands) if name in _OTHERS else getattr(self, f"_{name}")(op, *operands)
            self._values.update(zip(op.results, jax.tree.leaves(results), strict=True))
        return [self._values[x] for x in last.operands]

    def _call(self, op: Any, *operands: Any) -> list[Any]:
        return self.call(op.callee.value, operands)

    def _composite(self, op: Any, *operands: Any) -> list[Any]:
        return self.call(op.decomposition.value, operands)

    def _case(self, op: Any, index: Any) -> Any:
        return lax.switch(index, [functools.partial(self._run, region) for region in op.regions])

    def _while(self, op: Any, *start: Any) -> Any:
        test, body = op.regions
        return lax.while_loop(lambda x: self._run(test, x)[0], functools.partial(self._run, body), list(start))

    def _reduce(self, op: Any, *operands: Any) -> Any:
        arrays, starts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
        return lax.reduce(arrays, starts, lambda x, y: tuple(self._run(op.regions[0], x + y)), list(op.dimensions))


def _shape(op: Any) -> list[int]:
    return list(op.result.type.shape)


def _dtype(op: Any) -> np.dtype[Any]:
    name = str(op.result.type.element_type)
    return np.dtype("bool" if name == "i1" else name.replace("i", "int").replace("f", "float"))


def _constant(op: Any) -> Any:
    numbers = op.value.get_splat_value().value if op.value.is_splat else list(op.value)
    return jnp.asarray(np.resize(np.array(numbers).astype(_dtype(op)), _shape(op)))


def _compare(op: Any, x: Any, y: Any) -> Any:
    direction = stablehlo.ComparisonDirectionAttr(op.comparison_direction).value.lower()
    if op.compare_type is not None and stablehlo.ComparisonTypeAttr(op.compare_type).value == "TOTALORDER":
        return getattr(primitives, f"{direction}_to_p").bind(x, y)
    return getattr(lax, direction)(x, y)


def _gather(op: Any, array: Any, starts: Any) -> Any:
    theirs = stablehlo.GatherDimensionNumbers(op.dimension_numbers)
    axes = lax.GatherDimensionNumbers(*(tuple(getattr(theirs, name)) for name in lax.GatherDimensionNumbers._fields))
    return lax.gather(array, starts, axes, list(op.slice_sizes), mode="clip")


_fma = Primitive("fma")  # Only to be translated. Older versions of JAX have none.
_fma.def_abstract_eval(lambda x, y, z: x)

_OTHERS: dict[str, Callable[..., Any]] = {
    "bitcast_convert": lambda op, x: lax.bitcast_convert_type(x, _dtype(op)),
    "broadcast_in_dim": lambda op, x: lax.broadcast_in_dim(x, _shape(op), list(op.broadcast_dimensions)),
    "compare": _compare,
    "concatenate": lambda op, *parts: lax.concatenate(parts, op.dimension.value),
    "constant": _constant,
    "convert": lambda op, x: x.astype(_dtype(op)),
    "dynamic_slice": lambda op, x, *starts: lax.dynamic_slice(x, starts, _shape(op), allow_negative_indices=False),
    "fma": lambda op, *operands: _fma.bind(*operands),
    "gather": _gather,
    "iota": lambda op: lax.broadcasted_iota(_dtype(op), _shape(op), op.iota_dimension.value),
    "reshape": lambda op, x: x.reshape(_shape(op)),
    "round_nearest_even": lambda op, x: jnp.round(x),
    "sharding_constraint": lambda op, x: x,
    "slice": lambda op, x: lax.slice(x, *map(list, (op.start_indices, op.limit_indices, op.strides))),
    "transpose": lambda op, x: x.transpose(list(op.permutation)),
}
