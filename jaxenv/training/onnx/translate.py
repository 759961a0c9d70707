"""From a JAX function of one row to an ONNX graph of a batch.

What depends on no input is computed here. An operation without a rule gives an error as its result, which is raised
only if an output needs it: a critic may use anything.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Var

from jaxenv.core.trees import is_key
from jaxenv.kernels.definitions import definition
from jaxenv.kernels.program import UnsupportedError
from jaxenv.kernels.translate import CALLS, blame
from jaxenv.training.onnx.graph import Graph, Tensor
from jaxenv.training.onnx.indexing import REARRANGING, gathered_positions, rearranged_positions
from jaxenv.training.onnx.operators import OPERATORS, take
from jaxenv.training.onnx.rewrites import REWRITES


def translate(g: Graph, function: Callable[..., Any], *operands: Any) -> list[Any]:
    """The leaves of the function's result, each a `Value` or an `UnsupportedError`."""
    jaxpr = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands))
    return _run(g, jaxpr, operands)


def _run(g: Graph, jaxpr: Any, operands: Sequence[Any]) -> list[Any]:
    constants = list(map(_constant, getattr(jaxpr, "consts", ()), jaxpr.constvars))
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *operands], strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [values[x] if isinstance(x, Var) else _constant(x.val, x) for x in atoms]

    for equation in jaxpr.eqns:
        given = read(equation.invars)
        try:
            results = _equation(g, equation, given)
        except UnsupportedError as error:
            results = [error] * len(equation.outvars)
        for var, x in zip(equation.outvars, results, strict=True):
            values[var] = blame(x, equation) if isinstance(x, UnsupportedError) and not _is_among(x, given) else x
    return read(jaxpr.outvars)


def _is_among(x: Any, others: Sequence[Any]) -> bool:
    return any(x is other for other in others)


def _constant(x: Any, var: Any) -> Any:
    return x if is_key(x) else np.asarray(x, var.aval.dtype)


def _equation(g: Graph, equation: Any, operands: list[Any]) -> list[Any]:
    name, params, kinds = equation.primitive.name, equation.params, [x.aval for x in equation.outvars]
    if name in CALLS:
        return _run(g, params[CALLS[name]], operands)
    if name == "cond" and isinstance(operands[0], np.ndarray):
        return _run(g, params["branches"][operands[0].item()], operands[1:])
    if not any(kind.size for kind in kinds):
        return [np.zeros(kind.shape, kind.dtype) for kind in kinds]
    for error in (x for x in operands if isinstance(x, UnsupportedError)):
        raise error
    if name == "call_hi_primitive":
        return _run(g, definition(equation), operands)
    if name != "platform_index" and not any(isinstance(x, Tensor) for x in operands):
        results = equation.primitive.bind(*operands, **params)
        return list(map(_constant, results if equation.primitive.multiple_results else [results], equation.outvars))
    if name in OPERATORS:
        return [OPERATORS[name](g, kinds[0], *operands, **params)]
    if name in REWRITES:
        return translate(g, functools.partial(REWRITES[name], **params), *operands)
    if name in REARRANGING:
        return _rearranged(g, equation, operands)
    if name == "gather":
        return _gathered(g, params, *operands)
    raise UnsupportedError(f"the operation {name}")


def _rearranged(g: Graph, equation: Any, operands: list[Any]) -> list[Any]:
    positions = rearranged_positions(equation, operands)
    parts = [operands[i] for i in REARRANGING[equation.primitive.name]]
    (entries,) = translate(g, lambda *arrays: jnp.concatenate([x.ravel() for x in arrays]), *parts)
    return [take(g, entries, positions)]


def _gathered(g: Graph, params: dict[str, Any], x: Any, indices: Any) -> list[Any]:
    positions, is_inside = translate(g, functools.partial(gathered_positions, x.shape, params), indices)
    entries = take(g, x, positions)
    if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP or (isinstance(is_inside, np.ndarray) and is_inside.all()):
        return [entries]
    fill = np.full(entries.shape, params["fill_value"], x.dtype)
    return translate(g, lax.select, is_inside, entries, fill)
