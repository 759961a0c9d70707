"""Every operation in the table gives JAX's result on every target, for each pair of awkward values."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import primitives

from jaxenv.kernels import any_lane
from tests.kernels.targets import (
    as_plain_jax,
    as_rows,
    assemble,
    assert_same_bits,
    by_host_reference,
    interpreted,
    kernel_for,
    on_cpu,
    ptx_of,
)

pytestmark = pytest.mark.every_jax

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
TYPES = ["bool", *INTEGERS, "float32", "float64"]


def awkward(dtype):
    if dtype == "bool":
        return [False, True]
    if dtype in INTEGERS:
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
        numbers = {
            low,
            low + 1,
            -7,
            -1,
            0,
            1,
            2,
            7,
            bits - 1,
            bits,
            100,
            2**24 + 1,
            2**53 + 1,
            high // 3,
            high - 1,
            high,
        }
        return sorted(each for each in numbers if low <= each <= high)
    just_under_half = np.nextafter(np.dtype(dtype).type(0.5), 0)
    sizes = [
        0.0,
        just_under_half,
        0.5,
        1.0,
        1.5,
        2.5,
        127.9,
        256.0,
        2**23 + 1,
        2**31 - 128,
        2**31,
        2**32,
        2**63,
        np.inf,
    ]
    return [np.nan, *sizes, *(-each for each in sizes)]


def exact_operations(x, y, targets):
    kind, constant = x.dtype.kind, np.ones((), x.dtype)
    results = {
        **{f.__name__: f(x, y) for f in (lax.lt, lax.le, lax.gt, lax.ge, lax.eq, lax.ne, lax.min, lax.max)},
        **{f"to {each}": x.astype(each) for each in targets},
        "with constants": jnp.stack([lax.min(constant, x), lax.max(x, constant), lax.select(x < y, constant, y)]),
        "one of three": lax.select_n((x < y).astype(np.int32) + (x <= y), x, y, constant),
        "unchanged": jnp.copy(lax.stop_gradient(x)),
        "guarded": lax.cond(any_lane(x < y), lambda: jnp.where(x < y, x, y), lambda: y),
    }
    if kind != "f":
        results |= {f.__name__: f(x, y) for f in (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor)} | {"not": ~x}
    if kind != "b":
        results |= {f.__name__: f(x, y) for f in (lax.add, lax.sub, lax.mul, lax.div)}
        results |= {f.__name__: f(x) for f in (lax.neg, lax.sign, lax.square, jnp.abs)}
        results |= {"clip": jnp.clip(constant, x, y), "clamp": lax.clamp(x, y, constant), "times zero": x * 0}
        results |= {"bits": lax.bitcast_convert_type(jnp.where(x == x, x, 0), f"u{x.dtype.itemsize}")}
    if kind in "iu":
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        results |= {f.__name__: f(x, y) for f in (*shifts, lax.rem, jnp.floor_divide, jnp.mod)} | {"fifth": x**5}
        results |= {"ones": lax.population_count(x)}
    if kind == "f":
        results |= {f.name: f.bind(x, y) for f in (primitives.lt_to_p, primitives.le_to_p, primitives.eq_to_p)}
        results |= {f.__name__: f(x) for f in (lax.floor, lax.ceil, lax.round, jnp.trunc, lax.sqrt, lax.is_finite)}
        results |= {"to even": jnp.round(x), "against NaN": jnp.stack([jnp.minimum(x, np.nan), jnp.maximum(np.nan, x)])}
    return results


def array_operations(x, y):
    table = jnp.arange(6, dtype=x.dtype).reshape(2, 3) * x + jnp.stack([x, y])[:, None]
    return {
        "moved": jnp.concatenate([table.T[::-1].ravel(), table[0, ::2], *jnp.split(table[1], [1])[::-1]]),
        "unstacked": jnp.stack(jnp.unstack(table, axis=1)[::-1]),
        "reduced": jnp.stack([table.sum(dtype=x.dtype), table.prod(dtype=x.dtype), *table.min(0), *table.max(1)]),
        "flags": jnp.stack([(table > 0).any(), (table > 0).all()]),
    }


def compare(operations, dtype, targets):
    """Returns the kernel and its operands."""
    x, y = np.array(list(itertools.product(awkward(dtype), repeat=2)), dtype).T
    expected = jax.jit(jax.vmap(operations))(x, y)
    kernel, operands = kernel_for(lambda x, y: jax.tree.leaves(operations(x, y)), x, y), as_rows([x, y])
    for target in targets:
        for name, actual, wanted in zip(expected, target(kernel, *operands), as_rows(expected.values()), strict=True):
            assert actual.dtype == wanted.dtype
            np.testing.assert_array_equal(actual, wanted, f"{name}, {target.__name__}")
    return kernel, operands


@pytest.fixture(autouse=True)
def _every_type():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("dtype", TYPES)
def test_on_the_cpu(dtype):
    compare(functools.partial(exact_operations, targets=TYPES), dtype, [on_cpu])


@pytest.mark.parametrize("dtype", TYPES)
def test_in_ptx(dtype):
    kernel, operands = compare(functools.partial(exact_operations, targets=TYPES), dtype, [interpreted])
    assert_same_bits(interpreted(kernel, *operands), by_host_reference(kernel, *operands))
    assemble(ptx_of(kernel, *operands), "sm_75")


def test_on_arrays():
    compare(array_operations, "int32", [on_cpu, interpreted, as_plain_jax])


def test_a_product_that_is_read_twice_is_rounded_for_both():
    x = np.linspace(0.1, 30, 300, dtype=np.float32)

    def fraction(x):
        product = x * np.float32(10 / 3)
        return [product - jnp.floor(product), x * x - 1]

    product = x * np.float32(10 / 3)
    twice_read, once_read = interpreted(kernel_for(fraction, x), *as_rows([x]))
    np.testing.assert_array_equal(twice_read[:, 0], product - np.floor(product))
    np.testing.assert_array_equal(once_read[:, 0], (x.astype(float) ** 2 - 1).astype(np.float32))
