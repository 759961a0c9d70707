"""Choosing how a kernel runs on a platform: by that platform's own target, or else as plain JAX."""

import functools
import importlib
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax

from jaxenv.kernels.cache import in_memory
from jaxenv.kernels.kernel import Kernel
from jaxenv.kernels.program import UnsupportedError
from jaxenv.kernels.targets import plain

PLAIN_XLA_VARIABLE = "JAXENV_PLAIN_XLA"
COMPILERS = {"cpu": "CPU vectors", "cuda": "PTX"}  # Each is a package here, with a function `compile_kernel`.
Call = Callable[..., Sequence[jax.Array]]  # From the operands to the results.
_LOCK = threading.Lock()


class Route(NamedTuple):
    call: Call
    description: str


def is_turned_off() -> bool:
    return os.environ.get(PLAIN_XLA_VARIABLE, "") not in ("", "0")


def route(kernel: Kernel, platform: str) -> Route:
    if platform not in COMPILERS:
        return _plain(kernel, f"there is no target for {platform}")
    if is_turned_off():
        return _plain(kernel, f"{PLAIN_XLA_VARIABLE} is set")
    with _LOCK:
        if not (outcome := _outcome(kernel.digest or kernel, platform)):
            outcome.append(_compile(kernel, platform))
    (call,) = outcome
    return _plain(kernel, call) if isinstance(call, str) else Route(call, COMPILERS[platform])


def product_target(count: int, height: int, depth: int, width: int, transposed: bool) -> str | None:
    """The name under which a CPU's XLA can call these matrix products, or None if they are left to XLA."""
    if is_turned_off():
        return None
    from jaxenv.kernels.targets import cpu

    try:
        with _LOCK:
            return cpu.compile_product(cpu.products.Shape(count, height, depth, width, transposed))
    except UnsupportedError as reason:
        _warn_once("cpu", "a kernel", str(reason))
        return None


@in_memory
def _outcome(identity: object, platform: str) -> list[Call | str]:
    """The place for a compiled kernel, or for why it could not be compiled."""
    return []


def _compile(kernel: Kernel, platform: str) -> Call | str:
    target = importlib.import_module(f"{__name__}.{platform}")  # LLVM is loaded only where it is used.
    try:
        return target.compile_kernel(kernel)  # type: ignore[no-any-return]
    except UnsupportedError as reason:
        _warn_once(platform, kernel.name if kernel.is_users else "a kernel", str(reason))
        return str(reason)


def _plain(kernel: Kernel, reason: str) -> Route:
    return Route(functools.partial(plain.call, kernel), f"plain JAX, because {reason}")


@functools.cache
def _warn_once(platform: str, what: str, reason: str) -> None:
    warnings.warn(
        f"On {platform}, jaxenv runs {what} as plain JAX, because {reason}. The results are the same, but it "
        "compiles and runs more slowly. `jaxenv doctor` prints a report.",
        RuntimeWarning,
        stacklevel=1,
    )
