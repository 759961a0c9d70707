"""Entries that follow each other in a table, at an index that differs between lanes, in LLVM's language.

One wide load for each lane and a transposition take a third of the work of a gather for each entry.
"""

from collections.abc import Collection

from jaxenv.kernels.program import Block, Statement, Value
from jaxenv.kernels.targets.cpu.instructions import scalar_type


def runs_in(block: Block, varying: Collection[Statement]) -> dict[Value, list[Value]]:
    """The loads of each run, by the first. They are from inputs that all lanes share, which nothing writes to."""
    runs: dict[tuple[object, Value], list[Value]] = {}
    for load in block:
        if isinstance(load, Value) and load.memory and load.memory.is_common and load in varying:
            (index,) = load.operands
            run = runs.get((load.memory, index.operands[0])) if index.instruction == "add" else None
            if run and index.operands[1].number == len(run):
                run.append(load)
            elif load.dtype.itemsize == 4:
                runs.setdefault((load.memory, index), [load])
    return {run[0]: run for run in runs.values()}


def render(run: list[Value], lanes: int, indices: str) -> list[str]:
    """Defines each of its loads. It takes them two at a time, which LLVM transposes best."""
    assert run[0].memory
    name, entry = f"%v{run[0].id}", scalar_type(run[0].dtype)
    lines = [f"{name}.table = load ptr, ptr %m{run[0].memory.id}"]
    for lane in range(lanes):
        lines += [
            f"{name}.{lane}.index = extractelement <{lanes} x i32> {indices}, i64 {lane}",
            f"{name}.{lane}.offset = zext i32 {name}.{lane}.index to i64",
            f"{name}.{lane}.row = getelementptr {entry}, ptr {name}.table, i64 {name}.{lane}.offset",
        ]
    for first in range(0, len(run), 2):
        lines += _transposed(run[first : first + 2], [f"{name}.{lane}.row" for lane in range(lanes)], first)
    return lines


def _transposed(loads: list[Value], rows: list[str], first: int) -> list[str]:
    name, entry, count, lanes, lines = f"%v{loads[0].id}", scalar_type(loads[0].dtype), len(loads), len(rows), []
    for lane, row in enumerate(rows):
        lines.append(f"{name}.{lane}.at = getelementptr {entry}, ptr {row}, i64 {first}")
        lines.append(f"{name}.{lane}.1 = load <{count} x {entry}>, ptr {name}.{lane}.at, align 4")
    for width in (1 << n for n in range(lanes.bit_length() - 1)):
        kind = f"<{count * width} x {entry}>"
        for lane in range(0, lanes, 2 * width):
            halves = f"{kind} {name}.{lane}.{width}, {kind} {name}.{lane + width}.{width}"
            lines.append(f"{name}.{lane}.{2 * width} = shufflevector {halves}, {_mask(range(2 * count * width))}")
    joined = f"<{count * lanes} x {entry}> {name}.0.{lanes}, <{count * lanes} x {entry}> poison"
    return lines + [
        f"%v{x.id} = shufflevector {joined}, {_mask(range(i, count * lanes, count))}" for i, x in enumerate(loads)
    ]


def _mask(places: range) -> str:
    return f"<{len(places)} x i32> <{', '.join(f'i32 {i}' for i in places)}>"
