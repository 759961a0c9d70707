"""A program as plain JAX, for a derivative, which has no jaxpr. The whole batch takes the place of a CPU's lanes."""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxenv.kernels.kernel import Kernel, batch_shape, with_rows
from jaxenv.kernels.passes import find_varying
from jaxenv.kernels.program import Block, Loop, Memory, Program, Store, Value, When, blocks_of, walk

# Any other instruction is the function of its name in `jax.lax`.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(lax, f"bitwise_{name}") for name in ("and", "or", "xor")},
    "fma": lambda x, y, z: x * y + z,
    "rint": jnp.rint,
    "select": jnp.where,
    "shl": lax.shift_left,
    "shr": jnp.right_shift,
}


class _Lanes(NamedTuple):
    """Those that run a block."""

    mask: Any
    parted_at: int  # The depth of the innermost block that others may have skipped.


def call(kernel: Kernel, *operands: jax.Array) -> list[jax.Array]:
    batch = batch_shape(operands)
    count = math.prod(batch)
    rows = [with_rows(x, (count,)) for x in operands]
    wanted = rows[-1][:, 0] if kernel.masked else jnp.ones(count, bool)
    results = _Interpreter(kernel.program(), count, operands).run(rows, wanted)
    if kernel.masked:
        results = [jnp.where(rows[-1], *pair) for pair in zip(results, rows[len(kernel.inputs) :], strict=False)]
    return [x.reshape(*batch, x.shape[-1]) for x in results]


def varying_like(x: Any, *others: Any) -> Any:
    """Under `shard_map`, it then varies between devices wherever one of the others does."""
    axes = frozenset().union(*(jax.typeof(each).manual_axis_type.varying for each in others))
    missing = axes - jax.typeof(x).manual_axis_type.varying
    return lax.pcast(x, tuple(sorted(missing)), to="varying") if missing else x


class _Interpreter:
    """What differs between instances has their axis last. A memory is a list of entries, unless it is indexed."""

    def __init__(self, program: Program, count: int, operands: Sequence[Any]) -> None:
        self._program, self._count, self._varying = program, count, find_varying(program)
        self._typed = functools.partial(jax.tree.map, lambda x: varying_like(x, *operands))
        self._values: dict[Value, Any] = {}
        self._memories: dict[Memory, Any] = {}

    def run(self, rows: Sequence[jax.Array], wanted: jax.Array) -> list[jax.Array]:
        program = self._program
        self._memories |= {memory: x.T for memory, x in zip(program.inputs, rows, strict=False)}
        for memory in program.results:
            self._fill(memory)
        self._block(program.body, 0, _Lanes(wanted, 0))
        return [jnp.asarray(self._memories[x], x.dtype).reshape(x.size, self._count).T for x in program.results]

    def _block(self, block: Block, depth: int, lanes: _Lanes) -> None:
        """A tape's record is read and written whole, or XLA would take very long."""
        records, notes = _records_read(block), collections.defaultdict[Any, dict[int, Any]](dict)
        for x in block:
            if isinstance(x, Value) and x.memory and x.memory.is_tape:
                self._values[x] = self._recalled(x.memory, x.operands[0], records)
            elif isinstance(x, Value):
                self._values[x] = self._computed(x, lanes)
            elif isinstance(x, Store) and x.memory.is_tape:
                start, offset = x.index.operands
                notes[x.memory, start][int(offset.number)] = self._entry(x.memory, x.value)
            elif isinstance(x, Store):
                self._store(x, lanes.mask if x.memory.depth < lanes.parted_at else None)
            elif isinstance(x, Memory):
                self._fill(x)
            else:
                assert isinstance(x, When | Loop)
                self._when(x, depth + 1, lanes) if isinstance(x, When) else self._loop(x, depth + 1, lanes)
        for (tape, start), words in notes.items():
            for _, run in itertools.groupby(enumerate(sorted(words)), lambda pair: pair[1] - pair[0]):
                offsets = [offset for _, offset in run]
                record, at = jnp.stack([words[i] for i in offsets]), self._value(start) + offsets[0]
                self._memories[tape] = _updated(self._memories[tape], record, at)

    def _value(self, x: Value) -> Any:
        return self._values[x] if x.number is None else x.number

    def _computed(self, value: Value, lanes: _Lanes) -> Any:
        name, operands = value.instruction, list(map(self._value, value.operands))
        if value.memory:
            return self._load(value.memory, *value.operands)
        if name == "any":
            return self._narrowed(lanes, value.operands[0], 0)[1]
        if name in ("convert", "bitcast"):
            return (lax.convert_element_type if name == "convert" else lax.bitcast_convert_type)(
                operands[0], value.dtype
            )
        return (_FUNCTIONS.get(name) or getattr(lax, name))(*operands)

    # Memory.

    def _shape(self, memory: Memory) -> tuple[int, ...]:
        return (self._count,) * (memory in self._varying)

    def _entry(self, memory: Memory, value: Value) -> Any:
        return jnp.broadcast_to(self._value(value), self._shape(memory))

    def _fill(self, memory: Memory) -> None:
        shape = memory.size, *self._shape(memory)
        content: Any
        if not memory.is_indexed:
            zeros = [jnp.zeros(shape[1:], memory.dtype)] * memory.size
            content = [self._entry(memory, x) for x in memory.initial] or zeros
        elif all(x.number is not None for x in memory.initial):
            numbers = np.array([x.number for x in memory.initial] or [0], memory.dtype)
            content = jnp.broadcast_to(numbers[: None if numbers.any() else 1], shape[::-1]).T
        else:
            content = jnp.stack([self._entry(memory, x) for x in memory.initial])
        self._memories[memory] = content

    def _load(self, memory: Memory, index: Value) -> Any:
        content, at = self._memories[memory], self._value(index)
        if index.number is not None:
            return content[int(at)]
        if index not in self._varying:
            return lax.dynamic_index_in_dim(content, at, keepdims=False, allow_negative_indices=False)
        return content.at[(at, jnp.arange(self._count))[: content.ndim]].get(mode="clip")

    def _store(self, store: Store, mask: Any) -> None:
        memory, at, entry = store.memory, self._value(store.index), self._entry(store.memory, store.value)
        content = self._memories[memory]
        if mask is not None:
            entry = jnp.where(mask, entry, self._load(memory, store.index))
        if not memory.is_indexed:
            content = [entry if i == at else x for i, x in enumerate(content)]
        elif store.index in self._varying:
            content = content.at[at, jnp.arange(self._count)].set(entry, mode="clip")
        else:
            content = _updated(content, entry[None], at)
        self._memories[memory] = content

    def _recalled(self, tape: Memory, index: Value, records: dict[Any, Any]) -> Any:
        start, offset = index.operands
        first, last, words = records[tape, start]
        if words is None:
            content, at = self._memories[tape], self._value(start) + first
            words = lax.dynamic_slice_in_dim(content, at, last + 1 - first, allow_negative_indices=False)
            records[tape, start] = first, last, words
        return lax.index_in_dim(words, int(offset.number) - first, keepdims=False)

    # Control flow. It carries the memories that it changes.

    def _carrying(self, statement: When | Loop) -> list[Memory]:
        inner = [x for block in blocks_of(statement) for x in walk(block)]
        own = set(inner)
        return list(dict.fromkeys(x.memory for x in inner if isinstance(x, Store) and x.memory not in own))

    def _contents(self, memories: list[Memory]) -> Any:
        return self._typed([self._memories[x] for x in memories])

    def _when(self, when: When, depth: int, lanes: _Lanes) -> None:
        carried, (inner, any_asks) = self._carrying(when), self._narrowed(lanes, when.condition, depth)

        def body(contents: Any) -> Any:
            self._memories |= zip(carried, contents, strict=True)
            self._block(when.body, depth, inner)
            return self._contents(carried)

        # XLA copies what a conditional changes, such as a whole tape. A loop of at most one turn works in place.
        start = self._typed(any_asks), self._contents(carried)
        end = lax.while_loop(lambda carry: carry[0], lambda carry: (self._typed(False), body(carry[1])), start)
        self._memories |= zip(carried, end[1], strict=True)

    def _loop(self, loop: Loop, depth: int, lanes: _Lanes) -> None:
        carried, parted_at = self._carrying(loop), depth if loop.condition in self._varying else lanes.parted_at

        def tested(mask: Any) -> Any:
            self._block(loop.test, depth, testing := _Lanes(mask, parted_at))
            staying, any_stays = self._narrowed(testing, loop.condition, depth)
            return self._typed((any_stays, staying.mask)), self._contents(carried)

        def turn(carry: Any) -> Any:
            (_, mask), contents = carry
            self._memories |= zip(carried, contents, strict=True)
            self._block(loop.body, depth, _Lanes(mask, parted_at))
            return tested(mask)

        end = lax.while_loop(lambda carry: carry[0][0], turn, tested(lanes.mask))
        self._memories |= zip(carried, end[1], strict=True)

    def _narrowed(self, lanes: _Lanes, flag: Value, depth: int) -> tuple[_Lanes, Any]:
        """Those of the lanes that have the flag, and whether there are any."""
        if flag not in self._varying:
            return lanes, self._value(flag)
        mask = lanes.mask & self._value(flag)
        return _Lanes(mask, depth), mask.any()


def _records_read(block: Block) -> dict[Any, tuple[int, int, Any]]:
    """For each tape and start, the first and the last offset that the block reads."""
    offsets = collections.defaultdict(list)
    for x in block:
        if isinstance(x, Value) and x.memory and x.memory.is_tape:
            start, offset = x.operands[0].operands
            offsets[x.memory, start].append(int(offset.number))
    return {key: (min(each), max(each), None) for key, each in offsets.items()}


def _updated(content: Any, entries: Any, at: Any) -> Any:
    return lax.dynamic_update_slice_in_dim(content, entries, at, 0, allow_negative_indices=False)
