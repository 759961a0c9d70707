"""Several processes as one program, on `jax.distributed`. With one process, all of this does nothing."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxenv.core.arguments import checked_count
from jaxenv.core.trees import PyTree
from jaxenv.runtime.termination import keeping_sigterm

_HEARTBEAT_SECONDS = 20  # A process that is silent for this long counts as dead.
_SIGNS_OF_A_LOSS = ("gloo", "nccl", "coordination", "heartbeat")


def join(coordinator: Any, num_processes: Any, process_index: Any) -> None:
    if None in (coordinator, num_processes, process_index):
        raise ValueError("Several processes need all three: the coordinator, their number and this one's index.")
    host, _, port = str(coordinator).rpartition(":")
    if not host or not port.isdecimal():
        raise ValueError(f"The coordinator must be process 0's HOST:PORT, as in 127.0.0.1:9876, not {coordinator!r}.")
    if checked_count("process_index", process_index, minimum=0) >= checked_count("num_processes", num_processes):
        raise ValueError(f"The process index must be from 0 to {num_processes - 1}, but is {process_index}.")
    if jax.distributed.is_initialized():
        return
    stays_local = host in ("127.0.0.1", "localhost", "[::1]") and "JAX_COORDINATOR_BIND_ADDRESS" not in os.environ
    # JAX's preemption service catches SIGTERM and only makes a note of it, for a program that asks.
    with contextlib.nullcontext() if "JAX_ENABLE_PREEMPTION_SERVICE" in os.environ else keeping_sigterm():
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_index,
            cluster_detection_method="deactivate",  # Which would ask cloud metadata hosts.
            coordinator_bind_address=coordinator if stays_local else None,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )


def is_leader() -> bool:
    return jax.process_index() == 0


def leaders_choice(flag: bool) -> bool:
    return bool(multihost_utils.broadcast_one_to_all(np.int32(flag))) if jax.process_count() > 1 else flag


def agree(*numbers: int) -> bool:
    rows = multihost_utils.process_allgather(np.array(numbers, np.uint32)) if jax.process_count() > 1 else [numbers]
    return bool(np.all(np.equal(rows, numbers)))


def gathered(tree: PyTree) -> PyTree:
    """The tree as whole NumPy arrays. Every process must call it."""

    def whole(x: Any) -> np.ndarray:
        is_here = not isinstance(x, jax.Array) or x.is_fully_addressable or x.is_fully_replicated
        return np.asarray(x if is_here else multihost_utils.process_allgather(x, tiled=True))

    # Waiting raises the error of a program that failed. Converting its result could wait for ever.
    return jax.tree.map(whole, jax.block_until_ready(tree))


@contextlib.contextmanager
def explaining_losses(remedy: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not any(sign in str(error).lower() for sign in _SIGNS_OF_A_LOSS):
            raise
        raise ConnectionError(f"Another process has died or cannot be reached, so this one stops. {remedy}") from error
