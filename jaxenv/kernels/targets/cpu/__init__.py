"""A kernel as vector code, with an instance in each lane. LLVM compiles it, and XLA calls it through its FFI."""

import ctypes
import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxenv.kernels.cache import cached
from jaxenv.kernels.kernel import Kernel, batch_shape, call_compiled, header
from jaxenv.kernels.passes import prune
from jaxenv.kernels.program import Program, walk
from jaxenv.kernels.targets.cpu import ffi, machine, products, rows, threads, vectors

SUFFIX = ".ll"
_SHORT_PROGRAM = 3000  # Statements.
_FEWEST_LANES = 8  # With these, the largest MuJoCo model that loads fits in float64 too.
_LOADED: dict[tuple[object, ...], Callable[[str], int]] = {}


def compile_kernel(kernel: Kernel) -> Callable[..., Sequence[jax.Array]]:
    """A function of the operands. With `splits=True`, a large batch is split over XLA's threads."""
    name, identity = f"jaxenv_kernel_{kernel.identity}", (kernel.identity, ffi.claimed_version())
    for target, entry in ((name, ffi.ENTRY), (f"{name}_split", ffi.SPLITTING_ENTRY)):
        ffi.register(target, _address(identity, functools.partial(source_of, kernel), entry))

    def call(*operands: jax.Array, splits: bool = False) -> Sequence[jax.Array]:
        return call_compiled(f"{name}_split" if splits and ffi.has_known_threads() else name, kernel, operands)

    return call


def source_of(kernel: Kernel) -> str:
    prune(program := kernel.program())
    counts, lanes = (1 + len(kernel.operands), len(kernel.results)), _choose_lanes(program)
    # A masked kernel skips most rows, and fills its lanes from within a chunk, so it needs larger ones.
    coarseness = 4 if kernel.masked else 1
    splitting = threads.render(sum(counts), lanes, coarseness * threads.least_rows(program), 4 // coarseness)
    handlers = [ffi.handler(*counts, ffi.claimed_version(), splits) for splits in (False, True)]
    return "".join([_source(kernel, program, lanes, exact=False), splitting, *handlers])


def compile_product(shape: products.Shape) -> str:
    """The name by which XLA calls it."""
    version, name = ffi.claimed_version(), "jaxenv_product_" + "_".join(f"{each:d}" for each in shape)
    ffi.register(name, _address((shape, version), functools.partial(products.render, shape, version), ffi.ENTRY))
    return name


def compile_host_reference(kernel: Kernel, program: Program) -> Callable[..., list[np.ndarray]]:
    """A function of NumPy arrays that needs no JAX back end. It runs one instance at a time, and rounds as written."""
    source = functools.partial(_source, kernel, program, lanes=1, exact=True)
    run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_address((program.digest(), kernel.masked), source, rows.ENTRY))

    def run_on_host(*operands: np.ndarray) -> list[np.ndarray]:
        results = [np.empty((*batch_shape(operands), row.size), row.dtype) for row in kernel.results]
        buffers = [header(operands), *map(np.ascontiguousarray, operands), *results]
        run((ctypes.c_void_p * len(buffers))(*(each.ctypes.data for each in buffers)))
        return results

    return run_on_host


def _choose_lanes(program: Program) -> int:
    """With two registers a value, the processor has other work while one waits. A long program has no room for that."""
    is_short = len(walk(program.body)) < _SHORT_PROGRAM
    lanes, each = machine.register_width() * (2 if is_short else 1), vectors.stack_bytes(program)
    while lanes > _FEWEST_LANES and lanes * each > vectors.MOST_STACK_BYTES:
        lanes //= 2
    return lanes


def _source(kernel: Kernel, program: Program, lanes: int, exact: bool) -> str:
    tables = vectors.left_in_rows(program)
    numbers = [i for i, each in enumerate(program.inputs) if each in tables]
    body = vectors.render(program, lanes, exact, in_stretches=kernel.options.safeguards)
    return body + rows.render(kernel, lanes, numbers)


def _address(identity: tuple[object, ...], source: Callable[[], str], function: str) -> int:
    """Where the function is in this process. The source is written only if its code is in no cache."""
    if identity not in _LOADED:
        code = cached((*identity, *machine.identity()), lambda: machine.compile_to_object(source()))
        _LOADED[identity] = machine.load(code)
    return _LOADED[identity](function)
