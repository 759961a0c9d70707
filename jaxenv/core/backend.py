"""Everything that is written for XLA's sake, so that the rest reads as mathematics.

Nothing here changes a result by more than rounding.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

T = TypeVar("T")

XLA_CPU_FLAGS = (
    # With a device on each core, splitting small kernels over threads as well only adds hand-overs.
    "--xla_disable_hlo_passes=cpu-parallel-task-assigner",
    # A ceiling: processors with narrower vectors use what they have.
    "--xla_cpu_prefer_vector_width=512",
)

_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_THREEFRY_PARITY = 0x1BD11BDA


@functools.cache
def on_one_thread() -> dict[str, Any]:
    """Compiler options that put a CPU program's kernels in a row, so that few are handed to other threads."""
    options = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    try:
        jax.jit(jnp.negative, compiler_options=options).lower(0).compile()
    except jax.errors.JaxRuntimeError:  # This XLA does not have them.
        return {}
    return options


@jax.jit
def threefry(key_data: jax.Array, first: ArrayLike, second: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The Threefry-2x32 block cipher of Salmon et al. (2011), bit for bit as in `jax.random`.

    On a CPU, JAX runs the 20 rounds as a loop of separate kernels. Written out, they fuse into one.
    """
    schedule = (key_data[0], key_data[1], key_data[0] ^ key_data[1] ^ np.uint32(_THREEFRY_PARITY))
    x = jnp.asarray(first).astype(jnp.uint32) + schedule[0]
    y = jnp.asarray(second).astype(jnp.uint32) + schedule[1]
    for group in range(1, 6):
        for rotation in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = x ^ ((y << rotation) | (y >> (32 - rotation)))
        x = x + schedule[group % 3]
        y = y + schedule[(group + 1) % 3] + group
    return x, y


def random_bits(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """What `jax.random.bits` gives for uint32, sooner."""
    config = jax.config.values
    default_generator = jax.random.key_impl(key) == "threefry2x32" and config.get("jax_threefry_partitionable", True)
    # The key-reuse checker sees only JAX's own functions.
    if not default_generator or config["jax_debug_key_reuse"] or math.prod(shape) >= 2**32:
        return jax.random.bits(key, shape, jnp.uint32)
    x, y = threefry(jax.random.key_data(key), 0, jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape))
    return x ^ y


@jax.custom_jvp
@jax.jit
def sin_cos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The sine and cosine of an angle of at most 100,000 radians in size."""
    if jnp.result_type(angle) != jnp.float32:
        return _library_sin_cos(angle)
    return jax.lax.platform_dependent(angle, cpu=_polynomial_sin_cos, default=_library_sin_cos)


@sin_cos.defjvp
def _sin_cos_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[Any, Any]:
    sin, cos = sin_cos(*primals)
    return (sin, cos), (cos * tangents[0], -sin * tangents[0])


def _library_sin_cos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    return jnp.sin(angle), jnp.cos(angle)


def _polynomial_sin_cos(angle: jax.Array) -> tuple[jax.Array, jax.Array]:
    """XLA before 0.12 calls the C library for one element at a time; polynomials use the vector units.

    The split of pi/2 and the coefficients are those of Moshier's Cephes library.
    """
    quarter_turns = jnp.round(angle * (2 / math.pi))
    x = angle
    for part_of_half_pi in (1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8):
        x = x - quarter_turns * part_of_half_pi
    xx = x * x
    sin = x + x * xx * (-1.6666654611e-1 + xx * (8.3321608736e-3 + xx * -1.9515295891e-4))
    cos = 1 + xx * (-0.5 + xx * (4.166664568298827e-2 + xx * (-1.388731625493765e-3 + xx * 2.443315711809948e-5)))
    # The sum's lowest bits are those of the whole number. A conversion would also have to test its range.
    quadrant = jax.lax.bitcast_convert_type(quarter_turns + 1.5 * 2**23, jnp.int32)
    odd = quadrant & 1 == 1
    sin, cos = jnp.where(odd, cos, sin), jnp.where(odd, sin, cos)
    return jnp.where(quadrant & 2 == 2, -sin, sin), jnp.where((quadrant + 1) & 2 == 2, -cos, cos)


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
    result: T = jax.lax.platform_dependent(tree, cpu=_fusion_barrier, default=lambda tree: tree)
    return result


def _fusion_barrier(tree: Any) -> Any:
    if jax.__version_info__ >= (0, 11):
        return jax.lax.optimization_barrier(tree)
    # Older versions drop barriers before they fuse, but never fuse across a branch that they cannot predict.
    always = jax.lax.optimization_barrier(jnp.asarray(True))
    return jax.lax.cond(always, lambda tree: tree, lambda tree: jax.tree.map(jnp.zeros_like, tree), tree)


def stack_float32(scalars: Iterable[jax.Array]) -> jax.Array:
    """Join scalars into a vector. On a CPU, work that is fused into a `stack` runs one element at a time."""
    return jnp.stack(materialize(list(scalars)), dtype=jnp.float32)
