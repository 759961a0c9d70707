"""A number that tells whether a stored result of a function is still good."""

import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.trees import is_key

_GOLDEN_RATIO = np.uint32(0x9E3779B1)


def fingerprint(function: Callable[..., Any], *example_args: Any) -> tuple[jax.Array, jax.Array]:
    """Hash the function's program and the values that it closes over, traced ones too, into a uint32.

    Also says whether any of those values is being differentiated: a stored result would carry no gradient.
    """
    program = jax.make_jaxpr(function)(*example_args)
    text = re.sub(r"0x[0-9a-f]+", "", str(program.jaxpr))  # Addresses would differ from process to process.
    digest = jnp.uint32(zlib.crc32(text.encode()))
    for value in filter(np.size, _closed_over(program)):  # An empty array that enters a `shard_map` can crash XLA.
        digest = _mix(digest) + _hash(value)
    floats = [value for value in program.consts if value.size and jnp.issubdtype(value.dtype, jnp.floating)]
    return digest, _is_differentiated(floats) > 0


def _closed_over(program: Any) -> Iterator[Any]:
    """The arrays that a jaxpr's text leaves out: its constants, and those of the programs inside it."""
    yield from getattr(program, "consts", ())
    for equation in program.eqns:
        yield from (operand.val for operand in equation.invars if np.ndim(getattr(operand, "val", 0)))
        for parameter in jax.tree.leaves(equation.params):
            if hasattr(parameter, "eqns"):
                yield from _closed_over(parameter)


def _hash(value: Any) -> jax.Array:
    if not isinstance(value, jax.Array):  # Left to XLA, even a constant may be hashed again in every step.
        return jnp.uint32(zlib.crc32(np.asarray(value).tobytes()))
    words = _words(value)
    positions = jnp.arange(words.size, dtype=jnp.uint32) * _GOLDEN_RATIO
    return _mix(_mix(words) + positions).sum(dtype=jnp.uint32)


def _words(value: jax.Array) -> jax.Array:
    """The value's bits as a flat uint32 array."""
    array = jax.random.key_data(value) if is_key(value) else jax.lax.stop_gradient(value)
    if jnp.iscomplexobj(array):
        array = jnp.stack([array.real, array.imag])
    if array.dtype.itemsize < 4:
        array = array.astype(jnp.float32)
    return jax.lax.bitcast_convert_type(array, jnp.uint32).ravel()


def _mix(x: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: each bit of the input flips about half of the output."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


@jax.custom_jvp
def _is_differentiated(values: list[jax.Array]) -> jax.Array:
    return jnp.float32(0)


@_is_differentiated.defjvp
def _is_differentiated_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return jnp.float32(1), jnp.float32(0)  # JAX calls this rule only if a value has a tangent.
