"""What can be told of a program's loops, for a tape of a fixed size."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jaxenv.kernels.derivatives.slopes import SETTLING
from jaxenv.kernels.program import Block, Loop, Memory, Store, Value, values_read, walk

_USUAL_TURNS = 16  # Of a loop that tells nothing, or that may end early.


def is_settling(loop: Loop) -> bool:
    return loop.condition.instruction == SETTLING


def loop_of_evaluations(block: Block, share: float = 0.3) -> Loop | None:
    """The loop that holds most of the work, or one in it that holds nearly all of that, as Runge-Kutta's stages do."""
    loops = [x for x in block if isinstance(x, Loop) and not is_settling(x)]
    longest = max(loops, key=lambda x: len(walk(x.body)), default=None)
    if longest is None or len(walk(longest.body)) < share * len(walk(block)):
        return None
    return loop_of_evaluations(longest.body, 0.8) or (None if expected_turns(longest) == 1 else longest)


def expected_turns(loop: Loop) -> int:
    """Exact for a loop that counts. One that goes through lists is taken to end with the shortest."""
    condition = loop.condition
    while condition.instruction in ("any", SETTLING):
        (condition,) = condition.operands
    if condition.instruction == "lt":
        counter, count = condition.operands
        if count.number is not None and counter.dtype.kind == "i":
            return max(int(count.number), 1)
        accesses = [(x.memory, x.index if isinstance(x, Store) else x.operands[0]) for x in _accesses(loop.body)]
        sizes = [memory.size for memory, index in accesses if _follows(index, counter.memory)]
        return min(sizes, default=_USUAL_TURNS)
    return _USUAL_TURNS


def _follows(index: Value, counter: Memory | None) -> bool:
    return index.memory is counter if index.memory else any(_follows(x, counter) for x in index.operands[-2:])


def _accesses(block: Block) -> list[Any]:
    return [x for x in walk(block) if isinstance(x, Value | Store) and x.memory]


def read_from_outside(block: Block) -> tuple[list[Value], list[Memory], list[Memory]]:
    """The values and the memories that it takes from the blocks around it, and the memories that it only fills."""
    own, accesses = set(statements := walk(block)), _accesses(block)
    values = dict.fromkeys(x for each in statements for x in values_read(each) if x not in own and x.number is None)
    read = dict.fromkeys(x.memory for x in accesses if isinstance(x, Value) and x.memory not in own)
    filled = dict.fromkeys(x.memory for x in accesses if x.memory not in own and x.memory not in read)
    return list(values), list(read), list(filled)  # type: ignore[arg-type]


def copied(block: Block, new_id: Callable[[], int]) -> Block:
    """The same statements, with values and memories of their own."""
    copies: dict[Any, Any] = {}

    def copy(block: Block) -> Block:
        for x in block:
            inner = {name: copy(getattr(x, name)) for name in ("test", "body") if hasattr(x, name)}
            copies[x] = dataclasses.replace(x, **inner, **{"id": new_id()} if hasattr(x, "id") else {})  # type: ignore[type-var]
        return [copies[x] for x in block]

    substitute(result := copy(block), copies)
    return result


def substitute(block: Block, others: dict[Any, Any]) -> None:
    """Makes it use other values and memories."""
    for x in walk(block):
        for name in ("memory", "index", "value", "condition"):
            if getattr(x, name, None) in others:
                setattr(x, name, others[getattr(x, name)])
        for name in ("operands", "initial"):
            if hasattr(x, name):
                setattr(x, name, tuple(others.get(each, each) for each in getattr(x, name)))
