"""Choosing how a kernel runs on a platform: by that platform's own target, or else as plain JAX."""

import functools
import importlib
import os
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax

from jaxenv.kernels.kernel import Kernel
from jaxenv.kernels.program import UnsupportedError
from jaxenv.kernels.targets import plain

PLAIN_XLA_VARIABLE = "JAXENV_PLAIN_XLA"
COMPILERS = {"cpu": "CPU vectors", "cuda": "PTX"}  # Each is a package here, with a function `compile_kernel`.
_LOCK = threading.Lock()


class Route(NamedTuple):
    call: Callable[..., Sequence[jax.Array]]  # From the operands to the results.
    description: str


def route(kernel: Kernel, platform: str) -> Route:
    if platform not in COMPILERS:
        return _plain(kernel, f"there is no target for {platform}")
    if os.environ.get(PLAIN_XLA_VARIABLE, "0") != "0":
        return _plain(kernel, f"{PLAIN_XLA_VARIABLE} is set")
    with _LOCK:
        return _compiled(kernel, platform)


@functools.cache
def _compiled(kernel: Kernel, platform: str) -> Route:
    target = importlib.import_module(f"{__name__}.{platform}")  # LLVM is loaded only where it is used.
    try:
        return Route(target.compile_kernel(kernel), COMPILERS[platform])
    except UnsupportedError as reason:
        _warn_once(platform, str(reason))
        return _plain(kernel, str(reason))


def _plain(kernel: Kernel, reason: str) -> Route:
    return Route(functools.partial(plain.call, kernel), f"plain JAX, because {reason}")


@functools.cache
def _warn_once(platform: str, reason: str) -> None:
    warnings.warn(
        f"On {platform}, jaxenv runs a kernel as plain JAX, because {reason}. The results are the same, but it "
        "compiles and runs more slowly. `jaxenv doctor` prints a report.",
        RuntimeWarning,
        stacklevel=1,
    )
