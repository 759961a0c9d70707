"""The memory of a derivative that is too large for the stack, in LLVM's language. Each call takes its own."""

from jaxenv.kernels.targets.cpu.linking import routine

DECLARATIONS = "declare void @free(ptr)"
_ALIGNMENT = 64
_FAILURE = "jaxenv has no memory left for a derivative. Take fewer physics steps in one call.\n"


def allocate(name: str, num_bytes: int) -> str:
    """Defines the name as the address. `NAME.block` holds what `malloc` gave."""
    return f"""{name}.block = alloca ptr
        {name}.taken = call noalias ptr {_taken()}(i64 {num_bytes + _ALIGNMENT})
        store ptr {name}.taken, ptr {name}.block
        {_aligned(name, f"{name}.taken")}"""


def free(name: str) -> str:
    return f"{name}.freed = load ptr, ptr {name}.block\ncall void @free(ptr {name}.freed)"


def open_tape(name: str, size: int, cell_bytes: int) -> str:
    """A tape moves when it grows, so `NAME.at` holds its address, and `NAME.room` its size."""
    return f"""{allocate(name, size * cell_bytes)}
        {name}.at = alloca ptr
        {name}.room = alloca i32
        store ptr {name}, ptr {name}.at
        store i32 {size}, ptr {name}.room"""


def grow(name: str, size: str, cell_bytes: int, label: int) -> str:
    """To twice this size, if it is smaller than that size."""
    own = f"%grow{label}"
    return f"""{own}.room = load i32, ptr {name}.room
        {own}.is_needed = icmp ugt i32 {size}, {own}.room
        br i1 {own}.is_needed, label {own}, label {own}.done, !prof !{{!"branch_weights", i32 1, i32 1000000}}
    {own[1:]}:
        {own}.size = shl i32 {size}, 1
        {own}.block = load ptr, ptr {name}.block
        {own}.taken = call ptr {_enlarged()}(ptr {own}.block, i32 {own}.room, i32 {own}.size, i64 {cell_bytes})
        {_aligned(f"{own}.at", f"{own}.taken")}
        store ptr {own}.taken, ptr {name}.block
        store ptr {own}.at, ptr {name}.at
        store i32 {own}.size, ptr {name}.room
        br label {own}.done
    {own[1:]}.done:"""


def _aligned(name: str, block: str) -> str:
    return f"""{name}.beyond = getelementptr i8, ptr {block}, i64 {_ALIGNMENT}
        {name} = call ptr @llvm.ptrmask.p0.i64(ptr {name}.beyond, i64 -{_ALIGNMENT})"""


def _malloc_or_end(name: str, linkage: str) -> str:
    """Compiled code cannot raise an error, so it says why the process ends."""
    text = _FAILURE.replace("\n", "\\0A")
    return f"""declare ptr @malloc(i64)
    declare i64 @write(i32, ptr, i64)
    declare void @abort()
    @failure = private constant [{len(_FAILURE)} x i8] c"{text}"
    define {linkage} ptr {name}(i64 %bytes) {{
        %block = call ptr @malloc(i64 %bytes)
        %has_failed = icmp eq ptr %block, null
        br i1 %has_failed, label %end, label %give
    end:
        call i64 @write(i32 2, ptr @failure, i64 {len(_FAILURE)})
        call void @abort()
        unreachable
    give:
        ret ptr %block
    }}"""


@routine
def _taken(name: str) -> str:
    return _malloc_or_end(name, "")


@routine
def _enlarged(name: str) -> str:
    """A size that an index cannot reach asks for more than there is."""
    return f"""{DECLARATIONS}
    {_malloc_or_end("@taken", "internal")}
    define ptr {name}(ptr %old, i32 %old_size.32, i32 %size.32, i64 %cell_bytes) {{
        %old_size = zext i32 %old_size.32 to i64
        %size = zext i32 %size.32 to i64
        %old_bytes = mul i64 %old_size, %cell_bytes
        %bytes = mul i64 %size, %cell_bytes
        %padded = add i64 %bytes, {_ALIGNMENT}
        %is_too_long = icmp slt i32 %size.32, 0
        %asked = select i1 %is_too_long, i64 -1, i64 %padded
        %new = call ptr @taken(i64 %asked)
        {_aligned("%from", "%old")}
        {_aligned("%to", "%new")}
        call void @llvm.memcpy(ptr %to, ptr %from, i64 %old_bytes, i1 false)
        call void @free(ptr %old)
        ret ptr %new
    }}"""
