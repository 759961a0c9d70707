import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxenv import ops
from jaxenv.core.threefry import random_bits
from jaxenv.runtime.xla import any_in_batch
from tests.helpers import close, equal, key

pytestmark = pytest.mark.every_jax


@pytest.mark.parametrize("shape", [(), (5,), (3, 4)])
@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_random_bits_are_those_of_jax(shape, generator):
    key = jax.random.key(7, impl=generator)
    equal(random_bits(key, shape), jax.random.bits(key, shape, jnp.uint32))


@pytest.mark.parametrize(("largest", "error"), [(0.5, 1e-7), (100, 1.5e-7), (1e4, 3e-7), (1e5, 3e-6)])
def test_sin_cos_is_exact_to_rounding(largest, error):
    angles = np.linspace(-largest, largest, 200_001, dtype=np.float32)
    sin, cos = jax.jit(ops.sin_cos)(angles)
    assert np.abs(sin - np.sin(angles.astype(float))).max() < error
    assert np.abs(cos - np.cos(angles.astype(float))).max() < error
    assert max(np.abs(sin).max(), np.abs(cos).max()) <= 1


def test_sin_cos_passes_nan_on_and_has_derivatives():
    assert np.isnan(ops.sin_cos(jnp.array([np.nan, np.inf]))).all()
    close(jax.jacfwd(jax.jacrev(ops.sin_cos))(jnp.float32(1.0)), [-np.sin(1), -np.cos(1)])


def test_a_branch_on_any_in_batch_survives_vmap():
    def branch(flags):
        return jax.lax.cond(any_in_batch(flags), lambda: jax.random.normal(key()), lambda: 0.0)

    flags = jnp.array([[True, False], [False, False]])
    assert "cond[" in str(jax.make_jaxpr(jax.vmap(branch))(flags))
    assert jax.vmap(branch)(flags).all()


def test_calls_from_plain_python_compile_once(caplog):
    def call():
        return ops.stack_float32(ops.sin_cos(jnp.float32(1.0)))

    call()
    with jax.log_compiles():
        call()
    assert not caplog.records
