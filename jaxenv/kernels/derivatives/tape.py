"""The tape, on which the way there notes the values that the way back needs.

It is two stacks of words: a *wide* one for what differs between lanes, and one for what they share, which stays shared.
"""

from typing import Any

import numpy as np

from jaxenv.kernels.derivatives.writer import UNMASKED, Writer
from jaxenv.kernels.program import FLAG, INDEX, DType, Grow, Memory, Value

_FIRST_WORDS = 1 << 17  # Of a stack that grows. Only what is used is touched.


class Stack:
    """If it is given a cell in which to note that it is full, it has a fixed size. Otherwise it grows."""

    def __init__(self, w: Writer, word: DType, is_full: Memory | None) -> None:
        self._w, self._word, self._is_full = w, word, is_full
        self.memory = Memory(w.new_id(), UNMASKED, word, _FIRST_WORDS, (), True, is_indexed=True, is_tape=True)
        w.block.append(self.memory)
        self.top = w.zeros(INDEX, depth=UNMASKED)
        self._room = Value(w.new_id(), 0, "constant", INDEX, number=INDEX.type(0))
        self._longest = 1

    def fix_size(self, num_words: int) -> None:
        """What does not fit is written behind that room, where it harms nothing."""
        self._room.number, self.memory.size = INDEX.type(num_words), num_words + self._longest

    def reserve(self, num_words: int) -> Value:
        """Returns where they begin."""
        w, self._longest = self._w, max(self._longest, num_words)
        start = w.load(self.top)
        end = w.apply("add", start, num_words)
        if self._is_full is None:
            w.block.append(Grow(self.memory, end))
            w.store(self.top, 0, end)
            return start
        overflows = w.apply("lt", self._room, end)
        w.store(self._is_full, 0, w.apply("or", w.load(self._is_full), overflows))
        w.store(self.top, 0, w.select(overflows, self._room, end))
        return w.select(overflows, self._room, start)

    def release(self, num_words: int) -> Value:
        """Returns where they begin."""
        self._w.store(self.top, 0, start := self._w.apply("sub", self._w.load(self.top), num_words))
        return start

    def words_in(self, dtype: DType) -> int:
        return -(-dtype.itemsize // self._word.itemsize)

    def write(self, start: Value, offset: int, value: Value) -> None:
        w = self._w
        if value.dtype == FLAG:
            bits = w.select(value, w.constant(1, self._word), 0)
        else:
            bits = w.cast("bitcast", value, _unsigned(value.dtype))
        for i in range(self.words_in(value.dtype)):
            part = w.apply("shr", bits, 32) if i else bits
            w.store(self.memory, w.apply("add", start, offset + i), w.cast("convert", part, self._word))

    def read(self, start: Value, offset: int, dtype: DType) -> Value:
        w = self._w
        words = [w.load(self.memory, w.apply("add", start, offset + i)) for i in range(self.words_in(dtype))]
        if dtype == FLAG:
            return w.apply("ne", words[0], 0)
        bits, *high = (w.cast("convert", word, _unsigned(dtype)) for word in words)
        return w.cast("bitcast", w.apply("or", bits, w.apply("shl", *high, 32)) if high else bits, dtype)


class Record:
    """The places of some values in one stretch of a stack."""

    def __init__(self, w: Writer, stack: Stack) -> None:
        self._w, self.stack, self.size = w, stack, 0
        self.offsets: dict[Any, int] = {}
        self.start = Value(w.new_id(), 0, "or", INDEX)  # On the way back, where it is read before its size is known.

    def begins_at(self, start: Value) -> None:
        self.start.operands = start, start
        self._w.block.append(self.start)

    def place(self, x: Value | Memory) -> int:
        if x not in self.offsets:
            self.offsets[x] = self.size
            self.size += self.stack.words_in(x.dtype) * (x.size if isinstance(x, Memory) else 1)
        return self.offsets[x]

    def write(self, start: Value, x: Value | Memory) -> None:
        if isinstance(x, Value):
            return self.stack.write(start, self.offsets[x], x)
        return self._w.for_each_entry(x, lambda i: self.stack.write(*self._entry(start, x, i), self._w.load(x, i)))

    def restored(self, x: Value | Memory) -> Value | Memory:
        if isinstance(x, Value):
            return self.read(x)
        w, copy = self._w, self._w.zeros(x.dtype, x.size, x.is_indexed)
        w.for_each_entry(x, lambda i: w.store(copy, i, self.stack.read(*self._entry(self.start, x, i), x.dtype)))
        return copy

    def _entry(self, start: Value, memory: Memory, i: Value) -> tuple[Value, int]:
        words = self.stack.words_in(memory.dtype)
        if i.number is not None:
            return start, self.offsets[memory] + words * int(i.number)
        return self._w.apply("add", start, self._w.apply("mul", i, words)), self.offsets[memory]

    def read(self, value: Value) -> Value:
        return self.stack.read(self.start, self.place(value), value.dtype)


def finite(w: Writer, x: Value) -> Value:
    """The largest float in place of an infinity or a NaN, so that a cotangent of zero stays zero in a product."""
    if x.dtype.kind != "f":
        return x
    largest, signed = np.finfo(x.dtype).max, np.dtype(f"i{x.dtype.itemsize}")
    if x.number is not None:
        return x if np.isfinite(x.number) else w.constant(np.copysign(largest, x.number), x.dtype)
    for kind, bound in ((signed, largest), (_unsigned(x.dtype), -largest)):  # Each is one instruction.
        x, bits = w.cast("bitcast", x, kind), bound.view(kind)
        x = w.select(w.apply("lt", x, bits), x, bits)
    return w.cast("bitcast", x, largest.dtype)


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")
