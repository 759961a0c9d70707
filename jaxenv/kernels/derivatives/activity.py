"""Which parts of a program have a derivative."""

import collections
from collections.abc import Iterable, Mapping, Sequence

from jaxenv.kernels.derivatives.slopes import EXTREME, REFUSED, SLOPED
from jaxenv.kernels.program import Memory, Program, Statement, Store, Value, walk

_FLAT = "floor", "rint"


def find_active(program: Program, moving: Sequence[Memory], wanted: Sequence[Memory]) -> set[Statement]:
    """The floats and memories that lie between a moving input and a wanted result."""
    later: dict[Statement, list[Statement]] = collections.defaultdict(list)
    earlier: dict[Statement, list[Statement]] = collections.defaultdict(list)
    for statement in (statements := walk(program.body)):
        target = statement.memory if isinstance(statement, Store) else statement
        for source in _sources(statement):
            later[source].append(target)
            earlier[target].append(source)
    active = _reached(moving, later) & _reached(wanted, earlier)
    for value in (x for x in statements if isinstance(x, Value) and x in active):
        if value.instruction.startswith(REFUSED) or value.instruction == "bitcast":
            feature = value.instruction.removeprefix(REFUSED).replace("bitcast", "a float that is made from bits")
            raise NotImplementedError(
                f"jaxenv has no derivative of {feature}. Pass what goes into it through jax.lax.stop_gradient."
            )
    return active


def _sources(statement: Statement) -> Sequence[Statement]:
    """What its derivative depends on."""
    if isinstance(statement, Store):
        return [statement.value] * (statement.memory.dtype.kind == "f")
    if not isinstance(statement, Value | Memory) or statement.dtype.kind != "f":
        return ()
    if isinstance(statement, Memory):
        return [x for x in statement.initial if x.number is None]
    if statement.instruction == SLOPED:
        return statement.operands[1::2]
    if statement.instruction == EXTREME:
        return statement.operands[1:3]
    if statement.instruction == "bitcast":
        return _floats_behind(statement)
    floats = [x for x in statement.operands if x.dtype.kind == "f" and statement.instruction not in _FLAT]
    return [statement.memory] if statement.memory else floats


def _floats_behind(made: Value) -> list[Statement]:
    """Those whose bits go into a float. It would have a derivative, which its instructions do not show."""
    bits, found, todo = set(), list[Statement](), list(made.operands)
    while todo:
        if (value := todo.pop()) not in bits and value.dtype.kind in "iu":
            bits.add(value)
            todo += value.operands
            found += [x for x in value.operands if x.dtype.kind == "f" and value.instruction == "bitcast"]
    return found


def _reached(start: Iterable[Statement], edges: Mapping[Statement, list[Statement]]) -> set[Statement]:
    seen = set(todo := list(start))
    while todo:
        for each in edges.get(todo.pop(), ()):
            if each not in seen:
                seen.add(each)
                todo.append(each)
    return seen
