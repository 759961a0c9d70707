"""A program in LLVM's language. What differs between lanes is a vector, and what they share is a scalar."""

import collections
import itertools
from typing import NamedTuple

import numpy as np

from jaxenv.kernels.arrays import MOST_UNROLLED_ON_ENTRY
from jaxenv.kernels.passes import find_varying
from jaxenv.kernels.program import FLAG, Block, DType, Loop, Memory, Program, Store, UnsupportedError, Value, When, walk

ENTRY = "lanes"
ALIGNMENT = 64
MOST_STACK_BYTES = 1 << 20
_LONGEST_STRETCH, _COST_OF_AN_ACCESS = 1000, 12  # As statements.

# By instruction, and then by the NumPy kinds of its last operand. {t} is that operand's type, {0} is the first operand,
# and {v} the result, which the last line gives.
_CODE = {
    **{
        name: {"f": f"f{name} {{fusable}} {{t}} {{0}}, {{1}}", "iu": f"{name} {{t}} {{0}}, {{1}}"}
        for name in ("add", "sub", "mul")
    },
    **{name: {"biu": f"{name} {{t}} {{0}}, {{1}}"} for name in ("and", "or", "xor", "shl")},
    **{
        name: {"f": f"call {{t}} @llvm.{name}({{t}} {{0}})"}
        for name in ("sqrt", "floor", "rint", "sin", "cos", "exp", "log")
    },
    "div": {"f": "fdiv {t} {0}, {1}", "i": "sdiv {t} {0}, {1}", "u": "udiv {t} {0}, {1}"},
    "rem": {"f": "frem {t} {0}, {1}"},
    "shr": {"i": "ashr {t} {0}, {1}", "u": "lshr {t} {0}, {1}"},
    "neg": {"f": "fneg {fusable} {t} {0}"},
    "abs": {"f": "call {t} @llvm.fabs({t} {0})"},
    **{name: {"f": f"call {{t}} @llvm.{name}({{t}} {{0}}, {{t}} {{1}})"} for name in ("pow", "atan2")},
    "fma": {"f": "call {t} @llvm.fma({t} {0}, {t} {1}, {t} {2})"},
    "fms": {"f": "{v}.neg = fneg {t} {2}\ncall {t} @llvm.fma({t} {0}, {t} {1}, {t} {v}.neg)"},
    "fnma": {"f": "{v}.neg = fneg {t} {0}\ncall {t} @llvm.fma({t} {v}.neg, {t} {1}, {t} {2})"},
    "lt": {"f": "fcmp olt {t} {0}, {1}", "i": "icmp slt {t} {0}, {1}", "u": "icmp ult {t} {0}, {1}"},
    "le": {"f": "fcmp ole {t} {0}, {1}", "i": "icmp sle {t} {0}, {1}", "u": "icmp ule {t} {0}, {1}"},
    "eq": {"f": "fcmp oeq {t} {0}, {1}", "iu": "icmp eq {t} {0}, {1}"},
    "ne": {"f": "fcmp une {t} {0}, {1}", "iu": "icmp ne {t} {0}, {1}"},
    "select": {"fiu": "select {flags} {0}, {t} {1}, {t} {2}"},
    "bitcast": {"fiu": "bitcast {t} {0} to {result}"},
    "convert": {"fiu": "{cast} {t} {0} to {result}"},
}
_TEMPLATES = {(name, kind): code for name, row in _CODE.items() for kinds, code in row.items() for kind in kinds}


class _Lanes(NamedTuple):
    """Those that run a block."""

    mask: str
    parted_at: int  # The depth of the innermost block that others may have skipped.


def render(program: Program, lanes: int, exact: bool, in_stretches: bool) -> str:
    """A function of vectors of inputs, room for vectors of results, and the number of lanes in use.

    Unless it is `exact`, LLVM may add a product without rounding it, as XLA may. LLVM's time grows with the square
    of the length of code that has no branch, so `in_stretches` breaks that up.
    """
    return _Renderer(program, lanes, exact, in_stretches).text()


def left_in_rows(program: Program) -> set[Memory]:
    """The large inputs of which little is read, such as a map. Each comes as a vector of the addresses of its rows."""
    loads = collections.Counter(each.memory for each in walk(program.body) if isinstance(each, Value))
    return {x for x in program.inputs if x.size > max(MOST_UNROLLED_ON_ENTRY, 4 * loads[x])}


def stack_bytes(program: Program) -> int:
    """For each lane."""
    scratch, in_rows = [each for each in walk(program.body) if isinstance(each, Memory)], left_in_rows(program)
    arrays = [x for x in [*program.inputs, *program.results, *scratch] if not x.is_table and x not in in_rows]
    return sum(x.size * x.dtype.itemsize for x in arrays)


def spread(name: str, typed_scalar: str, lanes: int) -> str:
    """Defines a vector that has the scalar in every lane."""
    vector = f"<{lanes} x {typed_scalar.split()[0]}>"
    return f"""{name}.first = insertelement {vector} poison, {typed_scalar}, i64 0
        {name} = shufflevector {vector} {name}.first, {vector} poison, <{lanes} x i32> zeroinitializer"""


class _Renderer:
    def __init__(self, program: Program, lanes: int, exact: bool, in_stretches: bool) -> None:
        self._program, self._lanes, self._fusable = program, lanes, "" if exact else "contract"
        self._varying, self._flags = find_varying(program), f"<{lanes} x i1>"
        self._in_rows = left_in_rows(program)
        self._lines: list[str] = []
        self._names = itertools.count()
        self._in_stretches, self._stretch = in_stretches, 0

    def text(self) -> str:
        buffers = [*self._program.inputs, *self._program.results]
        scratch = [each for each in walk(self._program.body) if isinstance(each, Memory)]
        if stack_bytes(self._program) * self._lanes > MOST_STACK_BYTES:
            raise UnsupportedError(f"a kernel may use {MOST_STACK_BYTES // self._lanes:,} bytes for each instance")
        self._lines += [self._table(each) for each in scratch if each.is_table]
        pointers = "".join(f"ptr noalias %m{each.id}, " for each in buffers)
        self._lines.append(f"define internal void @{ENTRY}({pointers}i64 %count) noinline alignstack({ALIGNMENT}) {{")
        self._lines += [f"%m{x.id} = alloca [{x.size} x {self._cell_type(x)}]" for x in scratch if not x.is_table]
        count = self._spread(self._new("trunc i64 %count to i32"), "i32")
        in_use = self._new(f"icmp ult <{self._lanes} x i32> {self._lane_numbers()}, {count}")
        self._block(self._program.body, 0, _Lanes(in_use, 0))
        return "\n".join([*self._lines, "br label %leave\nleave:\nret void\n}\n"])

    def _block(self, block: Block, depth: int, lanes: _Lanes) -> None:
        for statement in block:
            self._lengthen_stretch(1)
            if isinstance(statement, Value):
                self._value(statement, lanes)
            elif isinstance(statement, Store):
                masked = statement.memory.depth < lanes.parted_at  # The other lanes will read it again.
                self._store(statement.memory, statement.index, statement.value, lanes.mask if masked else None)
            elif isinstance(statement, Memory):
                self._fill(statement)
            elif isinstance(statement, When):
                self._when(statement, depth + 1, lanes)
            else:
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
        wide, source = value in self._varying, value.operands[-1].dtype
        if (template := _TEMPLATES.get((value.instruction, source.kind))) is None:
            raise UnsupportedError(f"a CPU kernel cannot compute {value.instruction} on {source}")
        return template.format(
            *[self._operand(x, wide) for x in value.operands],
            v=f"%v{value.id}",
            t=self._type(source, wide),
            result=self._type(value.dtype, wide),
            flags=self._flags if wide else "i1",
            fusable=self._fusable,
            cast=value.instruction == "convert" and _cast(source, value.dtype),
        )

    def _operand(self, value: Value, wide: bool) -> str:
        if value.number is not None:
            return f"splat ({_scalar_type(value.dtype)} {_literal(value)})" if wide else _literal(value)
        if wide and value not in self._varying:
            return self._spread(f"%v{value.id}", _scalar_type(value.dtype))
        return f"%v{value.id}"

    def _spread(self, scalar: str, kind: str) -> str:
        self._lines.append(spread(name := f"%t{next(self._names)}", f"{kind} {scalar}", self._lanes))
        return name

    def _type(self, dtype: DType, wide: bool) -> str:
        return f"<{self._lanes} x {_scalar_type(dtype)}>" if wide else _scalar_type(dtype)

    def _lane_numbers(self) -> str:
        return f"<{', '.join(f'i32 {i}' for i in range(self._lanes))}>"

    def _new(self, code: str) -> str:
        name = f"%t{next(self._names)}"
        self._lines.append(f"{name} = {code}")
        return name

    # Memory.

    def _fill(self, memory: Memory) -> None:
        if memory.is_table:
            return
        if memory.is_indexed and all(x.number is not None and not any(x.number.tobytes()) for x in memory.initial):
            size = memory.size * memory.dtype.itemsize * (self._lanes if memory in self._varying else 1)
            self._lines.append(f"call void @llvm.memset(ptr %m{memory.id}, i8 0, i64 {size}, i1 false)")
            return
        for i, value in enumerate(memory.initial):
            self._store(memory, i, value, None)

    def _load(self, memory: Memory, index: Value) -> str:
        wide = memory in self._varying or index in self._varying
        kind, address = self._type(_cell(memory), wide), self._address(memory, index)
        if index in self._varying or memory in self._in_rows:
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
        if index in self._varying:
            chosen = f"{self._flags} {mask or 'splat (i1 true)'}"
            self._lines.append(f"call void @llvm.masked.scatter({kind} {stored}, {address}, i32 1, {chosen})")
            return
        if mask:
            old = self._new(f"load {kind}, {address}, {aligned}")
            stored = self._new(f"select {self._flags} {mask}, {kind} {stored}, {kind} {old}")
        self._lines.append(f"store {kind} {stored}, {address}, {aligned}")

    def _address(self, memory: Memory, index: Value | int) -> str:
        """With its type: a pointer, or one for each lane."""
        self._lengthen_stretch(0 if _is_in_registers(memory) else _COST_OF_AN_ACCESS)
        base, cell = f"ptr {'@' if memory.is_table else '%'}m{memory.id}", self._cell_type(memory)
        if memory in self._in_rows and isinstance(index, Value):
            rows = f"<{self._lanes} x ptr> {self._new(f'load <{self._lanes} x ptr>, {base}, align 8')}"
            offsets = f"<{self._lanes} x i32> {self._operand(index, wide=True)}"
            return (
                f"<{self._lanes} x ptr> {self._new(f'getelementptr {_scalar_type(_cell(memory))}, {rows}, {offsets}')}"
            )
        if isinstance(index, int) or index not in self._varying:
            position = index if isinstance(index, int) else self._operand(index, wide=False)
            return f"ptr {self._new(f'getelementptr inbounds {cell}, {base}, i32 {position}')}"
        indices = f"<{self._lanes} x i32>"
        lane = f", {indices} {self._lane_numbers()}" if memory in self._varying else ""
        return f"<{self._lanes} x ptr> {self._new(f'getelementptr {cell}, {base}, {indices} %v{index.id}{lane}')}"

    def _cell_type(self, memory: Memory) -> str:
        return self._type(_cell(memory), memory in self._varying)

    def _table(self, memory: Memory) -> str:
        kind = self._cell_type(memory)
        entries = ", ".join(f"{kind} {_literal(each)}" for each in memory.initial)
        return f"@m{memory.id} = private constant [{memory.size} x {kind}] [{entries}]"

    # Control flow.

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
        mask = self._new(f"and {self._flags} {lanes.mask}, %v{flag.id}")
        bits = self._new(f"bitcast {self._flags} {mask} to i{self._lanes}")
        return _Lanes(mask, depth), self._new(f"icmp ne i{self._lanes} {bits}, 0")


def _cell(memory: Memory) -> DType:
    """A flag is a byte, unless it will be in a register."""
    return np.dtype(np.uint8) if memory.dtype == FLAG and not _is_in_registers(memory) else memory.dtype


def _is_in_registers(memory: Memory) -> bool:
    return bool(memory.initial) and not memory.is_indexed


def _scalar_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == FLAG else f"i{8 * dtype.itemsize}"


def _literal(constant: Value) -> str:
    """LLVM writes a float of either size as the bits of a double."""
    if constant.dtype.kind == "f":
        return f"0x{np.float64(constant.number).view(np.uint64):016X}"
    return str(int(constant.number))


def _cast(source: DType, target: DType) -> str:
    if source.kind == target.kind == "f":
        return "fpext" if target.itemsize > source.itemsize else "fptrunc"
    if "f" in (source.kind, target.kind):
        return {"fi": "fptosi", "fu": "fptoui", "if": "sitofp", "uf": "uitofp"}[source.kind + target.kind]
    if target.itemsize > source.itemsize:
        return "sext" if source.kind == "i" else "zext"
    return "trunc" if target.itemsize < source.itemsize else "bitcast"
