"""A program as text for people to read. Values are v1, v2 and so on, and memories m1, m2."""

from collections.abc import Iterator

from jaxenv.kernels.program import Block, Loop, Memory, Program, Statement, Store, Value, When


def as_text(program: Program) -> str:
    buffers = [*(f"input {_declared(x)}" for x in program.inputs), *(f"result {_declared(x)}" for x in program.results)]
    return "\n".join([*buffers, "", *_lines(program.body), ""])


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
    if isinstance(statement, Store):
        return f"m{statement.memory.id}[{_name(statement.index)}] = {_name(statement.value)}"
    if isinstance(statement, Memory):
        return f"{_declared(statement)} = [{', '.join(map(_name, statement.initial))}]"
    assert isinstance(statement, Value)
    operands = ", ".join(map(_name, statement.operands))
    expression = f"m{statement.memory.id}[{operands}]" if statement.memory else f"{statement.instruction}({operands})"
    return f"v{statement.id}: {statement.dtype} = {expression}"


def _declared(memory: Memory) -> str:
    return f"m{memory.id}: {memory.dtype}[{memory.size}]"


def _name(value: Value) -> str:
    return f"v{value.id}" if value.number is None else str(value.number)
