"""A program as text for people to read. Values are v1, v2 and so on, and memories m1, m2."""

import hashlib
from collections.abc import Iterator

from jaxenv.kernels.program import (
    Block,
    Fill,
    Grow,
    Invoke,
    Jump,
    Label,
    Loop,
    Meet,
    Memory,
    Program,
    Return,
    Statement,
    Store,
    Subroutine,
    Switch,
    Value,
    When,
    subroutines_of,
    tables_of,
)


def as_text(program: Program) -> str:
    buffers = [*(f"input {_declared(x)}" for x in program.inputs), *(f"result {_declared(x)}" for x in program.results)]
    tables = [f"table {_declared(x)} {hashlib.sha256(x.content or b'').hexdigest()}" for x in tables_of(program.body)]
    subroutines = [line for each in subroutines_of(program.body) for line in _subroutine(each)]
    return "\n".join([*buffers, *tables, "", *subroutines, *_lines(program.body), ""])


def _subroutine(subroutine: Subroutine) -> list[str]:
    heading = f"subroutine {_called(subroutine.name, subroutine.parameters, subroutine.memories)}:"
    return [heading, *_indented(subroutine.body or []), ""]


def _lines(block: Block) -> Iterator[str]:
    for statement in block:
        if isinstance(statement, When):
            yield f"if {_name(statement.condition)}:"
            yield from _indented(statement.body)
        elif isinstance(statement, Loop):
            yield "loop:"
            yield from _indented(statement.test)
            yield f"    break unless {_name(statement.condition)}"
            yield from _indented(statement.body)
        else:
            yield _simple(statement)


def _indented(block: Block) -> Iterator[str]:
    return (f"    {line}" for line in _lines(block))


def _simple(statement: Statement) -> str:
    match statement:
        case Store(memory, index, value):
            return f"{_entry(memory, index)} = {_name(value)}"
        case Fill(memory, index, value, mask):
            return f"from {_entry(memory, index)} on, where {_name(mask)} = {_name(value)}"
        case Grow(memory, size):
            return f"grow m{memory.id} to {_name(size)}"
        case Memory():
            return f"{_declared(statement)} = [{', '.join(map(_name, statement.initial))}]"
        case Label(id):
            return f"b{id}:"
        case Jump(target, condition):
            return f"go to b{target.id}" + (f" if {_name(condition)}" if condition else "")
        case Switch(index, cases, otherwise):
            targets = "".join(f"b{label.id} for {case}, " for case, label in cases.items())
            return f"by {_name(index)} go to {targets}or else b{otherwise.id}"
        case Invoke(callee, arguments, memories, result):
            return f"v{result.id}: {result.dtype} = {_called(callee.name, arguments, memories)}"
        case Return(value):
            return f"return {_name(value)}"
        case Meet():
            return "meet"
    assert isinstance(statement, Value)
    read, operands = statement.memory, statement.operands
    expression = _entry(read, *operands) if read else _called(statement.instruction, operands)
    return f"v{statement.id}: {statement.dtype} = {expression}"


def _entry(memory: Memory, index: Value) -> str:
    return (f"m{memory.base.id}.{memory.dtype}" if memory.base else f"m{memory.id}") + f"[{_name(index)}]"


def _called(name: str, values: tuple[Value, ...], memories: tuple[Memory, ...] = ()) -> str:
    return f"{name}({', '.join([*map(_name, values), *(f'm{x.id}' for x in memories)])})"


def _declared(memory: Memory) -> str:
    return f"m{memory.id}: {memory.dtype}[{memory.size}]"


def _name(value: Value) -> str:
    return f"v{value.id}" if value.number is None else str(value.number)
