"""A program in LLVM's language. What differs between lanes is a vector, and what they share is a scalar."""

import collections
import itertools
from typing import Any, NamedTuple

import numpy as np

from jaxenv.kernels.arrays import MOST_UNROLLED_ON_ENTRY
from jaxenv.kernels.lifetimes import arena_of, padded
from jaxenv.kernels.passes import find_varying
from jaxenv.kernels.program import (
    FLAG,
    Block,
    Call,
    DType,
    Grow,
    Loop,
    Memory,
    Program,
    Statement,
    Store,
    UnsupportedError,
    Value,
    When,
    walk,
)
from jaxenv.kernels.targets.cpu import gathers, heap
from jaxenv.kernels.targets.cpu.instructions import computed, literal, scalar_type

ENTRY = "lanes"
ALIGNMENT = 64
MOST_STACK_BYTES = 1 << 20
_LARGEST_ARENA_OF_A_DERIVATIVE = 1 << 14  # On the stack, in bytes for each lane.
_LONGEST_RESULT_OF_A_DERIVATIVE = 2048  # In the lanes.
_LONGEST_STRETCH, _COST_OF_AN_ACCESS = 1000, 12  # As statements.


class _Lanes(NamedTuple):
    """Those that run a block."""

    mask: str
    parted_at: int  # The depth of the innermost block that others may have skipped.


def render(program: Program, lanes: int, exact: bool, in_stretches: bool) -> str:
    """A function of vectors of inputs, room for vectors of results, and the number of lanes in use.

    Unless it is `exact`, LLVM may add a product without rounding it, as XLA may. LLVM's time grows with the square
    of the length of code that has no branch, so `in_stretches` breaks that up.
    """
    return _Renderer(program, lanes, exact, in_stretches, find_varying(program), left_in_rows(program)).text()


def render_scalar(program: Program) -> str:
    """The same for one instance, in which nothing is a vector. Its calls are to the names that `symbol` gives."""
    callees = {symbol(x.kernel) for x in walk(program.body) if isinstance(x, Call)}
    declared = "".join(f"declare void @{name}(ptr)\n" for name in sorted(callees))
    return declared + _Renderer(program, 1, False, True, set(), set()).text()


def symbol(kernel: Any) -> str:
    return f"jaxenv_kernel_{kernel.identity}"


def left_in_rows(program: Program) -> set[Memory]:
    """The inputs of which nothing is read, or little of a large one, and those that the lanes have in common.

    Each comes as the addresses of its rows. So does a large result of a derivative, which the stack might not hold.
    """
    loads = collections.Counter(each.memory for each in walk(program.body) if isinstance(each, Value))
    large = {x for x in program.inputs if x.size > max(MOST_UNROLLED_ON_ENTRY, 4 * loads[x])}
    large |= {x for x in program.results if program.may_use_heap and x.size > _LONGEST_RESULT_OF_A_DERIVATIVE}
    return large | {x for x in program.inputs if x.is_common or not loads[x]}


def stack_bytes(program: Program) -> int:
    """For each lane."""
    operands, (offsets, size) = {*program.inputs, *program.results} - left_in_rows(program), arena_of(program)
    scratch = (x for x in walk(program.body) if isinstance(x, Memory) and not (x.is_table or x.is_tape or x in offsets))
    # A scalar is no more than any other value.
    return size * (not _has_arena_on_heap(program, size)) + sum(
        x.size * x.dtype.itemsize for x in [*operands, *scratch] if x.size > 1
    )


def _has_arena_on_heap(program: Program, size: int) -> bool:
    return program.may_use_heap and size > _LARGEST_ARENA_OF_A_DERIVATIVE


def spread(name: str, typed_scalar: str, lanes: int) -> str:
    """Defines a vector that has the scalar in every lane."""
    vector = f"<{lanes} x {typed_scalar.split()[0]}>"
    return f"""{name}.first = insertelement {vector} poison, {typed_scalar}, i64 0
        {name} = shufflevector {vector} {name}.first, {vector} poison, <{lanes} x i32> zeroinitializer"""


class _Renderer:
    def __init__(
        self,
        program: Program,
        lanes: int,
        exact: bool,
        in_stretches: bool,
        varying: set[Statement],
        in_rows: set[Memory],
    ) -> None:
        self._program, self._lanes, self._fusable = program, lanes, "" if exact else "contract"
        self._exact = exact
        self._varying, self._flags = varying, f"<{lanes} x i1>"
        self._in_rows, self._in_lanes = in_rows, set(program.inputs) - in_rows
        self._lines: list[str] = []
        self._names = itertools.count()
        self._in_stretches, self._stretch = in_stretches, 0

    def text(self) -> str:
        buffers = [*self._program.inputs, *self._program.results]
        scratch = [each for each in walk(self._program.body) if isinstance(each, Memory)]
        if stack_bytes(self._program) * self._lanes > MOST_STACK_BYTES:
            raise UnsupportedError(f"a kernel may use {MOST_STACK_BYTES // self._lanes:,} bytes for each instance")
        self._lines += [self._table(each) for each in scratch if each.is_table]
        self._lines += [heap.DECLARATIONS] * self._program.may_use_heap
        pointers = "".join(f"ptr noalias %m{each.id}, " for each in buffers)
        self._lines.append(f"define internal void @{ENTRY}({pointers}i64 %count) noinline alignstack({ALIGNMENT}) {{")
        offsets, size = arena_of(self._program)
        own = [x for x in scratch if not (x.is_table or x.is_tape or x in offsets)]
        self._lines += [f"%m{x.id} = alloca [{padded(x)} x {self._cell_type(x)}]" for x in own]
        on_heap = [f"%m{x.id}" for x in scratch if x.is_tape]
        self._lines += [heap.open_tape(f"%m{x.id}", x.size, self._cell_bytes(x)) for x in scratch if x.is_tape]
        if _has_arena_on_heap(self._program, size):
            self._lines.append(heap.allocate("%arena", size * self._lanes))
            on_heap.append("%arena")
        elif size:
            self._lines.append(f"%arena = alloca i8, i32 {size * self._lanes}, align {ALIGNMENT}")
        self._lines += [f"%m{x.id} = getelementptr i8, ptr %arena, i64 {at * self._lanes}" for x, at in offsets.items()]
        if sizes := [len(x.operands + x.results) for x in walk(self._program.body) if isinstance(x, Call)]:
            self._lines.append(f"%buffers = alloca ptr, i32 {max(sizes)}")
        count = self._spread(self._new("trunc i64 %count to i32"), "i32")
        in_use = self._new(f"icmp ult <{self._lanes} x i32> {self._lane_numbers()}, {count}")
        self._block(self._program.body, 0, _Lanes(in_use, 0))
        return "\n".join([*self._lines, "br label %leave\nleave:", *map(heap.free, on_heap), "ret void\n}\n"])

    def _block(self, block: Block, depth: int, lanes: _Lanes) -> None:
        runs = gathers.runs_in(block, self._varying)
        in_runs = {load for run in runs.values() for load in run}
        for statement in block:
            self._lengthen_stretch(1)
            if isinstance(statement, Value):
                if statement in runs:
                    self._lines += gathers.render(runs[statement], self._lanes, self._name(statement.operands[0]))
                elif statement not in in_runs and not self._is_entry_of_an_input(statement):
                    self._value(statement, lanes)
            elif isinstance(statement, Store):
                masked = statement.memory.depth < lanes.parted_at  # The other lanes will read it again.
                masked |= statement.memory in self._in_rows  # The idle lanes have no row of their own.
                self._store(statement.memory, statement.index, statement.value, lanes.mask if masked else None)
            elif isinstance(statement, Memory):
                self._fill(statement)
            elif isinstance(statement, When):
                self._when(statement, depth + 1, lanes)
            elif isinstance(statement, Grow):
                tape, size = statement.memory, self._name(statement.size)
                self._lines.append(heap.grow(f"%m{tape.id}", size, self._cell_bytes(tape), next(self._names)))
            elif isinstance(statement, Call):
                self._call(statement)
            else:
                assert isinstance(statement, Loop)
                self._loop(statement, depth + 1, lanes)

    def _lengthen_stretch(self, cost: int) -> None:
        """A long one ends in a branch that is never taken. LLVM would remove one that it could predict."""
        self._stretch += cost
        if self._in_stretches and self._stretch > _LONGEST_STRETCH:
            label, self._stretch = next(self._names), 0
            never = self._new(f"icmp eq i64 %count, -{label}")
            self._lines.append(f"br i1 {never}, label %leave, label %stretch{label}\nstretch{label}:")

    # Values.

    def _value(self, value: Value, lanes: _Lanes) -> None:
        if value.memory:
            code = self._load(value.memory, *value.operands)
        elif value.instruction == "any":
            code = f"and i1 true, {self._narrowed(lanes, value.operands[0], lanes.parted_at)[1]}"
        else:
            code = self._computed(value)
        *before, last = code.split("\n")
        self._lines += [*before, f"%v{value.id} = {last}"]

    def _computed(self, value: Value) -> str:
        wide = value in self._varying
        operands = [self._operand(x, wide) for x in value.operands]
        return computed(value, operands, lambda dtype: self._type(dtype, wide), self._fusable)

    def _operand(self, value: Value, wide: bool) -> str:
        if value.number is not None:
            return f"splat ({scalar_type(value.dtype)} {literal(value)})" if wide else literal(value)
        name = self._name(value)
        return self._spread(name, scalar_type(value.dtype)) if wide and value not in self._varying else name

    def _name(self, value: Value) -> str:
        """An input is loaded where it is used. LLVM would take long to find that it has no registers to keep it in."""
        if value.memory and self._is_entry_of_an_input(value):
            return self._new(self._load(value.memory, *value.operands))
        return f"%v{value.id}"

    def _is_entry_of_an_input(self, value: Value) -> bool:
        return value.memory in self._in_lanes and value.operands[0].number is not None

    def _spread(self, scalar: str, kind: str) -> str:
        self._lines.append(spread(name := f"%t{next(self._names)}", f"{kind} {scalar}", self._lanes))
        return name

    def _type(self, dtype: DType, wide: bool) -> str:
        return f"<{self._lanes} x {scalar_type(dtype)}>" if wide else scalar_type(dtype)

    def _lane_numbers(self) -> str:
        return f"<{', '.join(f'i32 {i}' for i in range(self._lanes))}>"

    def _new(self, code: str) -> str:
        name = f"%t{next(self._names)}"
        self._lines.append(f"{name} = {code}")
        return name

    # Memory.

    def _fill(self, memory: Memory) -> None:
        if (memory.is_unfilled and memory.is_indexed and not self._exact) or memory.is_table or memory.is_tape:
            return
        if memory.is_indexed and all(x.number is not None and not any(x.number.tobytes()) for x in memory.initial):
            size = memory.size * self._cell_bytes(memory)
            self._lines.append(f"call void @llvm.memset(ptr %m{memory.id}, i8 0, i64 {size}, i1 false)")
            return
        for i, value in enumerate(memory.initial):
            self._store(memory, i, value, None)

    def _load(self, memory: Memory, index: Value) -> str:
        wide = memory in self._varying or index in self._varying
        kind, address = self._type(_cell(memory), wide), self._address(memory, index)
        if index in self._varying or (memory in self._in_rows and not memory.is_common):
            every_lane = f"{self._flags} splat (i1 true)"
            code = f"call {kind} @llvm.masked.gather({address}, i32 1, {every_lane}, {kind} poison)"
        else:
            code = f"load {kind}, {address}, align {memory.dtype.itemsize}"
        return code if _cell(memory) == memory.dtype else f"trunc {kind} {self._new(code)} to {self._type(FLAG, wide)}"

    def _store(self, memory: Memory, index: Value | int, value: Value, mask: str | None) -> None:
        wide, kind, address = memory in self._varying, self._cell_type(memory), self._address(memory, index)
        stored, aligned = self._operand(value, wide), f"align {memory.dtype.itemsize}"
        if _cell(memory) != memory.dtype:
            stored = self._new(f"zext {self._type(FLAG, wide)} {stored} to {kind}")
        if index in self._varying or memory in self._in_rows:
            chosen = f"{self._flags} {mask or 'splat (i1 true)'}"
            self._lines.append(f"call void @llvm.masked.scatter({kind} {stored}, {address}, i32 1, {chosen})")
            return
        if mask:
            old = self._new(f"load {kind}, {address}, {aligned}")
            stored = self._new(f"select {self._flags} {mask}, {kind} {stored}, {kind} {old}")
        # LLVM would make a masked store of a choice between the old entry and a new one. With AVX2, AMD's is very slow.
        is_choice = wide and (mask or value.instruction == "select") and not _is_in_registers(memory)
        self._lines.append(f"store {'volatile' if is_choice else ''} {kind} {stored}, {address}, {aligned}")

    def _address(self, memory: Memory, index: Value | int) -> str:
        """With its type: a pointer, or one for each lane."""
        self._lengthen_stretch(0 if _is_in_registers(memory) else _COST_OF_AN_ACCESS)
        base, cell = f"ptr {'@' if memory.is_table else '%'}m{memory.id}", self._cell_type(memory)
        if memory.is_tape:  # In two steps, so that the constant is part of the instruction.
            assert isinstance(index, Value)
            (start, offset), tape = index.operands, self._new(f"load ptr, {base}.at")
            record = self._new(f"getelementptr inbounds {cell}, ptr {tape}, i32 {self._name(start)}")
            return f"ptr {self._new(f'getelementptr inbounds {cell}, ptr {record}, i32 {offset.number}')}"
        if memory.is_common:
            base = f"ptr {self._new(f'load ptr, {base}')}"
            if isinstance(index, Value) and index.instruction == "add" and index not in self._varying:
                start, index = index.operands  # The same two steps, for a field of a record.
                base = f"ptr {self._new(f'getelementptr {cell}, {base}, i32 {self._operand(start, wide=False)}')}"
        elif memory in self._in_rows and isinstance(index, Value):
            rows = f"<{self._lanes} x ptr> {self._new(f'load <{self._lanes} x ptr>, {base}, align 8')}"
            offsets = f"<{self._lanes} x i32> {self._operand(index, wide=True)}"
            return (
                f"<{self._lanes} x ptr> {self._new(f'getelementptr {scalar_type(_cell(memory))}, {rows}, {offsets}')}"
            )
        if isinstance(index, int) or index not in self._varying:
            position = index if isinstance(index, int) else self._operand(index, wide=False)
            return f"ptr {self._new(f'getelementptr inbounds {cell}, {base}, i32 {position}')}"
        indices = f"<{self._lanes} x i32>"
        lane = f", {indices} {self._lane_numbers()}" if memory in self._varying else ""
        return (
            f"<{self._lanes} x ptr> {self._new(f'getelementptr {cell}, {base}, {indices} {self._name(index)}{lane}')}"
        )

    def _cell_type(self, memory: Memory) -> str:
        return self._type(_cell(memory), memory in self._varying)

    def _cell_bytes(self, memory: Memory) -> int:
        return memory.dtype.itemsize * (self._lanes if memory in self._varying else 1)

    def _table(self, memory: Memory) -> str:
        kind = self._cell_type(memory)
        entries = ", ".join(f"{kind} {literal(each)}" for each in memory.initial)
        return f"@m{memory.id} = private constant [{memory.size} x {kind}] [{entries}]"

    # Control flow.

    def _call(self, call: Call) -> None:
        for i, memory in enumerate([*call.operands, *call.results]):
            place = self._new(f"getelementptr ptr, ptr %buffers, i64 {i}")
            self._lines.append(f"store ptr {'@' if memory.is_table else '%'}m{memory.id}, ptr {place}")
        self._lines.append(f"call void @{symbol(call.kernel)}(ptr %buffers)")

    def _when(self, when: When, depth: int, lanes: _Lanes) -> None:
        label, (inner, any_asks) = next(self._names), self._narrowed(lanes, when.condition, depth)
        self._lines.append(f"br i1 {any_asks}, label %then{label}, label %end{label}\nthen{label}:")
        self._block(when.body, depth, inner)
        self._lines.append(f"br label %end{label}\nend{label}:")

    def _loop(self, loop: Loop, depth: int, lanes: _Lanes) -> None:
        """It goes on while any lane needs it. A lane that has left does not come back."""
        label = next(self._names)
        self._lines.append(f"br label %enter{label}\nenter{label}:\nbr label %test{label}\ntest{label}:")
        testing = _Lanes(f"%testing{label}", depth) if loop.condition in self._varying else lanes
        self._lines.append(
            f"%testing{label} = phi {self._flags} [{lanes.mask}, %enter{label}], [%staying{label}, %again{label}]"
        )
        self._block(loop.test, depth, testing)
        staying, any_stays = self._narrowed(testing, loop.condition, depth)
        self._lines.append(f"%staying{label} = and {self._flags} {staying.mask}, splat (i1 true)")
        self._lines.append(f"br i1 {any_stays}, label %body{label}, label %end{label}\nbody{label}:")
        self._block(loop.body, depth, staying)
        self._lines.append(f"br label %again{label}\nagain{label}:\nbr label %test{label}\nend{label}:")

    def _narrowed(self, lanes: _Lanes, flag: Value, depth: int) -> tuple[_Lanes, str]:
        """Those of the lanes that have the flag, and whether there are any."""
        if flag not in self._varying:
            return lanes, self._operand(flag, wide=False)
        mask = self._new(f"and {self._flags} {lanes.mask}, {self._name(flag)}")
        bits = self._new(f"bitcast {self._flags} {mask} to i{self._lanes}")
        return _Lanes(mask, depth), self._new(f"icmp ne i{self._lanes} {bits}, 0")


def _cell(memory: Memory) -> DType:
    """A flag is a byte, unless it will be in a register."""
    return np.dtype(np.uint8) if memory.dtype == FLAG and not _is_in_registers(memory) else memory.dtype


def _is_in_registers(memory: Memory) -> bool:
    return bool(memory.initial) and not memory.is_indexed
