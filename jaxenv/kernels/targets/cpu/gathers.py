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
    """Defines each of its loads."""
    first, count, entry = run[0], len(run), scalar_type(run[0].dtype)
    assert first.memory
    name, lines = f"%v{first.id}", [f"%v{first.id}.table = load ptr, ptr %m{first.memory.id}"]
    for lane in range(lanes):
        lines += [
            f"{name}.{lane}.index = extractelement <{lanes} x i32> {indices}, i64 {lane}",
            f"{name}.{lane}.offset = zext i32 {name}.{lane}.index to i64",
            f"{name}.{lane}.at = getelementptr {entry}, ptr {name}.table, i64 {name}.{lane}.offset",
            f"{name}.{lane}.1 = load <{count} x {entry}>, ptr {name}.{lane}.at, align 4",
        ]
    for width in (1 << n for n in range(lanes.bit_length() - 1)):
        kind = f"<{count * width} x {entry}>"
        for lane in range(0, lanes, 2 * width):
            halves = f"{kind} {name}.{lane}.{width}, {kind} {name}.{lane + width}.{width}"
            lines.append(f"{name}.{lane}.{2 * width} = shufflevector {halves}, {_mask(range(2 * count * width))}")
    kind = f"<{count * lanes} x {entry}>"
    for i, load in enumerate(run):
        lines.append(
            f"%v{load.id} = shufflevector {kind} {name}.0.{lanes}, {kind} poison, {_mask(range(i, count * lanes, count))}"
        )
    return lines


def _mask(places: range) -> str:
    return f"<{len(places)} x i32> <{', '.join(f'i32 {i}' for i in places)}>"
