"""From the jaxpr of one instance to a program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Var

from jaxenv.kernels import arrays
from jaxenv.kernels.arrays import ARRAY_OPERATIONS, Array, Stored, elements, overwrite, owned
from jaxenv.kernels.builder import Builder
from jaxenv.kernels.operations import OPERATIONS
from jaxenv.kernels.program import INDEX, Block, Loop, Program, UnsupportedError, Value, When

_CALLS = {"jit": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}  # And where the callee is.
_INDEXING: dict[str, Any] = {"dynamic_slice": arrays.dynamic_slice, "dynamic_update_slice": arrays.dynamic_update_slice}


def translate(jaxpr: Any) -> Program:
    b = Builder()
    inputs, results = ([b.buffer(x.aval.dtype, x.aval.size) for x in each] for each in (jaxpr.invars, jaxpr.outvars))
    arguments = [elements(b, Stored(memory, x.aval.shape)) for memory, x in zip(inputs, jaxpr.invars, strict=True)]
    overwrite(b, results, _call(b, jaxpr, arguments))
    return Program(inputs, results, b.body)


def _call(b: Builder, jaxpr: Any, arguments: Sequence[Array]) -> list[Array]:
    """Any of its results that are in memory are owned."""
    constants = [arrays.constants(b, x, var.aval.dtype) for x, var in zip(jaxpr.consts, jaxpr.constvars, strict=True)]
    frame = _Frame(b, jaxpr)
    frame.write([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments])
    for position, equation in enumerate(jaxpr.eqns):
        frame.write(equation.outvars, _equation(b, equation, frame.read(equation.invars, position)))
    results = zip(frame.read(jaxpr.outvars, len(jaxpr.eqns)), jaxpr.outvars, strict=True)
    return [owned(b, x, var.aval.dtype) if isinstance(x, Stored) else x for x, var in results]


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

    def _literal(self, atom: Any) -> Array:
        if atom.aval.shape:
            return arrays.constants(self._b, atom.val, atom.aval.dtype)
        return self._b.constant(atom.val, atom.aval.dtype)

    @functools.cached_property
    def _last_reads(self) -> dict[Var, int]:
        readers = [*(equation.invars for equation in self._jaxpr.eqns), self._jaxpr.outvars]
        return {atom: i for i, atoms in enumerate(readers) for atom in atoms if isinstance(atom, Var)}


def _equation(b: Builder, equation: Any, operands: list[Array]) -> Sequence[Array]:
    name, params = equation.primitive.name, equation.params
    if name in OPERATIONS:
        return [_element_wise(b, equation, operands)]
    if name in _CALLS:
        return _call(b, params[_CALLS[name]], operands)
    if name in _CONTROL_FLOW:
        return _CONTROL_FLOW[name](b, operands, **params)
    if name in _INDEXING:
        return [_INDEXING[name](b, equation.outvars[0].aval.dtype, *operands, **params)]
    if name in ARRAY_OPERATIONS:
        results = ARRAY_OPERATIONS[name](b, *(elements(b, x) for x in operands), **params)
        return results if equation.primitive.multiple_results else [results]  # type: ignore[no-any-return]
    raise UnsupportedError(f"a kernel cannot compute {name}")


def _element_wise(b: Builder, equation: Any, operands: list[Array]) -> Array:
    name, wanted = equation.primitive.name, equation.outvars[0].aval

    def rule(*scalars: Any) -> Value:
        result = OPERATIONS[name](b, *scalars, **equation.params)
        if result.dtype != wanted.dtype:
            raise UnsupportedError(f"a kernel cannot compute {name} from {result.dtype} to {wanted.dtype}")
        return result

    if all(isinstance(x, Value) for x in operands):
        return rule(*operands)
    each = np.broadcast(*(elements(b, x) for x in operands))
    return np.array([rule(*scalars) for scalars in each], object).reshape(wanted.shape)


def _platform_index(b: Builder, operands: list[Array], platforms: Any) -> list[Array]:
    """A kernel has no maths library of XLA's, so the code that was written for a CPU suits every target."""
    for i, names in enumerate(platforms):
        if names is None or "cpu" in names:
            return [b.constant(i, INDEX)]
    raise UnsupportedError("in a kernel, platform_dependent needs a branch for the CPU")


def _cond(b: Builder, operands: list[Any], branches: Any, **_: Any) -> list[Array]:
    index, *arguments = operands
    if index.number is not None:
        return _call(b, branches[index.number], arguments)
    blocks: list[Block] = [[] for _ in branches]
    outcomes = []
    for block, branch in zip(blocks, branches, strict=True):
        with b.inside(block):  # Every branch may own the arguments, since no lane takes two.
            outcomes.append(_call(b, branch, arguments))
    results = [_meeting_place(b, var.aval, each) for var, *each in zip(branches[0].outvars, *outcomes, strict=True)]
    for i, (block, outcome) in enumerate(zip(blocks, outcomes, strict=True)):
        with b.inside(block):
            overwrite(b, [each.memory for each in results], outcome)
        b.append(When(b.apply("eq", index, i), block))
    return list(results)


def _meeting_place(b: Builder, kind: Any, candidates: Sequence[Array]) -> Stored:
    """Where the branches leave one of their results. If all have it in one argument's memory, it stays there."""
    first = candidates[0]
    if (
        isinstance(first, Stored)
        and len(candidates) > 1
        and all(isinstance(x, Stored) and x == first for x in candidates)
    ):
        return first
    return owned(b, arrays.constants(b, np.zeros(kind.shape), kind.dtype), kind.dtype)


def _while(
    b: Builder, operands: list[Array], cond_jaxpr: Any, cond_nconsts: int, body_jaxpr: Any, body_nconsts: int
) -> list[Array]:
    split = cond_nconsts + body_nconsts

    def goes_on(carries: list[Array]) -> Any:
        return _call(b, cond_jaxpr, _lent([*operands[:cond_nconsts], *carries]))[0]

    return _loop(b, body_jaxpr, operands[cond_nconsts:split], operands[split:], goes_on)


def _scan(b: Builder, operands: list[Array], jaxpr: Any, length: int, **params: Any) -> list[Array]:
    """As `fori_loop` makes it: with carries alone."""
    if "ft_in" in params:  # From jax 0.11 on.
        num_consts, num_carries = map(len, list(params["ft_in"].unpack())[:2])
    else:
        num_consts, num_carries = params["num_consts"], params["num_carry"]
    if len(operands) > num_consts + num_carries or len(jaxpr.outvars) > num_carries:
        raise UnsupportedError("a kernel's scan can only carry values")
    turns = b.scratch([b.constant(0, INDEX)], INDEX)

    def goes_on(_: list[Array]) -> Value:
        taken = b.load(turns, 0)
        b.store(turns, 0, b.apply("add", taken, 1))
        return b.apply("lt", taken, length)

    return _loop(b, jaxpr, operands[:num_consts], operands[num_consts:], goes_on)


def _loop(
    b: Builder, jaxpr: Any, invariants: list[Array], initial: list[Array], goes_on: Callable[[list[Array]], Value]
) -> list[Array]:
    carries = [owned(b, x, var.aval.dtype) for x, var in zip(initial, jaxpr.outvars, strict=True)]
    test: Block = []
    body: Block = []
    with b.inside(test, repeats=True):
        condition = goes_on(list(carries))
    with b.inside(body, repeats=True):
        overwrite(b, [each.memory for each in carries], _call(b, jaxpr, [*_lent(invariants), *carries]))
    b.append(Loop(test, condition, body))
    return list(carries)


def _lent(operands: list[Array]) -> list[Array]:
    return [x._replace(owned=False) if isinstance(x, Stored) else x for x in operands]


_CONTROL_FLOW: dict[str, Callable[..., list[Array]]] = {
    "cond": _cond,
    "platform_index": _platform_index,
    "scan": _scan,
    "while": _while,
}
