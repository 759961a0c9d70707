"""A program in PTX, NVIDIA's assembly language, for one thread. It is left to the driver's compiler to optimise.

Every float instruction names its rounding, which forbids that compiler to change a bit. An integer of under 32 bits is
held in 32, extended as its sign asks.
"""

import collections
import itertools

import numpy as np

from jaxenv.kernels.kernel import Kernel, Row
from jaxenv.kernels.lifetimes import arena_of
from jaxenv.kernels.program import (
    FLAG,
    INDEX,
    Block,
    DType,
    Loop,
    Memory,
    Program,
    Store,
    UnsupportedError,
    Value,
    When,
    walk,
)

THREADS = 32  # In a block. Small blocks spread few instances over many multiprocessors.
MOST_BUFFERS = 512  # A launch may have 4 kB of arguments.
MOST_LOCAL_BYTES = 1 << 17
_LARGEST_LOCAL_ARENA = MOST_LOCAL_BYTES // 2  # Of a derivative, which leaves room for its small arrays.
_SHORTEST_IN_A_LOOP = 32

# By instruction, and then by the NumPy kinds of its last operand. {t} is that operand's type and {b} its untyped bits,
# {0} is the first operand, and {v} the result.
_CODE = {
    **{
        name: {"f": f"{name}.rn.{{t}} {{v}}, {{0}}, {{1}}", "iu": f"{name}.{{t}} {{v}}, {{0}}, {{1}}"}
        for name in ("add", "sub", "div")
    },
    **{name: {"biu": f"{name}.{{b}} {{v}}, {{0}}, {{1}}"} for name in ("and", "or", "xor")},
    **{name: {"fiu": f"setp.{name}.{{t}} {{v}}, {{0}}, {{1}}"} for name in ("lt", "le", "eq")},
    "ne": {"f": "setp.neu.{t} {v}, {0}, {1}", "iu": "setp.ne.{t} {v}, {0}, {1}"},
    "rem": {"u": "rem.{t} {v}, {0}, {1}"},
    "ctz": {"u": "brev.b64 {v}, {0}; clz.b64 %word, {v}; cvt.u64.u32 {v}, %word"},
    "mul": {"f": "mul.rn.{t} {v}, {0}, {1}", "iu": "mul.lo.{t} {v}, {0}, {1}"},
    "shl": {"iu": "cvt.u32.{t} %word, {1}; shl.{b} {v}, {0}, %word"},
    "shr": {"iu": "cvt.u32.{t} %word, {1}; shr.{t} {v}, {0}, %word"},
    "neg": {"f": "neg.{t} {v}, {0}"},
    "abs": {"f": "abs.{t} {v}, {0}"},
    "sqrt": {"f": "sqrt.rn.{t} {v}, {0}"},
    "floor": {"f": "cvt.rmi.{t}.{t} {v}, {0}"},
    "rint": {"f": "cvt.rni.{t}.{t} {v}, {0}"},
    "fma": {"f": "fma.rn.{t} {v}, {0}, {1}, {2}"},
    "fms": {"f": "neg.{t} {v}, {2}; fma.rn.{t} {v}, {0}, {1}, {v}"},
    "fnma": {"f": "neg.{t} {v}, {0}; fma.rn.{t} {v}, {v}, {1}, {2}"},
    "select": {"fiu": "selp.{b} {v}, {1}, {2}, {0}"},
    "bitcast": {"fiu": "mov.{b} {v}, {0}"},
    "convert": {"fiu": "cvt{rounding}.{result}.{t} {v}, {0}"},
    "any": {"b": "mov.pred {v}, {0}"},  # A thread has no lanes beside it.
}
_TEMPLATES = {(name, kind): code for name, row in _CODE.items() for kinds, code in row.items() for kind in kinds}
_REGISTER_NAMES = {"pred": "%p", "b32": "%r", "b64": "%d"}


def render(kernel: Kernel, program: Program, name: str) -> str:
    """A module whose entry takes a pointer to each buffer."""
    return Renderer(kernel, program).text(name)


def global_scratch(program: Program) -> list[Row]:
    """The buffers after the results: a derivative's tapes, and its arena if a thread's own memory is too small."""
    tapes, arena = _in_global_memory(program)
    return [Row(np.dtype(np.uint8), Row(x.dtype, x.size).num_bytes) for x in tapes] + [
        Row(np.dtype(np.uint8), arena)
    ] * bool(arena)


def _in_global_memory(program: Program) -> tuple[list[Memory], int]:
    size = arena_of(program).size if program.may_use_heap else 0
    return [x for x in program.body if isinstance(x, Memory) and x.is_tape], size * (size > _LARGEST_LOCAL_ARENA)


class Renderer:
    def __init__(self, kernel: Kernel, program: Program) -> None:
        self._kernel, self._program = kernel, program
        self._lines: list[str] = []
        self._constants: list[str] = []
        self._registers: dict[object, str] = {}  # Of each value, each memory's address, and each (memory, index).
        self._counts: collections.Counter[str] = collections.Counter()
        self._labels = itertools.count()
        self._global: set[Memory] = set()  # Scratch that lies there.

    def text(self, name: str) -> str:
        first_scratch = 1 + len(self._kernel.operands) + len(self._kernel.results)
        tapes, global_bytes = _in_global_memory(self._program)
        num_buffers = first_scratch + len(tapes) + bool(global_bytes)
        arrays = [x for x in walk(self._program.body) if isinstance(x, Memory) and x.is_indexed and not x.is_tape]
        offsets, size = arena_of(self._program)
        arena = Memory(max((x.id for x in offsets), default=0), 0, np.dtype(np.uint8), size)  # It takes one's name.
        local = [x for x in arrays if not x.is_table and x not in offsets] + [arena] * (size > global_bytes)
        _check_limits(num_buffers, local)
        self._find_rows()
        for n, tape in enumerate(tapes, start=first_scratch):
            self._point_at_tape(n, tape)
        if global_bytes:
            self._point_at_row(num_buffers - 1, arena, may_be_shared=False)
        self._global = {*tapes, *(offsets if global_bytes else ())}
        for each in arrays:
            address, start = self._address_register(each), f"m{(arena if each in offsets else each).id}"
            self._emit(f"mov.u64 {address}, {self._registers[arena] if each in self._global else start}")
            if offsets.get(each):
                self._emit(f"add.u64 {address}, {address}, {offsets[each]}")
        self._block(self._program.body)
        return "\n".join(
            [
                ".version 6.0\n.target sm_60\n.address_size 64",
                *(declaration(each) for each in arrays if each.is_table),
                entry(name, num_buffers),
                self._body(local),
            ]
        )

    def _body(self, arrays: list[Memory]) -> str:
        """With the declarations of its registers and of these local arrays."""
        return "\n".join(
            [
                "{\n.reg .b32 %row, %word;\n.reg .b64 %header, %address;\n.reg .pred %flag;",
                *(f".reg .{bits} {_REGISTER_NAMES[bits]}<{count}>;" for bits, count in self._counts.items()),
                *map(declaration, arrays),
                *self._constants,
                *self._lines,
                "done:\nret;\n}\n",
            ]
        )

    def _find_rows(self) -> None:
        """Points at this thread's row of each buffer. It ends a thread that has none, or whose row is not wanted."""
        kernel, program = self._kernel, self._program
        self._emit(f"mov.u32 %row, %ctaid.x; mov.u32 %word, %tid.x; mad.lo.u32 %row, %row, {THREADS}, %word")
        self._emit("ld.param.u64 %header, [buffer0]; cvta.to.global.u64 %header, %header")
        self._emit("ld.global.nc.u32 %word, [%header]; setp.le.u32 %flag, %word, %row; @%flag bra done")
        extras = [Memory(-1, 0, *row) for row in kernel.operands[len(kernel.inputs) :]]
        for n, memory in enumerate([*program.inputs, *extras, *program.results], start=1):
            self._point_at_row(n, memory, may_be_shared=n <= len(kernel.operands))
        if kernel.masked:
            *substitutes, mask = extras
            self._load("%flag", mask, 0)
            self._emit("@%flag bra wanted")
            for substitute, result in zip(substitutes, program.results, strict=True):
                self._copy(substitute, result)
            self._lines.append("bra done;\nwanted:")

    def _point_at_row(self, n: int, memory: Memory, may_be_shared: bool) -> None:
        pointer, stride = self._address_register(memory), Row(memory.dtype, memory.size).num_bytes
        self._emit(f"ld.param.u64 {pointer}, [buffer{n}]; cvta.to.global.u64 {pointer}, {pointer}")
        if may_be_shared:
            self._emit(f"ld.global.nc.u32 %word, [%header+{4 * n}]; setp.eq.u32 %flag, %word, 0")
            self._emit("selp.b32 %word, 0xffffffff, %word, %flag; div.u32 %word, %row, %word")
        self._emit(f"mad.wide.u32 {pointer}, {'%word' if may_be_shared else '%row'}, {stride}, {pointer}")

    def _point_at_tape(self, n: int, tape: Memory) -> None:
        """The threads' words of one index lie side by side, so that a warp reads them together."""
        pointer, stride, size = (
            self._address_register(tape),
            self._register((tape, "stride"), INDEX),
            tape.dtype.itemsize,
        )
        self._emit(f"ld.param.u64 {pointer}, [buffer{n}]; cvta.to.global.u64 {pointer}, {pointer}")
        self._emit(f"mad.wide.u32 {pointer}, %row, {size}, {pointer}")
        self._emit(f"ld.global.nc.u32 %word, [%header]; mul.lo.u32 {stride}, %word, {size}")

    def _copy(self, source: Memory, target: Memory) -> None:
        for i in range(source.size):
            register = self._register((source, i), source.dtype)
            self._load(register, source, i)
            self._store(target, i, register)

    def _block(self, block: Block) -> None:
        for statement in block:
            if isinstance(statement, Value):
                self._value(statement)
            elif isinstance(statement, Store):
                self._store(statement.memory, statement.index, self._operand(statement.value))
            elif isinstance(statement, Memory):
                self._fill(statement)
            else:
                assert isinstance(statement, When | Loop)
                self._branch(statement)

    def _fill(self, memory: Memory) -> None:
        """A long list of one value is filled in a loop, since the assembler is slow on thousands of stores."""
        if memory.is_table:
            return
        if not (memory.is_indexed and memory.size >= _SHORTEST_IN_A_LOOP and len(set(memory.initial)) == 1):
            for i, value in enumerate(memory.initial):
                self._store(memory, i, self._operand(value))
            return
        label, index = next(self._labels), Value(-1, 0, "load", INDEX)
        counter = self._register(index, INDEX)
        self._lines.append(f"mov.b32 {counter}, 0;\nfill{label}:")
        self._store(memory, index, self._operand(memory.initial[0]))
        self._emit(
            f"add.s32 {counter}, {counter}, 1; setp.lt.s32 %flag, {counter}, {memory.size}; @%flag bra fill{label}"
        )

    def _branch(self, statement: When | Loop) -> None:
        label = next(self._labels)
        if isinstance(statement, Loop):
            self._lines.append(f"test{label}:")
            self._block(statement.test)
        self._emit(f"@!{self._operand(statement.condition)} bra end{label}")
        self._block(statement.body)
        if isinstance(statement, Loop):
            self._emit(f"bra test{label}")
        self._lines.append(f"end{label}:")

    def _value(self, value: Value) -> None:
        result, source = self._register(value, value.dtype), value.operands[-1].dtype
        if value.memory:
            return self._load(result, value.memory, *value.operands)
        if (template := _TEMPLATES.get((value.instruction, source.kind))) is None:
            raise UnsupportedError(f"a GPU kernel cannot compute {value.instruction} on {source}")
        types = {"t": _held_as(source), "b": _bits(source), "result": _held_as(value.dtype)}
        rounding = _rounding(source, value.dtype)
        self._emit(template.format(*map(self._operand, value.operands), v=result, rounding=rounding, **types))
        if value.dtype.kind in "iu" and value.dtype.itemsize < 4:
            self._emit(f"cvt.{_held_as(value.dtype)}.{_stored_as(value.dtype)} {result}, {result}")

    def _operand(self, value: Value) -> str:
        if value.number is not None and value not in self._registers:
            self._constants.append(f"mov.{_bits(value.dtype)} {self._register(value, value.dtype)}, {_literal(value)};")
        return self._registers[value]

    def _load(self, register: str, memory: Memory, index: Value | int) -> None:
        if cell := self._cell(memory, index):
            return self._emit(f"mov.{_bits(memory.dtype)} {register}, {cell}")
        load, address = f"ld.{self._space(memory)}.{_stored_as(memory.dtype)}", self._address(memory, index)
        if memory.dtype == FLAG:
            return self._emit(f"{load} %word, {address}; setp.ne.u32 {register}, %word, 0")
        self._emit(f"{load} {register}, {address}")

    def _store(self, memory: Memory, index: Value | int, register: str) -> None:
        if cell := self._cell(memory, index):
            return self._emit(f"mov.{_bits(memory.dtype)} {cell}, {register}")
        space = self._space(memory).removesuffix(".nc")
        store = f"st.{space}.{_stored_as(memory.dtype)} {self._address(memory, index)}"
        self._emit(
            f"selp.b32 %word, 1, 0, {register}; {store}, %word" if memory.dtype == FLAG else f"{store}, {register}"
        )

    def _space(self, memory: Memory) -> str:
        """What the kernel does not both write and read can go through the non-coherent cache."""
        if memory in self._global:
            return "global"
        return "local" if memory.initial and not memory.is_table else "global.nc"

    def _cell(self, memory: Memory, index: Value | int) -> str | None:
        """The register that is this entry, if the memory has no address."""
        if (memory.base or memory) in self._registers:
            return None
        return self._register((memory, index if isinstance(index, int) else int(index.number)), memory.dtype)

    def _address(self, memory: Memory, index: Value | int) -> str:
        base, size = self._registers[memory.base or memory], memory.dtype.itemsize
        if isinstance(index, int) or index.number is not None:
            return f"[{base}+{size * (index if isinstance(index, int) else int(index.number))}]"
        stride = self._registers[memory, "stride"] if memory.is_tape else size
        self._emit(f"mad.wide.u32 %address, {self._operand(index)}, {stride}, {base}")
        return "[%address+0]"

    def _address_register(self, memory: Memory) -> str:
        return self._register(memory, np.dtype(np.uint64))

    def _register(self, owner: object, dtype: DType) -> str:
        if owner not in self._registers:
            bits = _bits(dtype)
            self._registers[owner] = f"{_REGISTER_NAMES[bits]}{self._counts[bits]}"
            self._counts[bits] += 1
        return self._registers[owner]

    def _emit(self, instructions: str) -> None:
        self._lines.append(instructions.replace("; ", ";\n") + ";")


def _check_limits(num_buffers: int, arrays: list[Memory]) -> None:
    if num_buffers > MOST_BUFFERS:
        raise UnsupportedError(f"a GPU kernel may take and give {MOST_BUFFERS - 1} arrays in all")
    if sum(each.size * each.dtype.itemsize for each in arrays) > MOST_LOCAL_BYTES:
        raise UnsupportedError(f"a kernel may use {MOST_LOCAL_BYTES:,} bytes for each instance")


def entry(name: str, num_buffers: int) -> str:
    return f".visible .entry {name}({', '.join(f'.param .u64 buffer{n}' for n in range(num_buffers))})"


def declaration(memory: Memory) -> str:
    array = f".align 8 .b8 m{memory.id}[{memory.size * memory.dtype.itemsize}]"
    if not memory.is_table and memory.content is None:
        return f".local {array};"
    content = memory.content or np.array([each.number for each in memory.initial], memory.dtype).tobytes()
    return f".global {array} = {{{', '.join(map(str, content))}}};"


def _rounding(source: DType, target: DType) -> str:
    """Of a conversion. One that is exact must name none."""
    if target.kind == "f":
        return "" if source.kind == "f" and target.itemsize > source.itemsize else ".rn"
    return ".rzi" if source.kind == "f" else ""


def _bits(dtype: DType) -> str:
    return "pred" if dtype == FLAG else f"b{max(8 * dtype.itemsize, 32)}"


def _held_as(dtype: DType) -> str:
    return "pred" if dtype == FLAG else _stored_as(dtype)[0] + _bits(dtype)[1:]


def _stored_as(dtype: DType) -> str:
    return f"{ {'b': 'u', 'i': 's'}.get(dtype.kind, dtype.kind) }{8 * dtype.itemsize}"


def _literal(constant: Value) -> str:
    number = constant.number.view(f"u{constant.dtype.itemsize}") if constant.dtype.kind == "f" else constant.number
    return hex(int(number) % 2 ** max(8 * constant.dtype.itemsize, 32))
