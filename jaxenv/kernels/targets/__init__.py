"""Choosing how a kernel runs on a platform: by that platform's own target, or else as plain JAX or a callback."""

import contextlib
import functools
import importlib
import os
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxenv.kernels.cache import in_memory
from jaxenv.kernels.kernel import Kernel, batch_types
from jaxenv.kernels.passes import prune
from jaxenv.kernels.printing import as_text
from jaxenv.kernels.program import UnsupportedError
from jaxenv.kernels.targets import plain

PLAIN_XLA_VARIABLE = "JAXENV_PLAIN_XLA"
DUMP_VARIABLE = "JAXENV_DUMP_KERNELS"
# Each is a package here, with `compile_kernel`, `source_of` and `SUFFIX`.
COMPILERS = {"cpu": "CPU vectors", "cuda": "PTX"}
Call = Callable[..., Sequence[jax.Array]]  # From the operands to the results.
LOCK = threading.RLock()


class Route(NamedTuple):
    call: Call
    description: str
    is_compiled: bool = True


def is_turned_off() -> bool:
    return os.environ.get(PLAIN_XLA_VARIABLE, "") not in ("", "0")


def route(kernel: Kernel, platform: str, splits: bool = False, warns: bool = True) -> Route:
    """`splits` is for a CPU, where a large batch then runs on XLA's threads."""
    if platform not in COMPILERS:
        return _fallback(kernel, f"there is no target for {platform}")
    if is_turned_off():
        return _fallback(kernel, f"{PLAIN_XLA_VARIABLE} is set")
    with LOCK:
        try:
            call = _compiled(kernel, platform)
        except UnsupportedError as reason:
            if warns:
                _warn_once(platform, kernel.options.name, str(reason), _fallback_of(kernel))
            return _fallback(kernel, str(reason))
        if (folder := os.environ.get(DUMP_VARIABLE, "")) not in ("", "0"):
            _dump(kernel, _target(platform), Path(folder))
    return Route(functools.partial(call, splits=True) if splits else call, COMPILERS[platform])


def compile_ahead(kernel: Kernel) -> None:
    """For a kernel that is about to be lowered, most likely for the default device."""
    if not is_turned_off() and jax.default_backend() == "cpu":
        with contextlib.suppress(UnsupportedError), LOCK:  # `route` will say so.
            _target("cpu").compile_ahead(kernel)


def on_host(kernel: Kernel) -> Callable[..., list[np.ndarray]]:
    """A scalar kernel as a function of NumPy's arrays."""
    with LOCK:
        compute: Callable[..., list[np.ndarray]] = _target("cpu").compile_for_host(kernel)
    return compute


def product_target(count: int, height: int, depth: int, width: int, transposed: bool) -> str | None:
    """The name under which a CPU's XLA can call these matrix products, or None if they are left to XLA."""
    if is_turned_off():
        return None
    from jaxenv.kernels.targets import cpu

    try:
        with LOCK:
            return cpu.compile_product(cpu.products.Shape(count, height, depth, width, transposed))
    except UnsupportedError as reason:
        _warn_once("cpu", "a kernel", str(reason), "plain JAX")
        return None


def _target(platform: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{platform}")  # LLVM is loaded only where it is used.


def _compiled(kernel: Kernel, platform: str) -> Call:
    if not (outcome := _outcome(kernel.identity, tuple(x.dtype for x in kernel.result_types), platform)):
        try:
            outcome.append(_target(platform).compile_kernel(kernel))
        except UnsupportedError as reason:
            outcome.append(str(reason))
    if isinstance(call := outcome[0], str):
        raise UnsupportedError(call)
    return call


@in_memory
def _outcome(*key: object) -> list[Call | str]:
    """The place for a compiled kernel, or for why it could not be compiled."""
    return []


def _dump(kernel: Kernel, target: ModuleType, folder: Path) -> None:
    """Writes the program and the target's source. Both are made anew, since the machine code may come from a cache."""
    stem = re.sub(r"\W+", "_", kernel.options.name).strip("_") + f"-{kernel.digest[:10]}"
    program = kernel.program()
    if not kernel.is_scalar:
        prune(program)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{stem}.txt").write_text(as_text(program))
        (folder / f"{stem}{target.SUFFIX}").write_text(target.source_of(kernel))
    except OSError as error:
        raise ValueError(f"{DUMP_VARIABLE} must name a folder that can be written to, but {error}.") from error


def _fallback(kernel: Kernel, reason: str) -> Route:
    call = _call_back if kernel.is_scalar else plain.call
    return Route(functools.partial(call, kernel), f"{_fallback_of(kernel)}, because {reason}", is_compiled=False)


def _fallback_of(kernel: Kernel) -> str:
    return "a callback to the CPU's code" if kernel.is_scalar else "plain JAX"


def _call_back(kernel: Kernel, *operands: jax.Array) -> Any:
    compute = on_host(kernel)
    types = batch_types(kernel.result_types, operands)
    return jax.pure_callback(lambda *arrays: compute(*map(np.asarray, arrays)), types, *operands)


@functools.cache
def _warn_once(platform: str, what: str, reason: str, how: str) -> None:
    warnings.warn(
        f"On {platform}, jaxenv runs {what} as {how}, because {reason}. The results are the same, but it "
        "compiles and runs more slowly. `jaxenv doctor` prints a report.",
        RuntimeWarning,
        stacklevel=1,
    )
