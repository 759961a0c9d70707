"""A kernel as PTX, with an instance in each thread. XLA launches it, and the card's driver compiles it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxenv.kernels.kernel import Kernel, batch_shape, call_compiled
from jaxenv.kernels.passes import fuse_multiply_adds, limit_turns, prune
from jaxenv.kernels.program import Program
from jaxenv.kernels.targets.cuda import first_use, ptx, scalar

SUFFIX = ".ptx"
XLA_TARGET = "__gpu$xla.gpu.ptx"
_MOST_TURNS_IN_A_CHECK, _MORE_WITH_TABLES = 200, 5


def compile_kernel(kernel: Kernel) -> Callable[..., Sequence[jax.Array]]:
    if kernel.is_scalar:
        return _compile_scalar(kernel)
    program = exact_program(kernel)
    launch = _launcher(kernel, program)
    common = [i for i, each in enumerate(program.inputs) if each.is_common]
    # A user's loop may never end on made-up operands, nor one that follows a table. The check's program ends them.
    turns = _MOST_TURNS_IN_A_CHECK * (_MORE_WITH_TABLES if common else 1)
    is_changed = (kernel.options.safeguards or common) and limit_turns(program, turns)
    checked = _launcher(kernel, program) if is_changed else launch
    operands = functools.partial(first_use.made_up_operands, kernel, common)
    first_use.check(checked, operands, lambda: _host_reference(kernel, program))
    return launch


def _compile_scalar(kernel: Any) -> Callable[..., Sequence[jax.Array]]:
    text, results = scalar.render(kernel, name := f"jaxenv_kernel_{kernel.identity}")

    def launch(*operands: Any) -> Sequence[jax.Array]:
        return _launch(results, name, text, *operands)[: len(kernel.results)]

    def operands() -> Any:
        return kernel.examples(first_use.NUM_ROWS) if kernel.examples else first_use.made_up_operands(kernel)

    first_use.check(launch, operands, lambda: kernel.on_host)
    return launch


def _host_reference(kernel: Kernel, program: Program) -> Callable[..., list[np.ndarray]]:
    from jaxenv.kernels.targets.cpu import compile_host_reference

    return compile_host_reference(kernel, program)


def source_of(kernel: Kernel) -> str:
    if kernel.is_scalar:
        return scalar.render(kernel, f"jaxenv_kernel_{kernel.identity}")[0]
    program = exact_program(kernel)
    return ptx.render(kernel, program, _entry_name(kernel, program))


def _launcher(kernel: Kernel, program: Program) -> Callable[..., Sequence[jax.Array]]:
    name = _entry_name(kernel, program)
    results, text = [*kernel.result_types, *ptx.global_scratch(program)], ptx.render(kernel, program, name)
    return lambda *operands: _launch(results, name, text, *operands)[: len(kernel.results)]


def _entry_name(kernel: Kernel, program: Program) -> str:
    return f"jaxenv_kernel_{program.digest()[:16]}_{kernel.masked:d}"


def exact_program(kernel: Kernel) -> Program:
    """One that leaves no rounding to a compiler's choice, so that the card and the host give the same bits."""
    program = kernel.program()
    prune(program)
    fuse_multiply_adds(program)
    return program


def _launch(results: Sequence[Any], name: str, text: str, *operands: Any) -> Sequence[jax.Array]:
    blocks = math.ceil(math.prod(batch_shape(operands)) / ptx.THREADS)
    shape = {"grid_x": blocks, "grid_y": 1, "grid_z": 1, "block_x": ptx.THREADS, "block_y": 1, "block_z": 1}
    numbers = {key: np.int32(number) for key, number in {**shape, "shared_mem_bytes": 0}.items()}
    return call_compiled(XLA_TARGET, results, operands, name=name, kernel_type="ptx", kernel_data=text, **numbers)
