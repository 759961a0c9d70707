"""Everything that is written for XLA's sake, so that the rest reads as mathematics.

Nothing here changes a right result by more than rounding.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.runtime.compat import WIDE_VECTORS_ARE_SAFE, fusion_barrier

T = TypeVar("T")

XLA_CPU_FLAGS = (
    # With a device on each core, splitting small kernels over threads as well only adds hand-overs.
    "--xla_disable_hlo_passes=cpu-parallel-task-assigner",
    # A ceiling: processors with narrower vectors use what they have.
    *["--xla_cpu_prefer_vector_width=512"] * WIDE_VECTORS_ARE_SAFE,
)


@functools.cache
def on_one_thread() -> dict[str, Any]:
    """Compiler options that put a CPU program's kernels in a row, so that few are handed to other threads."""
    options = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(0).compile()
    except jax.errors.JaxRuntimeError:  # This XLA does not have them.
        return {}
    return options


def for_running_once() -> dict[str, Any]:
    """Compiler options for a program that would take longer to optimise than to run."""
    return {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else {}


@jax.custom_batching.custom_vmap
def any_in_batch(flags: jax.Array) -> jax.Array:
    """Whether any flag is set, here or in any lane of an outer `vmap`.

    A `lax.cond` on the answer stays a branch under `vmap`, where it would otherwise compute both sides.
    """
    return jnp.any(flags)


@any_in_batch.def_vmap
def _any_in_batch_vmap(axis_size: int, in_batched: list[bool], flags: jax.Array) -> tuple[jax.Array, bool]:
    return any_in_batch(flags), False


@jax.jit  # Or each call from plain Python would compile the branches.
def materialize(tree: T) -> T:
    """Compute these arrays once and store them. On a CPU, XLA would compute them again for each of their users."""
    result: T = jax.lax.platform_dependent(tree, cpu=fusion_barrier, default=lambda tree: tree)
    return result


def without_empty_constants(function: Callable[[], T]) -> T:
    """`function()`, with the empty arrays that it closes over made anew. They crash XLA if they enter a `shard_map`."""
    program, form = jax.make_jaxpr(function, return_shape=True)()
    constants = [x if x.size else jnp.zeros(x.shape, x.dtype) for x in program.consts]
    result: T = jax.tree.unflatten(jax.tree.structure(form), jax.core.eval_jaxpr(program.jaxpr, constants))
    return result


def stack_float32(scalars: Iterable[jax.Array]) -> jax.Array:
    """Join scalars into a vector. On a CPU, work that is fused into a `stack` runs one element at a time."""
    return jnp.stack(materialize(list(scalars)), dtype=jnp.float32)
