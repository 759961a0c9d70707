"""Forward mode. Each active float gets a tangent, and each active memory a shadow that holds its entries' tangents."""

from collections.abc import Sequence
from typing import Any

from jaxenv.kernels.derivatives.activity import find_active
from jaxenv.kernels.derivatives.chain_rule import terms
from jaxenv.kernels.derivatives.writer import Writer, as_scratch, finished
from jaxenv.kernels.program import Block, Memory, Program, Store, Value, blocks_of


def forward(program: Program, moving: Sequence[int], wanted: Sequence[int]) -> Program:
    """It takes the inputs and then the moving ones' tangents, and gives the wanted results'. It uses up `program`."""
    given, taken = [program.inputs[i] for i in moving], [program.results[i] for i in wanted]
    w, active = Writer(), find_active(program, given, taken)
    tangents: dict[Any, Any] = {x: w.buffer(x.dtype, x.size, x.is_indexed) for x in given + taken}

    def tangent(x: Value) -> Value:
        found: Value = tangents[x] if x in active else w.constant(0, x.dtype)
        return found

    def of_value(value: Value) -> Value | None:
        if value.memory:
            return w.load(tangents[value.memory], *value.operands)
        if value.instruction == "select":
            return w.select(value.operands[0], *map(tangent, value.operands[1:]))
        total = None
        for x, sign, times_slope in terms(w, value, lambda x: x):
            total = w.plus(total, sign, times_slope(tangents[x])) if x in active else total
        return total

    def extend(block: Block) -> None:
        statements, block[:] = list(block), []
        for statement in statements:
            for inner in blocks_of(statement):
                extend(inner)
            w.block = block
            block.append(statement)
            if isinstance(statement, Store) and statement.memory in tangents:
                w.store(tangents[statement.memory], statement.index, tangent(statement.value))
            elif isinstance(statement, Memory) and statement in active:
                initial = list(map(tangent, statement.initial))
                tangents[statement] = w.scratch(initial, statement.dtype, statement.is_indexed)
            elif isinstance(statement, Value) and statement in active:
                tangents[statement] = of_value(statement)

    extend(program.body)
    inputs, results = program.inputs + [tangents[x] for x in given], [tangents[x] for x in taken]
    return finished(inputs, results, as_scratch(w, program.results) + program.body)
