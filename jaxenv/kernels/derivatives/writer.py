"""Adding statements to a program that is already written, at any place in it."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from jaxenv.kernels.derivatives.slopes import EXTREME, MOST_UNROLLED, REFUSED, SETTLING, SLOPED
from jaxenv.kernels.passes import prune
from jaxenv.kernels.program import FLAG, INDEX, Block, DType, Loop, Memory, Program, Store, Value, When, blocks_of

UNMASKED = 1 << 20  # As a memory's depth. Every lane stores to it, so what the lanes share stays shared there.
_COMPARISONS = "lt", "le", "eq", "ne"


class Writer:
    """It appends to `block`. Unlike a `Builder` it neither simplifies nor moves anything."""

    def __init__(self) -> None:
        self.block: Block = []
        self._ids = itertools.count(1 << 24)  # Beyond those of any translation.
        self._constants: dict[Hashable, Value] = {}

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        yield block
        self.block = outer

    def new_id(self) -> int:
        return next(self._ids)

    def constant(self, number: Any, dtype: DType) -> Value:
        if isinstance(number, Value):
            return number
        if (key := (number, dtype)) not in self._constants:
            self._constants[key] = Value(self.new_id(), 0, "constant", dtype, number=dtype.type(number))
        return self._constants[key]

    def apply(self, instruction: str, *operands: Any) -> Value:
        """For operands of one type, which Python numbers take on."""
        dtype = next(x.dtype for x in operands if isinstance(x, Value))
        values = tuple(self.constant(x, dtype) for x in operands)
        return self._new(instruction, FLAG if instruction in _COMPARISONS else dtype, values)

    def select(self, flag: Value, if_true: Any, if_false: Any) -> Value:
        dtype = (if_true if isinstance(if_true, Value) else if_false).dtype
        return self._new("select", dtype, (flag, self.constant(if_true, dtype), self.constant(if_false, dtype)))

    def cast(self, instruction: str, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self._new(instruction, dtype, (x,))

    def plus(self, total: Value | None, sign: int, term: Value) -> Value:
        if total is None:
            return term if sign > 0 else self.apply("neg", term)
        return self.apply("add" if sign > 0 else "sub", total, term)

    def buffer(self, dtype: DType, size: int, is_indexed: bool = False) -> Memory:
        """One of the program's inputs or results."""
        return Memory(self.new_id(), 0, dtype, size, is_indexed=is_indexed)

    def scratch(self, initial: Sequence[Value], dtype: DType, is_indexed: bool = False, depth: int = 0) -> Memory:
        memory = Memory(self.new_id(), depth, dtype, len(initial), tuple(initial), True, is_indexed=is_indexed)
        self.block.append(memory)
        return memory

    def zeros(self, dtype: DType, size: int = 1, is_indexed: bool = False, depth: int = 0) -> Memory:
        return self.scratch([self.constant(0, dtype)] * size, dtype, is_indexed, depth)

    def load(self, memory: Memory, index: Value | int = 0) -> Value:
        value = self._new("load", memory.dtype, (self.constant(index, INDEX),))
        value.memory = memory
        return value

    def store(self, memory: Memory, index: Value | int, value: Any) -> None:
        self.block.append(Store(memory, self.constant(index, INDEX), self.constant(value, memory.dtype)))

    def add_to(self, memory: Memory, index: Value | int, term: Any) -> None:
        self.store(memory, index, self.apply("add", self.load(memory, index), term))

    def repeat(self, count: Value | int, take_turn: Callable[[Value], None]) -> None:
        turns = self.zeros(INDEX)
        with self.inside([]) as test:
            goes_on = self.apply("lt", self.load(turns), count)
        with self.inside([]) as body:
            self.store(turns, 0, self.apply("add", turn := self.load(turns), 1))
            take_turn(turn)
        self.block.append(Loop(test, goes_on, body))

    def unless(self, flag: Value | None, write: Callable[[], None]) -> None:
        if flag is None:
            return write()
        condition = self.apply("xor", flag, True)
        with self.inside([]) as body:
            write()
        return self.block.append(When(condition, body))

    def for_each_entry(self, memory: Memory, visit: Callable[[Value], None]) -> None:
        """By a loop if it is long and in real memory, which keeps the code short."""
        if is_rolled(memory):
            return self.repeat(memory.size, visit)
        for i in range(memory.size):
            visit(self.constant(i, INDEX))

    def _new(self, instruction: str, dtype: DType, operands: tuple[Value, ...]) -> Value:
        self.block.append(value := Value(self.new_id(), 0, instruction, dtype, operands))
        return value


def is_rolled(memory: Memory) -> bool:
    return memory.is_indexed and memory.size > MOST_UNROLLED


def finished(inputs: list[Memory], results: list[Memory], body: Block) -> Program:
    """Without its marks and its dead code, and with the depth of each memory."""

    def visit(block: Block, depth: int) -> None:
        for statement in block:
            if isinstance(statement, Value):
                if statement.instruction == SETTLING:
                    statement.instruction, statement.operands = "or", statement.operands * 2
                elif statement.instruction.startswith((SLOPED, EXTREME, REFUSED)):  # A copy, which costs nothing.
                    statement.instruction, statement.operands = "bitcast", statement.operands[:1]
            elif isinstance(statement, Memory) and statement.depth != UNMASKED:
                statement.depth = depth
            for inner in blocks_of(statement):
                visit(inner, depth + 1)

    visit(body, 0)
    prune(program := Program(inputs, results, body, may_use_heap=True))
    return program


def as_scratch(w: Writer, results: Sequence[Memory]) -> Block:
    """A derivative does not give the program's results, which become scratch."""
    for memory in results:
        memory.initial, memory.is_written = (w.constant(0, memory.dtype),) * memory.size, True
    return list(results)
