"""The loop over the rows, in LLVM's language. It fills the lanes with those that are wanted, and computes them."""

from collections.abc import Iterable, Mapping

from jaxenv.kernels.kernel import Kernel, Row
from jaxenv.kernels.targets.cpu import transposes, vectors
from jaxenv.kernels.targets.cpu.linking import routine

ENTRY, RANGE = "rows", "range_of_rows"
_ALL_ROWS = f"""
    define void @{ENTRY}(ptr %buffers) {{
        %header = load ptr, ptr %buffers
        %rows.32 = load i32, ptr %header
        %rows = zext i32 %rows.32 to i64
        call void @{RANGE}(ptr %buffers, i64 0, i64 %rows)
        ret void
    }}"""


def render(kernel: Kernel, lanes: int, left_in_rows: Mapping[int, bool], copies: Mapping[int, int]) -> str:
    """It takes an array of the buffers' addresses. Buffer `n` is copied to or from `%lanes{n}`, which has vectors.

    For the inputs and results that are `left_in_rows`, that has the address of each lane's row, and idle lanes read the
    first row. If they map to True, the lanes have one row in common, and it has just that address.
    The results in `copies` repeat an input, and go from row to row. So do the substitutes, before any row is computed.
    """
    numbered = list(enumerate([*kernel.operands, *kernel.results], start=1))
    inputs, results = numbered[: len(kernel.inputs)], numbered[len(kernel.operands) :]
    repeated = [(source + 1, *results[i]) for i, source in copies.items()]
    substitutes = [(len(inputs) + 1 + i, *result) for i, result in enumerate(results)]
    in_all_rows, in_wanted_rows = (substitutes, repeated) if kernel.masked else (repeated, [])
    copied_in = [(n, row) for n, row in inputs if n - 1 not in left_in_rows and row.size]
    copied_out = [
        (n, row) for i, (n, row) in enumerate(results) if row.size and i not in copies and n - 1 not in left_in_rows
    ]
    sizes = {n: row.num_bytes for n, row in copied_in + copied_out} | {i + 1: 8 for i in left_in_rows}
    mask = len(kernel.operands)
    return f"""{_ALL_ROWS}
    define internal void @{RANGE}(ptr %buffers, i64 %begin, i64 %end) noinline {{
    start:
        %header = load ptr, ptr %buffers
        {_allocate("%row_of_lane", 4 * lanes)}
        {_allocate("%places", 8 * lanes)}
        {_allocate("%discarded", max((row.num_bytes for _, row in copied_out), default=1))}
        {_lines(_open(n, row, may_be_shared=n <= len(kernel.operands)) for n, row in numbered)}
        {_lines(_allocate(f"%lanes{n}", sizes.get(n, 0) * lanes) for n, _ in inputs + results)}
        {_lines(_copy_rows(*each, "%begin", "%end") for each in in_all_rows)}
        br label %seek
    seek:
        %row = phi i64 [%begin, %start], [%next_row, %note], [%next_row, %choose], [%row, %drained]
        %filled = phi i64 [0, %start], [%one_more, %note], [%filled, %choose], [0, %drained]
        %is_first = phi i1 [true, %start], [%is_first, %note], [%is_first, %choose], [false, %drained]
        %row.32 = trunc i64 %row to i32
        %next_row = add i64 %row, 1
        %rows_remain = icmp ult i64 %row, %end
        %lanes_remain = icmp ult i64 %filled, {lanes}
        %goes_on = and i1 %rows_remain, %lanes_remain
        br i1 %goes_on, label %choose, label %full
    choose:
        {_address(mask) if kernel.masked else ""}
        %mask = {f"load i8, ptr %at{mask}" if kernel.masked else "add i8 0, 1"}
        %is_wanted = icmp ne i8 %mask, 0
        br i1 %is_wanted, label %note, label %seek
    note:
        {_lines(_copy_rows(*each, "%row", "%next_row") for each in in_wanted_rows)}
        %noted = getelementptr i32, ptr %row_of_lane, i64 %filled
        store i32 %row.32, ptr %noted
        %one_more = add i64 %filled, 1
        br label %seek
    full:
        %is_empty = icmp eq i64 %filled, 0
        br i1 %is_empty, label %done, label %fill
    fill:
        {_find_run(lanes)}
        {_lines(_find_in_rows(i + 1, lanes, is_common) for i, is_common in left_in_rows.items())}
        {_lines(_copy(n, row, lanes, into_lanes=True) for n, row in copied_in)}
        call void @{vectors.ENTRY}({"".join(f"ptr %lanes{n}, " for n, _ in inputs + results)}i64 %filled)
        {_lines(_copy(n, row, lanes, into_lanes=False) for n, row in copied_out)}
        br label %drained
    drained:
        br label %seek
    done:
        ret void
    }}"""


def render_one_by_one(kernel: Kernel, function: str) -> str:
    """The same for a function of one instance, which works on its rows where they are."""
    numbered = list(enumerate([*kernel.operands, *kernel.results], start=1))
    return f"""{_ALL_ROWS}
    define void @{RANGE}(ptr %buffers, i64 %begin, i64 %end) noinline {{
    start:
        %header = load ptr, ptr %buffers
        {_lines(_open(n, row, may_be_shared=n <= len(kernel.operands)) for n, row in numbered)}
        br label %test
    test:
        %row = phi i64 [%begin, %start], [%next_row, %compute]
        %goes_on = icmp ult i64 %row, %end
        br i1 %goes_on, label %compute, label %done
    compute:
        %row.32 = trunc i64 %row to i32
        {_lines(_address(n) for n, _ in numbered)}
        call i32 @{function}({", ".join(f"ptr %at{n}" for n, _ in numbered)})
        %next_row = add i64 %row, 1
        br label %test
    done:
        ret void
    }}"""


def _lines(parts: Iterable[str]) -> str:
    return "\n".join(parts)


def _allocate(name: str, num_bytes: int) -> str:
    return f"{name} = alloca i8, i64 {num_bytes}, align {vectors.ALIGNMENT}"


def _open(n: int, row: Row, may_be_shared: bool) -> str:
    """Defines the buffer's address, how many instances share a row, and the bytes from one row to the next."""
    return f"""
        %data{n}.at = getelementptr ptr, ptr %buffers, i64 {n}
        %data{n} = load ptr, ptr %data{n}.at
        %sharing{n}.at = getelementptr i32, ptr %header, i64 {n}
        %sharing{n} = {f"load i32, ptr %sharing{n}.at" if may_be_shared else "add i32 0, 1"}
        %has_rows{n} = icmp ne i32 %sharing{n}, 0
        %has_all_rows{n} = icmp eq i32 %sharing{n}, 1
        %group{n} = call i32 @llvm.umax(i32 %sharing{n}, i32 1)
        %stride{n} = select i1 %has_rows{n}, i64 {row.num_bytes}, i64 0"""


def _address(n: int, row: str = "%row.32") -> str:
    return f"""
        %own_row{n}.32 = udiv i32 {row}, %group{n}
        %own_row{n} = zext i32 %own_row{n}.32 to i64
        %offset{n} = mul i64 %stride{n}, %own_row{n}
        %at{n} = getelementptr i8, ptr %data{n}, i64 %offset{n}"""


def _copy_rows(source: int, target: int, row: Row, begin: str, end: str) -> str:
    buffers = f"ptr %data{target}, ptr %data{source}, i32 %sharing{source}"
    return f"call void {_copy_range()}({buffers}, i64 {row.num_bytes}, i64 {begin}, i64 {end})"


@routine
def _copy_range(name: str) -> str:
    """From an operand to a result. It takes one call of memcpy if each instance has a row of its own."""
    return f"""
    define void {name}(ptr %result, ptr %operand, i32 %sharing.32, i64 %size, i64 %begin, i64 %end) {{
    start:
        %sharing = zext i32 %sharing.32 to i64
        %has_all_rows = icmp eq i64 %sharing, 1
        %has_rows = icmp ne i64 %sharing, 0
        %group = select i1 %has_rows, i64 %sharing, i64 %end
        %count = sub i64 %end, %begin
        %rows_a_turn = select i1 %has_all_rows, i64 %count, i64 1
        %bytes_a_turn = mul i64 %rows_a_turn, %size
        br label %test
    test:
        %row = phi i64 [%begin, %start], [%next_row, %copy]
        %goes_on = icmp ult i64 %row, %end
        br i1 %goes_on, label %copy, label %done
    copy:
        %own_row = udiv i64 %row, %group
        %from.offset = mul i64 %own_row, %size
        %from = getelementptr i8, ptr %operand, i64 %from.offset
        %to.offset = mul i64 %row, %size
        %to = getelementptr i8, ptr %result, i64 %to.offset
        call void @llvm.memcpy(ptr %to, ptr %from, i64 %bytes_a_turn, i1 false)
        %next_row = add i64 %row, %rows_a_turn
        br label %test
    done:
        ret void
    }}"""


def _find_run(lanes: int) -> str:
    """Defines whether the lanes have rows that follow each other, and where those begin."""
    return f"""
        %first_row.32 = load i32, ptr %row_of_lane
        %first_row = zext i32 %first_row.32 to i64
        %span = sub i64 %row, %first_row
        %has_no_gap = icmp eq i64 %span, {lanes}
        %is_full = icmp eq i64 %filled, {lanes}
        %is_one_run = and i1 %has_no_gap, %is_full"""


@routine
def _find_rows(name: str, lanes: int) -> str:
    """A function that notes the address of each lane's row. The idle lanes get `%otherwise`."""
    return f"""
    define void {name}(
        ptr %places, ptr %data, i64 %stride, i32 %group, ptr %numbers, i64 %count, ptr %otherwise
    ) {{
    start:
        %instances = load <{lanes} x i32>, ptr %numbers, align 4
        %is_grouped = icmp ugt i32 %group, 1
        br i1 %is_grouped, label %divide, label %find
    divide:
        {vectors.spread("%groups", "i32 %group", lanes)}
        %divided = udiv <{lanes} x i32> %instances, %groups
        br label %find
    find:
        %rows.32 = phi <{lanes} x i32> [%instances, %start], [%divided, %divide]
        %rows = zext <{lanes} x i32> %rows.32 to <{lanes} x i64>
        {vectors.spread("%strides", "i64 %stride", lanes)}
        {vectors.spread("%counts", "i64 %count", lanes)}
        {vectors.spread("%others", "ptr %otherwise", lanes)}
        %offsets = mul <{lanes} x i64> %rows, %strides
        %own = getelementptr i8, ptr %data, <{lanes} x i64> %offsets
        %in_use = icmp ult <{lanes} x i64> <{", ".join(f"i64 {i}" for i in range(lanes))}>, %counts
        %chosen = select <{lanes} x i1> %in_use, <{lanes} x ptr> %own, <{lanes} x ptr> %others
        store <{lanes} x ptr> %chosen, ptr %places, align 8
        ret void
    }}"""


def _find_in_rows(n: int, lanes: int, is_common: bool) -> str:
    if is_common:
        return f"{_address(n, '%first_row.32')}\nstore ptr %at{n}, ptr %lanes{n}"
    return _find(n, lanes, f"%lanes{n}", f"%data{n}")


def _find(n: int, lanes: int, places: str, otherwise: str) -> str:
    buffer = f"ptr %data{n}, i64 %stride{n}, i32 %group{n}"
    return f"call void {_find_rows(lanes)}(ptr {places}, {buffer}, ptr %row_of_lane, i64 %filled, ptr {otherwise})"


def _copy(n: int, row: Row, lanes: int, into_lanes: bool) -> str:
    """A shared operand stays in the lanes once it is there. A run of single numbers is a vector already."""
    ends = [f"ptr %lanes{n}", f"ptr %run{n}"][:: 1 if into_lanes else -1]
    return f"""
        %is_needed{n} = or i1 %has_rows{n}, %is_first
        %has_run{n} = and i1 %has_all_rows{n}, {"%is_one_run" if row.size == 1 else "false"}
        br i1 %is_needed{n}, label %copy{n}, label %copied{n}
    copy{n}:
        br i1 %has_run{n}, label %at_once{n}, label %transpose{n}
    at_once{n}:
        %run{n} = getelementptr i{8 * row.dtype.itemsize}, ptr %data{n}, i64 %first_row
        call void @llvm.memcpy({", ".join(ends)}, i64 {row.dtype.itemsize * lanes}, i1 false)
        br label %copied{n}
    transpose{n}:
        {_find(n, lanes, "%places", f"%data{n}" if into_lanes else "%discarded")}
        call void {transposes.name_of(row, lanes, into_lanes)}(ptr %places, ptr %lanes{n}, i64 {row.size})
        br label %copied{n}
    copied{n}:"""
