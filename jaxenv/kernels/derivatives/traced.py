"""The derivatives of a user's kernel, which JAX traces from its jaxpr."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

from jaxenv.kernels.derivatives.kernels import Form, TracedDerivative, kept
from jaxenv.kernels.kernel import Kernel, without_collections


@kept
def pushforward(origin: Kernel, moving: tuple[int, ...]) -> TracedDerivative:
    """It gives the tangents of those results that have any."""
    wanted, split = list[int](), len(origin.inputs)

    def tangents(*operands: Any) -> list[Any]:
        function = _of_moving(origin, moving, operands[:split])
        changes = jvp_with_zeros(function, [operands[i] for i in moving], operands[split:])[1]
        wanted[:] = [i for i, x in enumerate(changes) if x is not None]
        return [changes[i] for i in wanted]

    jaxpr = _traced(tangents, origin, [origin.input_types[i] for i in moving])
    return TracedDerivative(origin, Form(moving, tuple(wanted)), jaxpr)


@kept
def pullback(origin: Kernel, form: Form) -> TracedDerivative:
    split = len(origin.inputs)

    def cotangents(*operands: Any) -> list[Any]:
        function = _of_moving(origin, form.moving, operands[:split])

        def wanted(*moved: Any) -> list[Any]:
            return [x for i, x in enumerate(function(*moved)) if i in form.wanted]

        return list(jax.vjp(wanted, *(operands[i] for i in form.moving))[1](list(operands[split:])))

    return TracedDerivative(origin, form, _traced(cotangents, origin, [origin.result_types[i] for i in form.wanted]))


def jvp_with_zeros(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`jax.jvp` of a function that gives a list. A result that has no tangent gets None."""
    are_still: list[bool] = []

    @jax.custom_jvp
    def watched(results: Any) -> Any:
        return results

    def note_zeros(primals: Any, tangents: Any) -> Any:
        are_still[:] = [isinstance(x, jax.custom_derivatives.SymbolicZero) for x in tangents[0]]
        return primals[0], tangents[0]

    watched.defjvp(note_zeros, symbolic_zeros=True)
    results, changes = jax.jvp(lambda *moved: watched(list(function(*moved))), list(primals), list(tangents))
    return results, [None if still else x for x, still in zip(changes, are_still or [True] * len(changes), strict=True)]


def _of_moving(origin: Kernel, moving: tuple[int, ...], inputs: Sequence[Any]) -> Callable[..., Any]:
    def function(*moved: Any) -> Any:
        given = dict(zip(moving, moved, strict=True))
        return jaxpr_as_fun(origin.jaxpr)(*(given.get(i, x) for i, x in enumerate(inputs)))

    return function


def _traced(function: Callable[..., Any], origin: Kernel, linear_types: Sequence[Any]) -> Any:
    with without_collections():
        return jax.make_jaxpr(function)(*origin.input_types, *(x.update(weak_type=False) for x in linear_types))
