"""Lets a kernel's large arrays take turns in the same memory, where one is done with before the next is filled."""

import itertools
from typing import NamedTuple

from jaxenv.kernels.program import Block, Call, Loop, Memory, Program, Store, Value, blocks_of

_SMALLEST_SHARED = 48  # Entries. Sharing a smaller array gains little, and would keep it out of registers.


class Arena(NamedTuple):
    """One stretch of an instance's memory, in bytes."""

    offsets: dict[Memory, int]
    size: int


def arena_of(program: Program) -> Arena:
    """Give each large array the first place that is free while it lives, from the longest-lived to the shortest."""
    spans, places = _lifetimes(program.body), dict[Memory, range]()
    large = [x for x in spans if x.is_indexed and x.size >= _SMALLEST_SHARED]
    for memory in sorted(large, key=lambda x: spans[x][0] - spans[x][1]):
        (first, last), offset, size = spans[memory], 0, -(-padded(memory) * memory.dtype.itemsize // 8) * 8
        taken = (place for x, place in places.items() if spans[x][0] <= last and first <= spans[x][1])
        for place in sorted(taken, key=lambda x: x.start):
            if place.start < offset + size:
                offset = max(offset, place.stop)
        places[memory] = range(offset, offset + size)
    return Arena({x: place.start for x, place in places.items()}, max((x.stop for x in places.values()), default=0))


def padded(memory: Memory) -> int:
    """The same entry of many lists is read together. At a stride of a power of two, all would share a cache set."""
    return memory.size + 2 * (memory.is_indexed and memory.size % 8 == 0)


def _lifetimes(body: Block) -> dict[Memory, tuple[int, int]]:
    """Return the statement that fills each array, and the last that needs it. They are counted in their order."""
    spans, clock = dict[Memory, tuple[int, int]](), itertools.count()

    def visit(block: Block) -> None:
        for statement in block:
            now = next(clock)
            if isinstance(statement, Memory) and not (statement.is_table or statement.is_tape):
                spans[statement] = now, now
            elif isinstance(statement, Value | Store) and statement.memory in spans:
                spans[statement.memory] = spans[statement.memory][0], now
            elif isinstance(statement, Call):
                spans.update({x: (spans[x][0], now) for x in statement.operands + statement.results if x in spans})
            for inner in blocks_of(statement):
                visit(inner)
            if isinstance(statement, Loop):  # What it uses from before it, it needs again in its next turn.
                end = next(clock)
                spans.update({x: (first, end) for x, (first, last) in spans.items() if first < now < last})

    visit(body)
    return spans
