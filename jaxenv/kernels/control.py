"""Branches and loops. Each rule also gets `call`, which translates a jaxpr on its arguments."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxenv.kernels import indexing
from jaxenv.kernels.arrays import Array, Stored, constants, elements, overwrite, owned, shape_of, type_of
from jaxenv.kernels.builder import Builder
from jaxenv.kernels.program import FLAG, INDEX, Block, Loop, Memory, UnsupportedError, Value, When

Call = Callable[[Any, Sequence[Array]], list[Array]]


def _platform_index(b: Builder, call: Call, operands: list[Array], platforms: Any) -> list[Array]:
    """A kernel has no maths library of XLA's, so the code that was written for a CPU suits every target."""
    for i, names in enumerate(platforms):
        if names is None or "cpu" in names:
            return [b.constant(i, INDEX)]
    raise UnsupportedError("in a kernel, platform_dependent needs a branch for the CPU")


def _cond(b: Builder, call: Call, operands: list[Any], branches: Any, **_: Any) -> list[Array]:
    index, *arguments = operands
    if index.number is not None:
        return call(branches[index.number], arguments)
    blocks: list[Block] = [[] for _ in branches]
    outcomes = []
    for block, branch in zip(blocks, branches, strict=True):
        with b.inside(block):  # Every branch may own the arguments, since no lane takes two.
            outcomes.append(call(branch, arguments))
    results = [_meeting_place(b, var.aval, each) for var, *each in zip(branches[0].outvars, *outcomes, strict=True)]
    for i, (block, outcome) in enumerate(zip(blocks, outcomes, strict=True)):
        with b.inside(block):
            overwrite(b, [each.memory for each in results], outcome)
        b.append(When(b.apply("eq", index, i), block))
    return list(results)


def _meeting_place(b: Builder, kind: Any, candidates: Sequence[Array]) -> Stored:
    """Where the branches leave one of their results. If all have it in one argument's memory, it stays there."""
    first = candidates[0]
    is_in_one_place = all(isinstance(x, Stored) and x == first for x in candidates)
    if isinstance(first, Stored) and len(candidates) > 1 and is_in_one_place:
        return first
    return _zeros(b, kind.shape, kind)


def _while(
    b: Builder,
    call: Call,
    operands: list[Array],
    cond_jaxpr: Any,
    cond_nconsts: int,
    body_jaxpr: Any,
    body_nconsts: int,
) -> list[Array]:
    split = cond_nconsts + body_nconsts
    carries = [owned(b, x, type_of(var.aval)) for x, var in zip(operands[split:], body_jaxpr.outvars, strict=True)]
    test, body = Block(), Block()

    def going_on() -> np.ndarray:
        """Under a `vmap` of its own, the loop has a flag for each row of its carries."""
        return elements(b, call(cond_jaxpr, _lent([*operands[:cond_nconsts], *carries]))[0])

    def turn(carried: Sequence[Array]) -> list[Array]:
        return call(body_jaxpr, [*_lent(operands[cond_nconsts:split]), *carried])

    with b.inside(test, repeats=True):
        flags = going_on()
        condition = functools.reduce(functools.partial(b.apply, "or"), flags.flat, b.constant(False, FLAG))
    with b.inside(body, repeats=True):
        results = _by_row(b, going_on(), turn(_lent(carries)), carries) if flags.ndim else turn(carries)
        overwrite(b, [each.memory for each in carries], results)
    b.append(Loop(test, condition, body, may_not_end=True))
    return list(carries)


def _by_row(b: Builder, flags: np.ndarray, if_true: Sequence[Array], if_false: Sequence[Array]) -> list[Array]:
    """The flags go with the arrays' leading axes."""
    select = np.frompyfunc(b.select, 3, 1)
    return [select(flags.T, elements(b, x).T, elements(b, y).T).T for x, y in zip(if_true, if_false, strict=True)]


def _scan(b: Builder, call: Call, operands: list[Array], jaxpr: Any, length: int, **params: Any) -> list[Array]:
    num_consts, num_carries = _counts(params)
    split, kinds = num_consts + num_carries, [var.aval for var in jaxpr.outvars]
    carries = [owned(b, x, type_of(kind)) for x, kind in zip(operands[num_consts:split], kinds, strict=False)]
    stacks = [_zeros(b, (length, *kind.shape), kind) for kind in kinds[num_carries:]]

    def take_turn(taken: Value) -> None:
        turn = b.apply("sub", length - 1, taken) if params["reverse"] else taken
        rows = [_row(b, x, var.aval, turn) for x, var in zip(operands[split:], jaxpr.invars[split:], strict=True)]
        results = call(jaxpr, [*_lent(operands[:num_consts]), *carries, *rows])
        for stack, row in zip(stacks, results[num_carries:], strict=True):
            _set_row(b, stack, turn, row)
        overwrite(b, [each.memory for each in carries], results[:num_carries])

    if length:
        count_to(b, length, take_turn)
    return [*carries, *stacks]


def copy_to(b: Builder, result: Memory, array: Array) -> None:
    """By a loop if the array is in real memory, which keeps the code short."""
    if isinstance(array, Stored) and array.memory.is_indexed:
        return count_to(b, result.size, lambda i: b.store(result, i, b.load(array.memory, i)))
    return overwrite(b, [result], [array])


def for_each_element(
    b: Builder, compute: Callable[[Sequence[Array]], list[Array]], operands: Sequence[Array], kinds: Sequence[Any]
) -> list[Array]:
    """Results of these types, an entry in each turn. `compute` gets an entry of each operand that has their shape."""
    shape, results = kinds[0].shape, [_zeros(b, kind.shape, kind) for kind in kinds]
    values = [elements(b, x) for x in operands]
    lists = [b.read_only(list(x.flat), x.flat[0].dtype) if x.shape == shape else None for x in values]

    def take_turn(i: Value) -> None:
        entries = compute([b.load(memory, i) if memory else x for memory, x in zip(lists, values, strict=True)])
        for result, entry in zip(results, entries, strict=True):
            b.store(result.memory, i, elements(b, entry).item())

    count_to(b, math.prod(shape), take_turn)
    return list(results)


def count_to(b: Builder, count: int, take_turn: Callable[[Value], None]) -> None:
    turns, test, body = b.scratch([b.constant(0, INDEX)], INDEX), Block(), Block()
    with b.inside(test, repeats=True):
        condition = b.apply("lt", b.load(turns, 0), count)
    with b.inside(body, repeats=True):
        take_turn(taken := b.load(turns, 0))
        b.store(turns, 0, b.apply("add", taken, 1))
    b.append(Loop(test, condition, body))


def _reduce(b: Builder, call: Call, operands: list[Array], jaxpr: Any, dimensions: Any, **_: Any) -> list[Array]:
    """By any function, of several arrays at once. It is unrolled."""
    count = len(operands) // 2
    lines = [np.moveaxis(elements(b, x), dimensions, range(len(dimensions))) for x in operands[:count]]
    folded, kept = lines[0].shape[: len(dimensions)], lines[0].shape[len(dimensions) :]
    results = np.empty((*kept, count), object)
    for at in np.ndindex(kept):
        totals = operands[count:]
        for i in np.ndindex(folded):
            totals = call(jaxpr, [*totals, *(line[*i, *at] for line in lines)])
        results[at] = [elements(b, total).item() for total in totals]
    return list(np.moveaxis(results, -1, 0))


def _counts(params: dict[str, Any]) -> tuple[int, ...]:
    """Of a scan's constants and carries."""
    if "ft_in" in params:  # From jax 0.11 on.
        return tuple(map(len, list(params["ft_in"].unpack())[:2]))
    return params["num_consts"], params["num_carry"]


def _row(b: Builder, array: Array, kind: Any, turn: Value) -> Array:
    row: Any = indexing.dynamic_slice(b, type_of(kind), array, turn, slice_sizes=(1, *kind.shape))
    return np.reshape(row, kind.shape)


def _set_row(b: Builder, stack: Stored, turn: Value, row: Array) -> None:
    shape = 1, *shape_of(row)
    row = row._replace(shape=shape) if isinstance(row, Stored) else np.asarray(row, object).reshape(shape)
    indexing.dynamic_update_slice(b, stack.memory.dtype, stack, row, turn)


def _zeros(b: Builder, shape: tuple[int, ...], kind: Any) -> Stored:
    return owned(b, constants(b, np.broadcast_to(0, shape), type_of(kind)), type_of(kind))


def _lent(operands: Sequence[Array]) -> list[Array]:
    return [x._replace(owned=False) if isinstance(x, Stored) else x for x in operands]


CONTROL_FLOW: dict[str, Callable[..., list[Array]]] = {
    "cond": _cond,
    "platform_index": _platform_index,
    "reduce": _reduce,
    "scan": _scan,
    "while": _while,
}
