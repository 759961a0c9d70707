"""From the jaxpr of one instance to a program."""

import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import Var

from jaxenv.kernels import arrays, indexing
from jaxenv.kernels.arrays import ARRAY_OPERATIONS, Array, Stored, elements, owned, shape_of, type_of
from jaxenv.kernels.builder import Builder
from jaxenv.kernels.control import CONTROL_FLOW, copy_to, for_each_element
from jaxenv.kernels.definitions import definition
from jaxenv.kernels.operations import OPERATIONS
from jaxenv.kernels.program import Program, UnsupportedError, Value
from jaxenv.kernels.reductions import REDUCTIONS

# With the parameter that holds the callee.
CALLS = {"jit": "jaxpr", "remat2": "jaxpr"} | dict.fromkeys(
    ["closed_call", "custom_jvp_call", "custom_vjp_call"], "call_jaxpr"
)
_INDEXING = {each.__name__: each for each in (indexing.dynamic_slice, indexing.dynamic_update_slice, indexing.gather)}
_ON_ELEMENTS = ARRAY_OPERATIONS | REDUCTIONS
_FEWEST_ROLLED_EQUATIONS, _FEWEST_ROLLED_ENTRIES = 64, 16
_UNMASKING = "broadcast_in_dim", "mul", "slice"  # If they change an operand's size.


def translate(jaxpr: Any, most_operations: int, rules: Mapping[str, Any] | None = None) -> Program:
    """`rules` take the place of the usual ones, by primitive. Each takes the builder, the equation and its operands."""
    b = Builder(most_operations, rules)
    inputs, results = ([b.buffer(x.aval.dtype, x.aval.size) for x in each] for each in (jaxpr.invars, jaxpr.outvars))
    given = [Stored(memory, x.aval.shape, owned=False) for memory, x in zip(inputs, jaxpr.invars, strict=True)]
    arguments = [x if x.memory.size > arrays.MOST_UNROLLED_ON_ENTRY else elements(b, x) for x in given]
    for memory, array in zip(results, _run(b, jaxpr, arguments), strict=True):
        is_input = isinstance(array, Stored) and array.memory in inputs  # Entry by entry, a target can see that.
        copy_to(b, memory, elements(b, array) if is_input else array)
    return Program(inputs, results, b.body)


def refuse_effects(jaxpr: Any) -> None:
    if jaxpr.effects:
        culprit = next(x for x in jaxpr.eqns if x.effects)
        raise blame(UnsupportedError("a kernel cannot have side effects or collectives"), culprit)


def blame(error: UnsupportedError, equation: Any) -> UnsupportedError:
    """Name the innermost line. A function of JAX's own was traced once for all its callers, so its call counts."""
    callee = equation.params["jaxpr"] if equation.primitive.name == "jit" else None
    source = callee and getattr(callee, "jaxpr", callee).debug_info.func_src_info
    if error.place is None or (source and str(Path(jax.__file__).parent / "_src") in source):
        error.place = source_info_util.summarize(equation.source_info) or None
    return error


def call(b: Builder, jaxpr: Any, arguments: Sequence[Array]) -> list[Array]:
    """Any of its results that are in memory are owned."""
    results = zip(_run(b, jaxpr, arguments), jaxpr.outvars, strict=True)
    return [owned(b, x, type_of(var.aval)) if isinstance(x, Stored) else x for x, var in results]


def _run(b: Builder, jaxpr: Any, arguments: Sequence[Array]) -> list[Array]:
    constants = [
        _constant(b, x, var.aval) for x, var in zip(getattr(jaxpr, "consts", ()), jaxpr.constvars, strict=True)
    ]
    frame = _Frame(b, jaxpr)
    frame.write([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments])
    for position, equation in enumerate(jaxpr.eqns):
        try:
            operands = frame.read(equation.invars, position)
            frame.write(equation.outvars, frame.view(equation, operands) or _equation(b, equation, operands))
        except UnsupportedError as error:
            blame(error, equation)
            raise
        except Exception as error:  # A later JAX may give an operation other parameters, or other shapes.
            raise blame(UnsupportedError(f"a kernel cannot compute this {equation.primitive}"), equation) from error
    return frame.read(jaxpr.outvars, len(jaxpr.eqns))


def _constant(b: Builder, numbers: Any, kind: Any) -> Array:
    with jax.ensure_compile_time_eval():
        if type_of(kind) != kind.dtype:
            return ARRAY_OPERATIONS["random_wrap"](b, arrays.constants(b, jax.random.key_data(numbers), np.dtype("u4")))  # type: ignore[no-any-return]
    return arrays.constants(b, numbers, kind.dtype)


class _Frame:
    """The variables of one call."""

    def __init__(self, b: Builder, jaxpr: Any) -> None:
        self._b, self._jaxpr = b, jaxpr
        self._arrays: dict[Var, Array] = {}

    def write(self, variables: Sequence[Var], values: Sequence[Array]) -> None:
        for var, x in zip(variables, values, strict=True):
            self._arrays[var] = x if var.aval.shape or isinstance(x, Value) else elements(self._b, x).item()  # type: ignore[attr-defined]

    def read(self, atoms: Sequence[Any], position: int) -> list[Array]:
        """The operands of the equation at this position. Only an array's last reader gets to own it."""
        operands = []
        for atom in atoms:
            x = self._arrays[atom] if isinstance(atom, Var) else self._literal(atom)
            if isinstance(x, Stored) and (self._last_reads[atom] > position or sum(y is atom for y in atoms) > 1):
                x = x._replace(owned=False)
            operands.append(x)
        return operands

    def view(self, equation: Any, operands: list[Array]) -> list[Array] | None:
        """The result of a reshape that can share its operand's memory, since no later reader will own that."""
        if equation.primitive.name != "reshape" or equation.params["dimensions"] is not None:
            return None
        x, atom = operands[0], equation.invars[0]
        if isinstance(x, Stored) and x == self._arrays[atom]:  # This reader owns it, or the call has only borrowed it.
            return [x._replace(shape=equation.outvars[0].aval.shape)]
        return None

    def _literal(self, atom: Any) -> Array:
        if atom.aval.shape or not isinstance(atom.aval.dtype, np.dtype):
            return _constant(self._b, atom.val, atom.aval)
        return self._b.constant(atom.val, atom.aval.dtype)

    @functools.cached_property
    def _last_reads(self) -> dict[Var, int]:
        readers = [*(equation.invars for equation in self._jaxpr.eqns), self._jaxpr.outvars]
        return {atom: i for i, atoms in enumerate(readers) for atom in atoms if isinstance(atom, Var)}


def _equation(b: Builder, equation: Any, operands: list[Array]) -> Sequence[Array]:
    name, params, kinds = equation.primitive.name, equation.params, [x.aval for x in equation.outvars]
    if name in b.rules:
        return b.rules[name](b, equation, operands)  # type: ignore[no-any-return]
    if name in CALLS:
        callee = params[CALLS[name]]
        if _is_long_and_element_wise(callee):
            return for_each_element(b, functools.partial(call, b, callee), operands, kinds)
        return call(b, callee, operands)
    if name in arrays.PROMISES:
        return [arrays.PROMISES[name](b, operands[0], type_of(kinds[0]))]
    if name == "custom_vmap_call":
        raise UnsupportedError("a kernel cannot follow a custom_vmap rule")
    for kind in kinds:
        type_of(kind)
        b.check_size(kind.size)
    if name in _UNMASKING:
        operands = [x if math.prod(shape_of(x)) == kinds[0].size else _unmasked(b, x) for x in operands]
    if name in OPERATIONS:
        return [_element_wise(b, equation, operands)]
    if name in CONTROL_FLOW:
        return CONTROL_FLOW[name](b, functools.partial(call, b), operands, **params)
    if name in _INDEXING:
        return [_INDEXING[name](b, type_of(kinds[0]), *operands, **params)]  # type: ignore[operator]
    if name.startswith("scatter"):
        return [indexing.scatter(b, type_of(kinds[0]), functools.partial(_combined, b, params), *operands, **params)]
    reduces_nothing = name in REDUCTIONS and not all(x.aval.size for x in equation.invars)
    if name in _ON_ELEMENTS and not reduces_nothing:
        results = _ON_ELEMENTS[name](b, *(elements(b, x) for x in operands), **params)
        return results if equation.primitive.multiple_results else [results]  # type: ignore[no-any-return]
    return _inlined(b, params["kernel"], operands) if name == "kernel" else _by_definition(b, equation, operands)


def _is_long_and_element_wise(jaxpr: Any) -> bool:
    """Whether it mixes the bits of each entry alike, as a random generator does. A loop compiles sooner."""
    shapes, is_long = {x.aval.shape for x in jaxpr.outvars}, len(jaxpr.eqns) >= _FEWEST_ROLLED_EQUATIONS
    if len(shapes) != 1 or not is_long or math.prod(shape := shapes.pop()) < _FEWEST_ROLLED_ENTRIES:
        return False

    def treats_entries_alike(equation: Any) -> bool:
        shapes = {x.aval.shape for x in (*equation.invars, *equation.outvars)}
        are_given = all(isinstance(x, Var) for x in equation.invars if x.aval.shape)
        are_bits = all(x.aval.dtype == np.uint32 for x in equation.outvars)
        is_alike = equation.primitive.name in OPERATIONS and shapes <= {shape, ()} and are_given and are_bits
        return shape not in shapes or is_alike

    return not jaxpr.constvars and all(map(treats_entries_alike, jaxpr.eqns))


def _unmasked(b: Builder, x: Array) -> Array:
    """XLA takes a converted flag for a mask only if it goes straight into the product."""
    return x if isinstance(x, Stored) else np.frompyfunc(b.unmasked, 1, 1)(elements(b, x))


def _by_definition(b: Builder, equation: Any, operands: list[Array]) -> list[Array]:
    try:
        return call(b, definition(equation), operands)
    except UnsupportedError as error:
        error.place = None  # The user's line is that of the equation.
        raise


def _combined(b: Builder, scatter: dict[str, Any], old: Value, update: Value) -> Any:
    if scatter["update_consts"]:
        raise UnsupportedError("in a kernel, the function that `at[...].apply` takes cannot read other arrays")
    return update if scatter["update_jaxpr"] is None else call(b, scatter["update_jaxpr"], [old, update])[0]


def _inlined(b: Builder, kernel: Any, operands: list[Array]) -> list[Array]:
    """A kernel inside another. Under a `vmap` of its own, it is repeated for each row."""
    if kernel.is_scalar:
        raise UnsupportedError("a kernel cannot hold an emulator")
    if not kernel.has_jaxpr:
        raise UnsupportedError("a kernel cannot hold a derivative of the physics")
    if any(each.primitive.name == "in_common" for each in kernel.jaxpr.eqns):
        raise UnsupportedError("a kernel cannot hold the ray tracer")
    if kernel.masked:
        raise UnsupportedError("a kernel cannot hold another that has `where`, as Box2D's physics has")
    batch, rows = max(shape_of(x)[:-1] for x in operands), []
    for at in np.ndindex(batch):
        own = [elements(b, x)[at[0] * shape_of(x)[0] // batch[0]] if len(shape_of(x)) > 1 else x for x in operands]
        shaped = [
            x._replace(shape=kind.shape, owned=False) if isinstance(x, Stored) else np.reshape(x, kind.shape)  # type: ignore[arg-type]
            for x, kind in zip(own, kernel.input_types, strict=True)
        ]
        rows.append([elements(b, x).ravel() for x in call(b, kernel.jaxpr, shaped)])
    return [np.reshape([row[i] for row in rows], (*batch, x.size)) for i, x in enumerate(kernel.result_types)]


def _element_wise(b: Builder, equation: Any, operands: list[Array]) -> Array:
    name, wanted = equation.primitive.name, equation.outvars[0].aval

    def rule(*scalars: Any) -> Value:
        result = OPERATIONS[name](b, *scalars, **equation.params)
        if result.dtype != type_of(wanted):
            raise UnsupportedError(f"a kernel cannot compute {name} from {result.dtype} to {wanted.dtype}")
        return result

    if all(isinstance(x, Value) for x in operands):
        return rule(*operands)
    each = np.broadcast(*(elements(b, x) for x in operands))
    return np.array([rule(*scalars) for scalars in each], object).reshape(wanted.shape)
