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
from jaxenv.kernels.targets.cpu import ffi, machine, products, rows, vectors

SUFFIX = ".ll"
_SHORT_PROGRAM = 3000  # Statements.
_FEWEST_LANES = 8  # With these, the largest MuJoCo model that loads fits in float64 too.
_ADDRESSES: dict[tuple[object, ...], int] = {}


def compile_kernel(kernel: Kernel) -> Callable[..., Sequence[jax.Array]]:
    name, identity = f"jaxenv_kernel_{kernel.identity}", (kernel.identity, ffi.claimed_version())
    ffi.register(name, _address(identity, functools.partial(source_of, kernel), ffi.ENTRY))
    return lambda *operands: call_compiled(name, kernel, operands)


def source_of(kernel: Kernel) -> str:
    prune(program := kernel.program())
    handler = ffi.handler(1 + len(kernel.operands), len(kernel.results), ffi.claimed_version())
    return _source(kernel, program, _choose_lanes(program), exact=False) + handler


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
    if identity not in _ADDRESSES:
        code = cached((*identity, *machine.identity()), lambda: machine.compile_to_object(source()))
        _ADDRESSES[identity] = machine.load(code, function)
    return _ADDRESSES[identity]
