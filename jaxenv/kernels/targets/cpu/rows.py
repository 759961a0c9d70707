"""The loop over the rows, in LLVM's language. It fills the lanes with those that are wanted, and computes them."""

from collections.abc import Iterator

from jaxenv.kernels.kernel import Kernel, Row
from jaxenv.kernels.targets.cpu import vectors

ENTRY = "rows"


def render(kernel: Kernel, lanes: int) -> str:
    """It takes an array of the buffers' addresses. Buffer `n` is copied to or from `%lanes{n}`, which has vectors."""
    numbered = list(enumerate([*kernel.operands, *kernel.results], start=1))
    inputs, results = numbered[: len(kernel.inputs)], numbered[len(kernel.operands) :]
    substitutes = numbered[len(inputs) : len(kernel.operands) - 1] if kernel.masked else []
    mask = len(kernel.operands)

    def lines(parts: Iterator[str]) -> str:
        return "\n".join(parts)

    return f"""
    define void @{ENTRY}(ptr %buffers) {{
    start:
        %header = load ptr, ptr %buffers
        %rows.32 = load i32, ptr %header
        %rows = zext i32 %rows.32 to i64
        %row_of_lane = alloca i64, i32 {lanes}
        {lines(_open(n, row, may_be_shared=n <= len(kernel.operands)) for n, row in numbered)}
        {lines(_allocate_lanes(n, row, lanes) for n, row in inputs + results)}
        br label %seek
    seek:
        %row = phi i64 [0, %start], [%next_row, %filled_one], [%next_row, %substitute], [%row, %drain]
        %filled = phi i64 [0, %start], [%one_more, %filled_one], [%filled, %substitute], [0, %drain]
        %is_first = phi i1 [true, %start], [%is_first, %filled_one], [%is_first, %substitute], [false, %drain]
        %next_row = add i64 %row, 1
        %rows_remain = icmp ult i64 %row, %rows
        %lanes_remain = icmp ult i64 %filled, {lanes}
        %goes_on = and i1 %rows_remain, %lanes_remain
        br i1 %goes_on, label %choose, label %full
    choose:
        {_address(mask, "%row") if kernel.masked else ""}
        %mask = {f"load i8, ptr %at{mask}.row" if kernel.masked else "add i8 0, 1"}
        %is_wanted = icmp ne i8 %mask, 0
        br i1 %is_wanted, label %fill, label %substitute
    substitute:
        {lines(_substitute(source, *result) for (source, _), result in zip(substitutes, results, strict=False))}
        br label %seek
    fill:
        %noted = getelementptr i64, ptr %row_of_lane, i64 %filled
        store i64 %row, ptr %noted
        {lines(_fill(n, row, lanes) for n, row in inputs)}
        br label %filled_one
    filled_one:
        %one_more = add i64 %filled, 1
        br label %seek
    full:
        %is_empty = icmp eq i64 %filled, 0
        br i1 %is_empty, label %done, label %compute
    compute:
        call void @{vectors.ENTRY}({"".join(f"ptr %lanes{n}, " for n, _ in inputs + results)}i64 %filled)
        br label %drain
    drain:
        %lane = phi i64 [0, %compute], [%next_lane, %drain]
        %recalled = getelementptr i64, ptr %row_of_lane, i64 %lane
        %own_row = load i64, ptr %recalled
        {lines(_transpose(n, row, "%own_row", "%lane", lanes, into_lane=False) for n, row in results)}
        %next_lane = add i64 %lane, 1
        %is_drained = icmp eq i64 %next_lane, %filled
        br i1 %is_drained, label %seek, label %drain
    done:
        ret void
    }}"""


def _open(n: int, row: Row, may_be_shared: bool) -> str:
    """Defines the buffer's address, and the bytes from one instance's row to the next's."""
    return f"""
        %data{n}.at = getelementptr ptr, ptr %buffers, i64 {n}
        %data{n} = load ptr, ptr %data{n}.at
        %has_rows{n}.at = getelementptr i32, ptr %header, i64 {n}
        %has_rows{n}.32 = {f"load i32, ptr %has_rows{n}.at" if may_be_shared else "add i32 0, 1"}
        %has_rows{n} = icmp ne i32 %has_rows{n}.32, 0
        %stride{n} = select i1 %has_rows{n}, i64 {row.num_bytes}, i64 0"""


def _allocate_lanes(n: int, row: Row, lanes: int) -> str:
    """With zeros, since idle lanes compute too, and must not be slow at it."""
    return f"""
        %lanes{n} = alloca i8, i64 {row.num_bytes * lanes}, align {vectors.ALIGNMENT}
        call void @llvm.memset(ptr %lanes{n}, i8 0, i64 {row.num_bytes * lanes}, i1 false)"""


def _address(n: int, row: str) -> str:
    return f"""
        %offset{n}.{row[1:]} = mul i64 %stride{n}, {row}
        %at{n}.{row[1:]} = getelementptr i8, ptr %data{n}, i64 %offset{n}.{row[1:]}"""


def _substitute(source: int, target: int, row: Row) -> str:
    return f"""{_address(source, "%row")}{_address(target, "%row")}
        call void @llvm.memcpy(ptr %at{target}.row, ptr %at{source}.row, i64 {row.num_bytes}, i1 false)"""


def _fill(n: int, row: Row, lanes: int) -> str:
    """A shared operand stays in the lanes once it is there."""
    return f"""
        %is_needed{n} = or i1 %has_rows{n}, %is_first
        br i1 %is_needed{n}, label %copy{n}, label %copied{n}
    copy{n}:
        {_transpose(n, row, "%row", "%filled", lanes, into_lane=True)}
        br label %copied{n}
    copied{n}:"""


def _transpose(n: int, row: Row, row_number: str, lane: str, lanes: int, into_lane: bool) -> str:
    """Copies between a row, whose entries are side by side, and a lane, whose entries are a vector apart."""
    kind = f"i{8 * row.dtype.itemsize}"
    source, target = ("in_row", "in_lane") if into_lane else ("in_lane", "in_row")
    text = f"{_address(n, row_number)}\n%lane{n} = getelementptr {kind}, ptr %lanes{n}, i64 {lane}"
    for i in range(row.size):
        text += f"""
        %in_row{n}.{i} = getelementptr {kind}, ptr %at{n}.{row_number[1:]}, i64 {i}
        %in_lane{n}.{i} = getelementptr {kind}, ptr %lane{n}, i64 {i * lanes}
        %entry{n}.{i} = load {kind}, ptr %{source}{n}.{i}
        store {kind} %entry{n}.{i}, ptr %{target}{n}.{i}"""
    return text
