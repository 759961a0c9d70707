"""The program that the targets compile: typed instructions on one instance's scalars, memory, branches and loops.

A target may run several instances side by side, one in each *lane*. Every instruction is harmless on any operands, so
it may compute in all lanes. Only a store is confined to the lanes that reached it.

| Instruction | On | Notes |
|---|---|---|
| constant, load | Any type | A load's operand is an int32 index, which is within the memory |
| add, sub, mul, div | Numbers | Integers wrap. What an undefined quotient would give is never asked |
| neg, abs, sqrt, floor, rint | Floats | `rint` takes ties to the even number |
| fma, fms, fnma | Floats | `x * y + z`, `x * y - z` and `z - x * y`, rounded once |
| sin, cos, atan2, exp, log, pow, rem | float64 | These need the host's maths library |
| and, or, xor | Integers, flags | |
| shl, shr | Integers | `shr` keeps the sign of a signed type. Shifting by the width or more gives any number |
| lt, le, eq, ne | Numbers | Only `ne` holds for a NaN |
| select | A flag, two numbers | |
| convert, bitcast | Numbers | A float that is outside an integer type's range gives any number |
| rem, ctz | Unsigned integers | `ctz` counts the trailing zeros of a uint64 that is not zero |
| any | Flags | Whether the flag is set in this lane, or in another that runs beside it |

A *scalar program* has no lanes. What the scalar front end writes has labels, jumps and subroutines in place of `When`
and `Loop`, and may read its results.
"""

import dataclasses
import hashlib
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
FLAG, INDEX = np.dtype(bool), np.dtype(np.int32)


class UnsupportedError(Exception):
    """Why a function cannot become a kernel here. It then runs as plain JAX."""

    place: str | None = None  # The line of the function that asked for it.

    def __str__(self) -> str:
        return super().__str__() + (f", at {self.place}" if self.place else "")


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    """A scalar, and the statement that computes it. A constant belongs to no block."""

    id: int
    depth: int  # How many blocks enclose its own.
    instruction: str
    dtype: DType
    operands: tuple["Value", ...] = ()
    number: Any = None  # Of a constant.
    memory: "Memory | None" = None  # Of a load.


@dataclasses.dataclass(eq=False, slots=True)
class Memory:
    """An instance's own array: an operand, a result, or scratch. Scratch is a statement, which fills it."""

    id: int
    depth: int
    dtype: DType
    size: int
    initial: tuple[Value, ...] = ()
    is_written: bool = False  # After it was filled.
    is_read_only: bool = False
    is_indexed: bool = False  # By a computed index. Scratch that is not can live in registers.
    is_unfilled: bool = False  # Whether a target may leave out the filling.
    is_common: bool = False  # Whether it is an input that is the same in all lanes.
    is_tape: bool = False  # Of a derivative. It is not filled, and an index is a start plus a constant.
    content: bytes | None = None  # Of a scalar program's table, which is no statement.
    base: "Memory | None" = None  # It is a view of that memory's bytes, and no statement.

    @property
    def is_table(self) -> bool:
        """Whether it holds the same constants for every instance, all the time."""
        constant = bool(self.initial) and all(each.number is not None for each in self.initial)
        return constant and self.is_indexed and not self.is_written


@dataclasses.dataclass(eq=False, slots=True)
class Store:
    memory: Memory
    index: Value
    value: Value


@dataclasses.dataclass(eq=False, slots=True)
class When:
    """The body is skipped if no lane asks for it."""

    condition: Value
    body: "Block"


@dataclasses.dataclass(eq=False, slots=True)
class Loop:
    """`test` computes the condition, before each turn of the body."""

    test: "Block"
    condition: Value
    body: "Block"
    may_not_end: bool = False  # On some inputs.


@dataclasses.dataclass(eq=False, slots=True)
class Grow:
    """Makes a tape at least this long. Only a CPU's program has it."""

    memory: Memory
    size: Value


@dataclasses.dataclass(eq=False, slots=True)
class Call:
    """Runs another kernel's machine code on these buffers. Only a scalar program, which has no lanes, can."""

    kernel: Any
    operands: tuple[Memory, ...]
    results: tuple[Memory, ...]


@dataclasses.dataclass(eq=False, slots=True)
class Fill:
    """Stores a byte in those of 64 entries, from the index on, whose bits the mask has. Only a CPU's program has it."""

    memory: Memory
    index: Value
    value: Value
    mask: Value


@dataclasses.dataclass(eq=False, slots=True)
class Label:
    id: int


@dataclasses.dataclass(eq=False, slots=True)
class Jump:
    target: Label
    condition: Value | None = None
    is_rare: bool = False


@dataclasses.dataclass(eq=False, slots=True)
class Switch:
    index: Value
    cases: dict[int, Label]
    otherwise: Label


@dataclasses.dataclass(eq=False, slots=True)
class Subroutine:
    """It takes int32s and memories, and gives an int32. One without a body is compiled apart."""

    name: str
    parameters: tuple[Value, ...]
    memories: tuple[Memory, ...]
    body: "Block | None"


@dataclasses.dataclass(eq=False, slots=True)
class Invoke:
    callee: Subroutine
    arguments: tuple[Value, ...]
    memories: tuple[Memory, ...]
    result: Value


@dataclasses.dataclass(eq=False, slots=True)
class Return:
    value: Value


class Meet:
    """The threads of a warp wait here for each other."""


_OfTheScalarFrontEnd: TypeAlias = Fill | Label | Jump | Switch | Invoke | Return | Meet
Statement: TypeAlias = Value | Memory | Store | When | Loop | Grow | Call | _OfTheScalarFrontEnd
Block: TypeAlias = list[Statement]


@dataclasses.dataclass(eq=False)
class Program:
    inputs: list[Memory]
    results: list[Memory]
    body: Block
    may_use_heap: bool = False  # For what the stack, or a GPU thread's own memory, cannot hold.

    def digest(self) -> str:
        """Programs with one digest compute the same."""
        lines = [*map(_line, self.inputs), "gives", *map(_line, self.results), "by", *map(_line, walk(self.body))]
        return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, When):
        return (statement.body,)
    return (statement.test, statement.body) if isinstance(statement, Loop) else ()


def values_read(statement: Statement) -> tuple[Value, ...]:
    if isinstance(statement, Value):
        return statement.operands
    if isinstance(statement, Store):
        return statement.index, statement.value
    if isinstance(statement, When | Loop):
        return (statement.condition,)
    if isinstance(statement, Grow):
        return (statement.size,)
    return statement.initial if isinstance(statement, Memory) else ()  # No pass reads the scalar front end's programs.


def walk(block: Block) -> list[Statement]:
    statements = []
    for statement in block:
        statements.append(statement)
        if not isinstance(statement, Value):
            for inner in blocks_of(statement):
                statements += walk(inner)
    return statements


def subroutines_of(block: Block) -> list[Subroutine]:
    """Each comes after those that it calls."""
    found: dict[Subroutine, None] = {}
    for callee in dict.fromkeys(x.callee for x in block if isinstance(x, Invoke)):
        found |= dict.fromkeys([*subroutines_of(callee.body or []), callee])
    return list(found)


def tables_of(block: Block) -> list[Memory]:
    """Those of a scalar program, with its subroutines."""
    blocks = [block, *(each.body or [] for each in subroutines_of(block))]
    read = (x.memory.base or x.memory for each in blocks for x in each if isinstance(x, Value) and x.memory)
    return [x for x in dict.fromkeys(read) if x.content is not None]


def _line(statement: Statement) -> str:
    operands = [x.id if x.number is None else (x.dtype.str, x.number.tobytes()) for x in values_read(statement)]
    if isinstance(statement, Value):
        memory = statement.memory and statement.memory.id
        return f"{statement.id} {statement.instruction} {statement.dtype.str} {memory} {operands}"
    if isinstance(statement, Memory):
        promises = " common" * statement.is_common + " unfilled" * statement.is_unfilled
        return f"{statement.id} memory {statement.dtype.str} {statement.size} {operands}" + promises
    if isinstance(statement, Store | Grow):
        return f"store {statement.memory.id} {operands}"
    if isinstance(statement, Call):
        return f"call {statement.kernel.identity} {[x.id for x in statement.operands + statement.results]}"
    return f"blocks {[len(each) for each in blocks_of(statement)]} {operands}"
