"""The product of two float32 matrices as vector code, a tile of the result at a time."""

import itertools
import math
from typing import NamedTuple

from jaxenv.kernels.targets.cpu import ffi, machine, rows

_TILES = {16: (24, 4), 8: (12, 2)}  # For a register's width: the vectors in a tile, and the most in one of its rows.
_TALLEST_TILE = 12


class Shape(NamedTuple):
    """Of products of a [height, depth] and a [depth, width] matrix. The first may be stored transposed."""

    num_products: int
    height: int
    depth: int
    width: int
    transposed: bool


def render(shape: Shape, version: tuple[int, int]) -> str:
    """In LLVM's language, with the function that XLA calls."""
    lanes = machine.register_width()
    most_vectors, most_across = _TILES[lanes]
    across = min(most_across, math.ceil(shape.width / lanes))
    bands = _pieces(shape.width, across * lanes), _pieces(shape.height, min(most_vectors // across, _TALLEST_TILE))
    regions = list(itertools.product(*bands))
    sizes = {"a": shape.height * shape.depth, "b": shape.depth * shape.width, "c": shape.height * shape.width}
    starts = "".join(
        f"""
        %{name}.at = getelementptr ptr, ptr %buffers, i64 {i}
        %{name}.first = load ptr, ptr %{name}.at
        %{name} = getelementptr [{size} x float], ptr %{name}.first, i64 %product"""
        for i, (name, size) in enumerate(sizes.items())
    )
    tiles = "".join(_tiles(shape, f"r{i}", *region) for i, region in enumerate(regions))
    return f"""
    {"".join(_tile(shape, f"r{i}", down.step, columns.step, lanes) for i, (columns, down) in enumerate(regions))}
    declare <{lanes} x float> @llvm.fmuladd.v{lanes}f32(<{lanes} x float>, <{lanes} x float>, <{lanes} x float>)
    define void @{rows.ENTRY}(ptr %buffers) {{
        {_loop("product", range(shape.num_products), starts + tiles)}
        ret void
    }}
    {ffi.handler(2, 1, version)}"""


def _pieces(size: int, piece: int) -> list[range]:
    """The starts of the whole pieces, and that of the rest. A range's step is the size of its pieces."""
    whole = size - size % piece
    return [each for each in (range(0, whole, piece), range(whole, size, size - whole or 1)) if each]


def _loop(name: str, values: range, body: str) -> str:
    """It runs at least once."""
    return f"""
        br label %{name}.before
    {name}.before:
        br label %{name}.body
    {name}.body:
        %{name} = phi i64 [{values.start}, %{name}.before], [%{name}.next, %{name}.end]
        {body}
        br label %{name}.end
    {name}.end:
        %{name}.next = add i64 %{name}, {values.step}
        %{name}.goes_on = icmp ult i64 %{name}.next, {values.stop}
        br i1 %{name}.goes_on, label %{name}.body, label %{name}.after
    {name}.after:
    """


def _tiles(shape: Shape, name: str, columns: range, down: range) -> str:
    """The columns are outermost, so that their part of the second matrix stays in the cache."""
    call = f"""
        %{name}.a = getelementptr [{1 if shape.transposed else shape.depth} x float], ptr %a, i64 %{name}.row
        %{name}.b = getelementptr float, ptr %b, i64 %{name}.column
        %{name}.c = getelementptr [{shape.width} x float], ptr %c, i64 %{name}.row, i64 %{name}.column
        call void @{name}(ptr %{name}.a, ptr %{name}.b, ptr %{name}.c)"""
    return _loop(f"{name}.column", columns, _loop(f"{name}.row", down, call))


def _tile(shape: Shape, name: str, height: int, width: int, lanes: int) -> str:
    """A function that keeps a tile's sums in registers while it runs along the depth."""
    vector, columns = f"<{lanes} x float>", range(0, width, lanes)
    cells = list(itertools.product(range(height), columns))
    row_stride, depth_stride = (1, shape.height) if shape.transposed else (shape.depth, 1)

    def resized(result: str, value: str, before: int, after: int) -> str:
        picks = ", ".join(f"i32 {min(i, before)}" for i in range(after))
        kind = f"<{before} x float>"
        return f"{result} = shufflevector {kind} {value}, {kind} zeroinitializer, <{after} x i32> <{picks}>"

    def load_b(column: int) -> str:
        filled = min(lanes, width - column)
        return f"""
        %b{column}.at = getelementptr [{shape.width} x float], ptr %b, i64 %k, i64 {column}
        %b{column}.part = load <{filled} x float>, ptr %b{column}.at, align 4
        {resized(f"%b{column}", f"%b{column}.part", filled, lanes)}"""

    def add_row(row: int) -> str:
        return f"""
        %a{row}.at = getelementptr [{depth_stride} x float], ptr %a, i64 %k, i64 {row * row_stride}
        %a{row}.one = load <1 x float>, ptr %a{row}.at, align 4
        %a{row} = shufflevector <1 x float> %a{row}.one, <1 x float> poison, <{lanes} x i32> zeroinitializer
        """ + "\n".join(
            f"%new{row}.{column} = call {vector} @llvm.fmuladd.v{lanes}f32("
            f"{vector} %a{row}, {vector} %b{column}, {vector} %sum{row}.{column})"
            for column in columns
        )

    def store(row: int, column: int) -> str:
        filled, cell = min(lanes, width - column), f"{row}.{column}"
        return f"""
        %c{cell}.at = getelementptr float, ptr %c, i64 {row * shape.width + column}
        {resized(f"%c{cell}", f"%new{cell}", lanes, filled)}
        store <{filled} x float> %c{cell}, ptr %c{cell}.at, align 4"""

    sums = "".join(
        f"%sum{i}.{j} = phi {vector} [zeroinitializer, %k.before], [%new{i}.{j}, %k.end]\n" for i, j in cells
    )
    body = sums + "".join(map(load_b, columns)) + "".join(map(add_row, range(height)))
    return f"""
    define internal void @{name}(ptr noalias %a, ptr noalias %b, ptr noalias %c) "min-legal-vector-width"="512" {{
        {_loop("k", range(shape.depth), body)}
        {"".join(itertools.starmap(store, cells))}
        ret void
    }}"""
