"""What the targets work out about a program, or change in it, before they write it down."""

import collections
import dataclasses
import itertools
from typing import Any

from jaxenv.kernels.program import (
    FLAG,
    INDEX,
    Block,
    Call,
    Grow,
    Loop,
    Memory,
    Program,
    Statement,
    Store,
    Value,
    When,
    blocks_of,
    values_read,
    walk,
)

_EFFECTS = Store, When, Loop, Call


def prune(program: Program) -> None:
    """Remove whatever the results do not depend on."""
    needed: set[Statement] = set(program.results)

    def mark(block: Block) -> bool:
        for statement in reversed(block):
            if isinstance(statement, (When, Loop)):
                has_effect = any([mark(each) for each in reversed(blocks_of(statement))])  # noqa: C419
            elif isinstance(statement, Call):
                has_effect = not needed.isdisjoint(statement.results)
                needed.update((statement.operands + statement.results) * has_effect)
            else:
                has_effect = isinstance(statement, (Store, Grow)) and statement.memory in needed
            if has_effect or statement in needed:
                needed.update([statement, *values_read(statement)])
                if isinstance(statement, Value) and statement.memory:
                    needed.add(statement.memory)
        return any(isinstance(each, _EFFECTS) for each in needed.intersection(block))

    count = 0
    while count < (count := len(needed)):  # A load may need a store that comes later in its loop.
        mark(program.body)
    for block in [program.body, *(each for statement in walk(program.body) for each in blocks_of(statement))]:
        block[:] = [each for each in block if each in needed]


def take_copies(program: Program) -> dict[int, int]:
    """Empty each result that only repeats an input, for the target to copy. Returns that input's number for each."""
    sources: dict[Memory, set[Memory | None]] = collections.defaultdict(set)
    outermost = set(program.body)
    for store in (each for each in walk(program.body) if isinstance(each, Store)):
        is_copy = store in outermost and store.value.memory and store.value.operands[0] is store.index
        sources[store.memory].add(store.value.memory if is_copy else None)
    copies = {
        i: program.inputs.index(source)
        for i, result in enumerate(program.results)
        for source in sources[result]
        if len(sources[result]) == 1 and source in program.inputs and source.size == result.size
    }
    for i in copies:
        program.results[i] = dataclasses.replace(program.results[i], size=0)
    return copies


def limit_turns(program: Program, most: int) -> bool:
    """End each loop that might go on for ever, once they have had so many turns in all. Returns whether it has any."""
    loops = [each for each in walk(program.body) if isinstance(each, Loop) and each.may_not_end]
    ids = itertools.count(1 << 30)  # Beyond those of any program.

    def value(instruction: str, *operands: Value, **fields: Any) -> Value:
        return Value(next(ids), 0, instruction, FLAG if instruction in ("lt", "and") else INDEX, operands, **fields)

    zero, one, limit = (value("constant", number=INDEX.type(n)) for n in (0, 1, most))
    turns = Memory(next(ids), 0, INDEX, 1, (zero,), is_written=True)
    program.body.insert(0, turns)
    for loop in loops:
        taken = value("load", zero, memory=turns)
        is_early, more = value("lt", taken, limit), value("add", taken, one)
        loop.condition = value("and", loop.condition, is_early)
        loop.test += [taken, is_early, more, Store(turns, zero, more), loop.condition]
    return bool(loops)


def find_varying(program: Program) -> set[Statement]:
    """The values and memories that may differ between lanes. All lanes share the others, which are scalars."""
    varying: set[Statement] = {*(x for x in program.inputs if not x.is_common), *program.results}

    def visit(block: Block, depth: int, parted_at: int) -> None:
        """`parted_at` is the depth of the innermost block that some lanes may have skipped."""
        for statement in block:
            differs = not varying.isdisjoint(values_read(statement))
            if isinstance(statement, Store):
                if differs or statement.memory.depth < parted_at:
                    varying.add(statement.memory)
            elif isinstance(statement, When | Loop):
                for inner in blocks_of(statement):
                    visit(inner, depth + 1, depth + 1 if differs else parted_at)
            elif isinstance(statement, Memory):
                varying.update([statement] * differs)
            elif isinstance(statement, Value) and statement.instruction != "any":
                varying.update([statement] * (differs or statement.memory in varying))

    count = 0
    while count < (count := len(varying)):
        visit(program.body, 0, 0)
    return varying


def fuse_multiply_adds(program: Program) -> None:
    """Choose where a product is added without rounding, so that every compiler of the program gives the same bits.

    A product with another reader stays rounded. Otherwise `x * y - floor(x * y)` could be negative.
    """
    readers = collections.Counter(x for statement in walk(program.body) for x in values_read(statement))
    for value in walk(program.body):
        if not isinstance(value, Value) or value.instruction not in ("add", "sub") or value.dtype.kind != "f":
            continue
        first, second = value.operands
        for product, term, if_subtracted in ((second, first, "fnma"), (first, second, "fms")):
            if product.instruction == "mul" and readers[product] == 1:
                value.instruction = "fma" if value.instruction == "add" else if_subtracted
                value.operands = (*product.operands, term)
                break
    prune(program)
