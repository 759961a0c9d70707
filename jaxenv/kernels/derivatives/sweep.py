"""The way back through a program, which takes each block's statements in reverse.

A value's cotangent is a value there, and a memory has a shadow that holds its entries' cotangents. Each run of a block
reserves its wide record when it begins. It pushes its shared record when it ends, so that is found first, and says
where the wide one is.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxenv.kernels.derivatives import loops
from jaxenv.kernels.derivatives.chain_rule import terms
from jaxenv.kernels.derivatives.tape import Record, Stack, finite
from jaxenv.kernels.derivatives.writer import UNMASKED, Writer
from jaxenv.kernels.passes import find_varying
from jaxenv.kernels.program import INDEX, Block, Loop, Memory, Program, Store, Value, When, walk


class _Frame:
    """The way back through one block. If the block has just run, its values are at hand, and it needs no records."""

    def __init__(self, back: Block, records: tuple[Record, Record] | None) -> None:
        self.back, self.records = back, records
        self.recalled: dict[Value, Value] = {}
        self.cotangents: dict[Value, Value] = {}
        self.kept, self.passing = np.zeros(2, object), np.zeros(2, object)  # An estimate of its words on each stack.


class Sweep:
    """With a cell in which to note that it `is_full`, the tape has a fixed size and holds one evaluation at a time."""

    def __init__(self, w: Writer, program: Program, active: set[Any], word_size: int, is_full: Memory | None) -> None:
        self._w, self._active, self._varying, self._is_full = w, active, find_varying(program), is_full
        self.wide, self.shared = (Stack(w, np.dtype(f"u{word_size}"), is_full) for _ in range(2))
        self.shadows: dict[Memory | Value, Memory] = {}  # A value has one if inner blocks add to its cotangent.
        self._owners: dict[Any, _Frame] = {}
        self._unchanging = {*program.inputs, *(x for x in program.body if isinstance(x, Memory) and not x.is_written)}
        self._evaluations = None if is_full is None else loops.loop_of_evaluations(program.body)

    def run(self, block: Block) -> Sequence[int]:
        """Writes the way back through the program's body. Returns an estimate of the most words on each stack."""
        self._walk_back(block, frame := _Frame(self._w.block, None))
        return list(frame.kept + frame.passing)

    def _walk_back(self, block: Block, frame: _Frame) -> None:
        w, turns = self._w, self._count_turns(block)
        self._owners |= dict.fromkeys(block, frame)
        for statement in reversed(block):
            if isinstance(statement, Store):
                self._store(frame, statement)
            elif isinstance(statement, When) and self._matters(statement):
                condition = self._recall(frame, statement.condition)
                with w.inside([]) as back:
                    self._taped(frame, statement.body, 1)
                w.block.append(When(condition, back))
            elif isinstance(statement, Loop) and statement in turns:
                self._loop(frame, statement, *turns[statement])
            elif isinstance(statement, Memory) and statement in self.shadows:
                for i, x in enumerate(statement.initial):
                    if x in self._active:
                        self._add(frame, x, 1, w.load(self.shadows[statement], i))
            elif isinstance(statement, Value) and statement in self._active:
                self._value(frame, statement)
        for x, total in frame.cotangents.items():  # What is left belongs to outer blocks.
            w.add_to(self._shadow(x), 0, total)

    def _matters(self, statement: When | Loop) -> bool:
        return any(isinstance(x, Store) and x.memory in self._active for x in walk(statement.body))

    def _store(self, frame: _Frame, store: Store) -> None:
        if store.memory in self._active:
            shadow, index = self._shadow(store.memory), self._recall(frame, store.index)
            if store.value in self._active:
                self._add(frame, store.value, 1, self._w.load(shadow, index))
            self._w.store(shadow, index, 0)

    def _value(self, frame: _Frame, value: Value) -> None:
        if value in self.shadows:
            self._add(frame, value, 1, self._w.load(self.shadows[value]))
        if (cotangent := frame.cotangents.pop(value, None)) is None:
            return
        if value.memory:
            return self._w.add_to(self._shadow(value.memory), self._recall(frame, *value.operands), cotangent)
        for x, sign, times_slope in terms(self._w, value, functools.partial(self._recall, frame)):
            if x in self._active:
                self._add(frame, x, sign, times_slope(cotangent))

    def _add(self, frame: _Frame, x: Value, sign: int, term: Value) -> None:
        frame.cotangents[x] = self._w.plus(frame.cotangents.get(x), sign, term)

    def _shadow(self, x: Memory | Value) -> Memory:
        """It is filled as late as can be, so that shadows can take turns in the same memory."""
        if x not in self.shadows:
            form = (x.size, x.is_indexed) if isinstance(x, Memory) else (1, False)
            with self._w.inside(self._owners[x].back):
                self.shadows[x] = self._w.zeros(x.dtype, *form)
        return self.shadows[x]

    def _recall(self, frame: _Frame, x: Value) -> Value:
        if x not in frame.recalled:
            frame.recalled[x] = self._found_again(frame, x)
        return frame.recalled[x]

    def _found_again(self, frame: _Frame, x: Value) -> Value:
        w = self._w
        if x.number is not None or (records := self._owners[x].records) is None:
            return finite(w, x)
        if x.memory and x.memory.is_table and x.memory in self._unchanging:
            return finite(w, w.load(x.memory, self._recall(frame, *x.operands)))
        if x.instruction == "neg" or (x.instruction == "add" and x.dtype == INDEX and x.operands[1].number is not None):
            return w.apply(x.instruction, *(self._recall(frame, each) for each in x.operands))
        return records[x not in self._varying].read(x)

    # Records.

    def _new_records(self) -> tuple[Record, Record]:
        return Record(self._w, self.wide), Record(self._w, self.shared)

    def _taped(self, outer: _Frame, block: Block, turns: int) -> None:
        """Writes the way back through an inner block, and makes that block note what is needed."""
        w, records = self._w, self._new_records()
        with w.inside([]) as back:
            self._walk_back(block, frame := _Frame(back, records))
        self._note(block, *records)
        w.block += back
        outer.kept += turns * (frame.kept + [each.size for each in records])
        outer.passing = np.maximum(outer.passing, frame.passing)

    def _note(self, block: Block, wide: Record, shared: Record) -> None:
        """Adds the stores to the block. The way back gets what finds the records."""
        w, statements, block[:] = self._w, list(block), []
        with w.inside(block):
            start = self.wide.reserve(wide.size) if wide.size else None
            for x in statements:
                block.append(x)
                if start and isinstance(x, Value) and x in wide.offsets:
                    self.wide.write(start, wide.offsets[x], finite(w, x))
            if start:
                shared.place(start)
            if shared.size:
                end = self.shared.reserve(shared.size)
                for x, offset in shared.offsets.items():
                    self.shared.write(end, offset, finite(w, x))
        if shared.size:
            shared.begins_at(self.shared.release(shared.size))
        if start:
            wide.begins_at(shared.read(start))

    # Loops.

    def _count_turns(self, block: Block) -> dict[Loop, tuple[Any, ...]]:
        """Gives each loop that matters a counter, and another if some lanes may leave it early."""
        w, statements, block[:], found = self._w, list(block), [], {}
        with w.inside(block):
            for x in statements:
                if not (isinstance(x, Loop) and self._matters(x)):
                    block.append(x)
                    continue
                parts = x.condition in self._varying
                counters = [w.zeros(INDEX, depth=depth) for depth in (UNMASKED, 0)[: 1 + parts]]
                restarts = [*counters, self.wide.top, self.shared.top] * (loops.is_settling(x) and not parts)
                starts = {each: w.load(each) for each in restarts}
                block.append(x)
                found[x] = counters, [w.load(each) for each in counters], starts
                self._varying.update(found[x][1][1:])
        return found

    def _loop(self, frame: _Frame, loop: Loop, counters: list[Memory], counts: list[Value], starts: Any) -> None:
        """With `starts`, each turn writes over the records of the one before."""
        w, (most, *own) = self._w, (self._recall(frame, x) for x in counts)
        turns = 1 if starts else loops.expected_turns(loop)

        def take_turn(taken: Value) -> None:
            is_idle = w.apply("lt", taken, w.apply("sub", most, *own)) if own else None
            through = self._evaluation if loop is self._evaluations else self._taped
            w.unless(is_idle, lambda: through(frame, loop.body, turns))

        w.repeat(most, take_turn)
        with w.inside([]) as opening:
            for memory, start in starts.items():
                w.store(memory, 0, start)
            for counter in counters:
                w.add_to(counter, 0, 1)
        loop.body[:0] = opening

    def _evaluation(self, outer: _Frame, block: Block, turns: int) -> None:
        """Only what the block starts from is noted. The way back runs it again, and tapes that run alone."""
        assert self._is_full
        w, again, (values, read, filled) = self._w, list(block), loops.read_from_outside(block)
        state: list[Any] = [
            *(x for x in values if self._owners[x].records),
            *(x for x in read if x not in self._unchanging),
        ]
        block[:] = loops.copied(block, w.new_id)
        copies, words = self._checkpoint(block, state)
        copies |= {x: w.zeros(x.dtype, x.size, x.is_indexed) for x in filled}
        end = w.load(self.shared.top)
        with w.inside([]) as back:
            self._walk_back(again, frame := _Frame(back, None))
        loops.substitute(again, copies)
        w.block += again
        w.unless(w.load(self._is_full), lambda: w.block.extend(back))
        w.store(self.shared.top, 0, end)
        outer.kept += turns * words
        outer.passing = np.maximum(outer.passing, frame.kept)

    def _checkpoint(self, block: Block, state: Sequence[Value | Memory]) -> tuple[dict[Any, Any], Any]:
        """Makes the block begin by noting the state. Returns its copies on the way back, and its words by stack."""
        w, (wide, shared) = self._w, self._new_records()
        records = {x: wide if x in self._varying else shared for x in state}
        for x, record in records.items():
            record.place(x)
        with w.inside([]) as opening:
            shared.place(start := self.wide.reserve(wide.size))
            starts = {wide: start, shared: self.shared.reserve(shared.size)}
            for x, record in (records | {start: shared}).items():
                record.write(starts[record], x)
        block[:0] = opening
        shared.begins_at(self.shared.release(shared.size))
        wide.begins_at(shared.read(start))
        w.store(self.wide.top, 0, wide.start)
        return {x: record.restored(x) for x, record in records.items()}, np.array([wide.size, shared.size], object)
