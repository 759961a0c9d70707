"""The elementary functions over their whole range, against the same in float64."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

from jaxenv.kernels.elementary import FUNCTIONS
from tests.kernels.targets import (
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

OURS = {f.__name__: getattr(lax, f.__name__) for f in FUNCTIONS if hasattr(lax, f.__name__)} | {"pow": lax.pow}
OF_TWO = ("atan2", "pow")
JAXS = [jnp.arcsin, jnp.arccos, jnp.arctan, jnp.sinh, jnp.cosh, jnp.arcsinh, jnp.arccosh, jnp.arctanh, jnp.log10]
JAXS += [jax.nn.sigmoid, jax.nn.softplus, special.erf, special.erfc, special.erfinv, special.gammaln, lax.rsqrt]
EDGES = [
    np.nan,
    *(sign * size for size in (0.0, 1e-30, 0.5, 1, 2, 3, 2.5, 10, 2**24, 3e38, np.inf) for sign in (1, -1)),
]


def pairs(dtype=np.float32, count=6000):
    """Every pair of edges, and then numbers of an ordinary size and of any size."""
    draw = np.random.default_rng(0)
    any_size = draw.choice([-1, 1], (2, count)) * 2 ** draw.uniform(-120, 127, (2, count))
    usual = draw.normal(0, 1, (2, count)) * draw.choice([0.3, 3, 30, 3e4], (2, count))
    near_turns = np.pi / 2 * draw.integers(1, 60_000, (2, 200))
    return np.hstack([np.array(list(itertools.product(EDGES, repeat=2))).T, usual, any_size, near_turns]).astype(dtype)


def our_functions(x, y):
    return [f(x, y) if name in OF_TWO else f(x) for name, f in OURS.items()]


def in_float64(x, y):
    with np.errstate(all="ignore"):
        return [getattr(np, name)(*(each.astype(float) for each in (x, y)[: 1 + (name in OF_TWO)])) for name in OURS]


@pytest.mark.parametrize("target", [on_cpu, interpreted])
def test_float32_is_right_to_a_few_units_in_the_last_place(target):
    x, y = pairs()
    found = target(kernel_for(our_functions, x, y), *as_rows([x, y]))
    for name, actual, exact in zip(OURS, found, in_float64(x, y), strict=True):
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(actual[:, 0], exact.astype(np.float32), 5e-7, 1.2e-38, err_msg=name)


def test_float64():
    with jax.enable_x64(True):
        x, y = pairs(np.float64)
        found = on_cpu(kernel_for(our_functions, x, y), *as_rows([x, y]))
    for name, actual, exact in zip(OURS, found, in_float64(x, y), strict=True):
        np.testing.assert_allclose(actual[:, 0], exact, 2e-15, 3e-308, err_msg=name)


@pytest.mark.parametrize("target", [on_cpu, interpreted])
def test_what_can_be_exact_is(target):
    def exact(x, y, base, exponent):
        return [lax.rem(x, y), base**exponent, jnp.cbrt(base * base * base)]

    x, y = pairs()
    base, exponent = (np.resize(each, len(x)).astype(np.float32) for each in (np.arange(-10, 11), np.arange(8)))
    found = target(kernel_for(exact, x, y, base, exponent), *as_rows([x, y, base, exponent]))
    with np.errstate(invalid="ignore"):
        for actual, expected in zip(found, [np.fmod(x, y), base**exponent, base], strict=True):
            np.testing.assert_allclose(actual[:, 0], expected, 0, 1e-30)  # A CPU takes subnormal steps as zero.


def test_those_that_jax_defines_by_others(x64):
    def derived(x):
        return [f(x) for f in JAXS]

    x = np.append(EDGES[:15], np.random.default_rng(0).normal(0, 2, 500)).astype(jnp.result_type(float))
    expected = jax.jit(derived)(x)
    for f, actual, wanted in zip(JAXS, on_cpu(kernel_for(derived, x), *as_rows([x])), expected, strict=True):
        tolerance = (1e-14 if x64 else 2e-6) * (100 if f is special.gammaln else 1)
        np.testing.assert_allclose(actual[:, 0], wanted, tolerance, tolerance / 10, err_msg=f.__name__)


def test_the_ptx_gives_the_host_references_bits_and_assembles():
    operands = as_rows(pairs(count=500))
    kernel = kernel_for(lambda x, y: [*our_functions(x, y), lax.rem(x, y)], *pairs(count=1))
    assert_same_bits(interpreted(kernel, *operands), by_host_reference(kernel, *operands))
    assemble(ptx_of(kernel, *operands), "sm_75")
