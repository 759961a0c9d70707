"""From a jaxpr to a program that can be differentiated. It has these instructions too, which give their first operand.

| Instruction | Notes |
|---|---|
| sloped | Pairs of a value and the slope along it follow. Without any, it is a constant |
| extreme | The larger or the smaller of the two values that follow. The last operand is the first one's share in it |
| refused FEATURE | It has no derivative |
| settling | The condition of a loop that converges |
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Var, jaxpr_as_fun

from jaxenv.kernels import elementary
from jaxenv.kernels.arrays import Array, Stored, elements
from jaxenv.kernels.builder import Builder
from jaxenv.kernels.control import count_to
from jaxenv.kernels.operations import OPERATIONS, convert
from jaxenv.kernels.passes import prune
from jaxenv.kernels.program import Program, Value
from jaxenv.kernels.translate import call, translate

SLOPED, EXTREME, REFUSED, SETTLING = "sloped", "extreme", "refused ", "settling"
MOST_UNROLLED = 32  # Entries of a list that are copied without a loop.
_ON_BITS = [*(function.__name__ for function in elementary.FUNCTIONS), "pow", "rem"]  # Their formulas have no slopes.
_OnScalars = Callable[..., Value]  # Of the builder, the equation and an entry of each operand.


def with_marks(jaxpr: Any, most_operations: int, for_jax: bool) -> Program:
    """`for_jax` leaves the elementary functions whole, as instructions with JAX's names."""
    values = functools.partial(_element_wise, _whole) if for_jax else functools.partial(_element_wise, _formula)
    plain = dict.fromkeys(_ON_BITS, values)
    rules = {
        **dict.fromkeys(_ON_BITS, functools.partial(_element_wise, functools.partial(_elementary, plain))),
        **dict.fromkeys(("max", "min"), functools.partial(_element_wise, _extreme)),
        "custom_jvp_call": functools.partial(_by_custom_rule, plain),
        "custom_vjp_call": lambda b, equation, xs: _refused(b, "a custom_vjp rule", _called(b, equation, xs)),
        "settling": functools.partial(_element_wise, lambda b, _, flag: b.apply(SETTLING, flag)),
        "sign": functools.partial(_element_wise, lambda b, equation, x: _sloped(b, _formula(b, equation, x))),
        "stop_gradient": _stopped,
        "with_slopes": functools.partial(_element_wise, lambda b, _, *xs: _sloped(b, *xs)),
    }
    prune(program := translate(jaxpr, most_operations, rules))
    return program


def _element_wise(rule: _OnScalars, b: Builder, equation: Any, operands: Sequence[Array]) -> list[Array]:
    each = np.broadcast(*(elements(b, x) for x in operands))
    return [np.array([rule(b, equation, *scalars) for scalars in each], object).reshape(each.shape)]


def _formula(b: Builder, equation: Any, *scalars: Value) -> Value:
    return OPERATIONS[equation.primitive.name](b, *scalars, **equation.params)


def _whole(b: Builder, equation: Any, *scalars: Value) -> Value:
    return b.apply(equation.primitive.name, *(convert(b, x, scalars[0].dtype) for x in scalars))


def _sloped(b: Builder, value: Value, *pairs: Value) -> Value:
    if value.dtype.kind != "f" or all(x.number is not None for x in (value, *pairs[::2])):
        return value
    return b.apply(SLOPED, value, *pairs)


def _stopped(b: Builder, equation: Any, operands: Sequence[Array]) -> list[Array]:
    """A long list is copied by a loop, which keeps the code short."""
    (x,) = operands
    if not (isinstance(x, Stored) and x.memory.is_indexed and x.memory.size > MOST_UNROLLED):
        return _element_wise(lambda b, _, entry: _sloped(b, entry), b, equation, operands)
    copy = b.scratch([b.constant(0, x.memory.dtype)] * x.memory.size, x.memory.dtype)
    count_to(b, copy.size, lambda i: b.store(copy, i, _sloped(b, b.load(x.memory, i))))
    return [Stored(copy, x.shape)]


def _extreme(b: Builder, equation: Any, x: Value, y: Value) -> Value:
    """At a tie each side has half, as in JAX."""
    value = _formula(b, equation, x, y)
    if value.dtype.kind != "f" or value.number is not None:
        return value
    wins = b.apply("lt", *((y, x) if equation.primitive.name == "max" else (x, y)))
    share = b.select(b.apply("eq", x, y), 0.5, b.select(wins, b.constant(1, x.dtype), 0))
    return b.apply(EXTREME, value, x, y, share)


def _refused(b: Builder, feature: str, arrays: Sequence[Array]) -> list[Array]:
    mark = np.frompyfunc(lambda x: b.apply(REFUSED + feature, x) if x.dtype.kind == "f" else x, 1, 1)
    return [mark(elements(b, x)) for x in arrays]


def _called(b: Builder, equation: Any, operands: Sequence[Array]) -> list[Array]:
    return call(b, equation.params["call_jaxpr"], operands)


def _elementary(plain: dict[str, Any], b: Builder, equation: Any, *scalars: Value) -> Value:
    name, params = equation.primitive.name, tuple(equation.params.items())
    rule = _rule_of(equation.primitive, params, tuple(x.dtype for x in scalars))
    (value,) = plain[name](b, equation, scalars)
    return _by_rule(plain, b, rule, scalars, [value.item()], is_zero_if_undefined=name == "atan2")[0]


@functools.cache
def _rule_of(primitive: Any, params: Any, dtypes: tuple[Any, ...]) -> Callable[[int], Any]:
    return functools.cache(functools.partial(_slopes_along, lambda *xs: [primitive.bind(*xs, **dict(params))], dtypes))


def _by_custom_rule(plain: dict[str, Any], b: Builder, equation: Any, operands: list[Array]) -> list[Array]:
    if any(x.aval.shape for x in (*equation.invars, *equation.outvars)):
        return _refused(b, "a custom_jvp rule on arrays", _called(b, equation, operands))
    inputs = [Var(x.aval) for x in equation.invars]
    names = getattr(callee := equation.params["call_jaxpr"], "jaxpr", callee).debug_info.with_unknown_names()
    alone = Jaxpr([], inputs, equation.outvars, [equation.replace(invars=inputs)], debug_info=names)
    scalars = [elements(b, x).item() for x in operands]
    rule = functools.partial(_slopes_along, jaxpr_as_fun(ClosedJaxpr(alone, ())), [x.dtype for x in scalars])
    return list(_by_rule(plain, b, rule, scalars, [elements(b, x).item() for x in _called(b, equation, scalars)]))


def _slopes_along(function: Callable[..., Any], dtypes: Sequence[Any], position: int) -> Any:
    """The jaxpr of each result's slope along one of the scalars, by JAX's rule."""

    def slopes(*xs: Any) -> Any:
        def along(x: Any) -> Any:
            results = function(*xs[:position], x, *xs[position + 1 :])
            return [y if y.dtype.kind == "f" else 0 * x for y in results]

        return jax.jvp(along, [xs[position]], [dtypes[position].type(1)])[1]

    with jax.enable_x64(jax.enable_x64.value or any(dtype.itemsize == 8 for dtype in dtypes)):
        return jax.make_jaxpr(slopes)(*(jax.ShapeDtypeStruct((), dtype) for dtype in dtypes))


def _by_rule(
    plain: dict[str, Any],
    b: Builder,
    rule: Callable[[int], Any],
    operands: Sequence[Value],
    results: Sequence[Value],
    is_zero_if_undefined: bool = False,
) -> list[Value]:
    moving = [i for i, x in enumerate(operands) if x.dtype.kind == "f" and x.number is None]
    marking, b.rules = b.rules, plain  # A slope needs no slope, and a rule may call its own function.
    columns = [[elements(b, slope).item() for slope in call(b, rule(i), operands)] for i in moving]
    b.rules = marking
    if is_zero_if_undefined:
        columns = [[b.select(b.apply("ne", slope, slope), 0, slope) for slope in column] for column in columns]

    def marked(result: Value, *slopes: Value) -> Value:
        pairs = [x for i, slope in zip(moving, slopes, strict=True) for x in (operands[i], slope)]
        return _sloped(b, result, *(convert(b, x, result.dtype) for x in pairs))

    return [marked(*row) for row in zip(results, *columns, strict=True)]
