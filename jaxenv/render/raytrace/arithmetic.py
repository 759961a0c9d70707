"""Quick arithmetic for pixels, which need three digits and no care for NaN, and reading a kernel's tables."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import Packed
from jaxenv.kernels.packed import Layout
from jaxenv.kernels.records import read
from jaxenv.physics.math.scalars import Scalar, times
from jaxenv.physics.math.space import Vec3

T = TypeVar("T")
_ROUNDER = np.float32(1.5 * 2**23)  # Adding it leaves a small number's nearest integer in the lowest bits.
_ONE = np.float32(1).view(np.int32)


def smaller(a: Scalar, b: Scalar) -> Scalar:
    return jnp.where(a < b, a, b)


def larger(a: Scalar, b: Scalar) -> Scalar:
    return jnp.where(a > b, a, b)


def between(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """A NaN becomes `low`."""
    return smaller(larger(x, low), high)


def product(a: Vec3, b: Vec3) -> Vec3:
    return Vec3(*map(times, a, b))


def unit(v: Vec3) -> Vec3:
    return v * jax.lax.rsqrt(v.dot(v) + 1e-30)


def whole(x: Scalar) -> Any:
    """The nearest int32 of a float whose size is below four million."""
    return bits_of(x + _ROUNDER) - _ROUNDER.view(np.int32)


def bits_of(x: Scalar) -> Any:
    return jax.lax.bitcast_convert_type(x, np.int32)


def float_of(bits: Any) -> Scalar:
    return jax.lax.bitcast_convert_type(bits, np.float32)


def power_of_two(exponent: Any) -> Scalar:
    """Of an int32 from -126 to 127."""
    return float_of((exponent << 23) + _ONE)


def root_to_the(exponent: Scalar, above: Scalar, below: Scalar) -> Scalar:
    """A power of the root of `above / below`, which is at most 1. It is within 0.2% of 1 for an exponent from 8 on."""
    z = (below - above) / (below + above)
    second = z * z
    fourth = second * second
    fall = z * exponent * (1 + second / 3 + fourth * (0.2 + 0.5 * fourth))  # Minus the result's logarithm.
    fall = smaller(fall, 16.0)
    return (1 + fall * (fall / 512 - 1 / 16)) ** 16


def entries(table: Any, first: Any, count: int) -> Sequence[Any]:
    return jnp.unstack(jax.lax.dynamic_slice_in_dim(table, first, count, allow_negative_indices=False))


def row_of(table: Packed[T], index: Any) -> T:
    return Packed(read(table.values, index), table.layout).unpack()


def table_of(records: Sequence[T]) -> Packed[T]:
    """From records of Python's numbers."""
    rows: Any = np.array([jax.tree.leaves(each) for each in records], np.float32)
    return Packed(rows, Layout.of(records[0]))
