"""A kernel as vector code, with an instance in each lane, or as scalar code. LLVM compiles it, and XLA calls it."""

import ctypes
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxenv.kernels.kernel import Kernel, batch_shape, call_compiled, header, without_collections
from jaxenv.kernels.passes import prune, take_copies
from jaxenv.kernels.program import Call, Program, UnsupportedError, walk
from jaxenv.kernels.promises import NUM_NEIGHBOURS
from jaxenv.kernels.targets.cpu import direct, ffi, linking, machine, products, rows, scalar, threads, vectors

SUFFIX = ".ll"
_LONG_PROGRAM = 100_000  # Statements. Stretches shorten its compiling by a third.
_SHORT_PROGRAM = 4000  # Statements.
_LEAST_ROWS_A_THREAD = 4
_FEWEST_LANES = 4  # With these, the large kernel of the largest MuJoCo model that loads fits in float64 too.


def compile_kernel(kernel: Kernel) -> Callable[..., Sequence[jax.Array]]:
    """A function of the operands. With `splits=True`, a large batch is split over XLA's threads."""
    name = vectors.symbol(kernel)
    for target, entry in ((name, ffi.ENTRY), (f"{name}_split", ffi.SPLITTING_ENTRY)):
        ffi.register(target, _address_in(kernel, entry))

    def call(*operands: jax.Array, splits: bool = False) -> Sequence[jax.Array]:
        target = f"{name}_split" if splits and ffi.has_known_threads() else name
        return call_compiled(target, kernel.result_types, operands)

    return call


def compile_ahead(kernel: Kernel) -> None:
    if not kernel.is_scalar:
        linking.compile_ahead(_identity(kernel), functools.partial(_source_of, kernel))


def source_of(kernel: Kernel) -> str:
    """With the routines that it calls."""
    sources = [_source_of(kernel), *(scalar.render(each.program(), each.symbol) for each in kernel.routines)]
    return "\n".join(each if isinstance(each, str) else "\n".join(each) for each in sources)


@without_collections()
def _source_of(kernel: Kernel) -> str | machine.Source:
    if kernel.is_scalar:
        return _scalar_source(kernel, _handlers(kernel, lanes=1, least_rows=1, chunks_a_thread=16))
    copies = take_copies(program := kernel.program())
    prune(program)
    lanes = _choose_lanes(program)
    handlers = _handlers(kernel, lanes, threads.least_rows(kernel, program), 1 if kernel.masked else 4)
    return _source(kernel, program, lanes, copies, exact=False, handlers=handlers)


def compile_for_host(kernel: Kernel) -> Callable[..., list[np.ndarray]]:
    """A scalar kernel as a function of NumPy's arrays, which uses every core and needs nothing of XLA."""
    source = functools.partial(_scalar_source, kernel, handlers="")
    address = linking.address((kernel.identity,), source, rows.RANGE, _routines_of(kernel))
    compute = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(address)

    def in_threads(buffers: Any, count: int) -> None:
        parts = max(min(os.cpu_count() or 1, count // _LEAST_ROWS_A_THREAD), 1)
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(lambda i: compute(buffers, count * i // parts, count * (i + 1) // parts), range(parts)))

    return functools.partial(_run_on_buffers, in_threads, kernel)


def run_now(kernel: Kernel, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The code that XLA would call, on NumPy's arrays."""
    if [x.shape[-1] * x.itemsize for x in map(np.asarray, operands)] != [row.num_bytes for row in kernel.operands]:
        raise UnsupportedError("these operands have other types than the kernel")  # Compiled code trusts them.
    results = _run_rows(_address_in(kernel, rows.ENTRY), kernel, *map(np.asarray, operands))
    return [x.view(kind.dtype) for x, kind in zip(results, kernel.result_types, strict=True)]


def compile_scalar(program: Program, inputs: Sequence[Any], results: Sequence[Any]) -> Callable[[list[Any]], Any]:
    """A function from a list of arrays of these types to new ones. Threads may share it."""
    prune(program)
    given, taken = direct.record_of(inputs), direct.record_of(results)
    callees = [x.kernel for x in walk(program.body) if isinstance(x, Call)]
    linked = {vectors.symbol(kernel): _address_in(kernel, rows.ENTRY) for kernel in callees}
    source = functools.partial(direct.render, program, given, taken)
    address = linking.address((direct.ENTRY, program.digest()), source, direct.ENTRY, linked)
    run, room = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)(address), ctypes.c_char * taken.itemsize
    numbers = [(i, kind.dtype.type) for i, kind in enumerate(results) if not kind.shape]  # `item` gives Python's.

    def on_arrays(arrays: list[Any]) -> list[Any]:
        run(np.array(tuple(arrays), given).tobytes(), memory := room())
        outputs = list(np.ndarray((), taken, memory).item())
        for i, kind in numbers:
            outputs[i] = kind(outputs[i])
        return outputs

    return on_arrays


def compile_product(shape: products.Shape) -> str:
    """The name by which XLA calls it."""
    version, name = ffi.claimed_version(), "jaxenv_product_" + "_".join(f"{each:d}" for each in shape)
    ffi.register(name, linking.address((shape, version), functools.partial(products.render, shape, version), ffi.ENTRY))
    return name


def compile_host_reference(kernel: Kernel, program: Program) -> Callable[..., list[np.ndarray]]:
    """A function of NumPy arrays that needs no JAX back end. It runs one instance at a time, and rounds as written."""
    source = functools.partial(_source, kernel, program, lanes=1, copies={}, exact=True)
    return functools.partial(_run_rows, linking.address((program.digest(), kernel.masked), source, rows.ENTRY), kernel)


def _run_rows(address: int, kernel: Kernel, *operands: np.ndarray) -> list[np.ndarray]:
    compute = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
    return _run_on_buffers(lambda buffers, count: compute(buffers), kernel, *operands)


def _run_on_buffers(compute: Callable[[Any, int], Any], kernel: Kernel, *operands: Any) -> list[np.ndarray]:
    results = [np.empty((*batch_shape(operands), row.size), row.dtype) for row in kernel.results]
    buffers = [header(operands), *map(np.ascontiguousarray, operands), *results]
    compute((ctypes.c_void_p * len(buffers))(*(x.ctypes.data for x in buffers)), int(buffers[0][0]))
    return results


def _choose_lanes(program: Program) -> int:
    """With two registers a value, the processor has other work while one waits.

    A long program has no room for that, and one that mostly moves its operands has little to wait for.
    """
    is_short = 4 * sum(x.size for x in program.inputs + program.results) < len(walk(program.body)) < _SHORT_PROGRAM
    lanes, each = machine.register_width() * (2 if is_short else 1), vectors.stack_bytes(program)
    if any(x.is_common for x in program.inputs):
        lanes = min(lanes, NUM_NEIGHBOURS)
    while lanes > _FEWEST_LANES and lanes * each > vectors.MOST_STACK_BYTES:
        lanes //= 2
    return lanes


def _source(
    kernel: Kernel, program: Program, lanes: int, copies: Mapping[int, int], exact: bool, handlers: str = ""
) -> str:
    tables = vectors.left_in_rows(program)
    places = [*enumerate(program.inputs), *enumerate(program.results, start=len(kernel.operands))]
    numbers = {i: each.is_common for i, each in places if each in tables}
    in_stretches = kernel.options.safeguards or len(walk(program.body)) > _LONG_PROGRAM
    body = vectors.render(program, lanes, exact, in_stretches)
    return linking.with_declarations(body + rows.render(kernel, lanes, numbers, copies) + handlers)


def _scalar_source(kernel: Kernel, handlers: str) -> machine.Source:
    plain, optimized = scalar.render(kernel.program(), "instance")
    entries = linking.with_declarations(rows.render_one_by_one(kernel, "instance") + handlers)
    return machine.Source(f"{plain or 'declare i32 @instance()'}\n{entries}", optimized)


def _handlers(kernel: Kernel, lanes: int, least_rows: int, chunks_a_thread: int) -> str:
    counts = 1 + len(kernel.operands), len(kernel.results)
    split = threads.call(sum(counts), lanes, least_rows, chunks_a_thread)
    return "".join(ffi.handler(*counts, ffi.claimed_version(), each) for each in (None, split))


def _address_in(kernel: Kernel, function: str) -> int:
    source = functools.partial(_source_of, kernel)
    return linking.address(_identity(kernel), source, function, _routines_of(kernel))


def _routines_of(kernel: Kernel) -> dict[str, int]:
    def address(routine: Any) -> int:
        source = without_collections()(lambda: scalar.render(routine.program(), routine.symbol))
        return linking.address((routine.symbol,), source, routine.symbol)

    return {routine.symbol: address(routine) for routine in kernel.routines}


def _identity(kernel: Kernel) -> tuple[object, ...]:
    return kernel.identity, ffi.claimed_version()
