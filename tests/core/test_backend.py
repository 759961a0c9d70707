import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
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


@pytest.mark.parametrize(("largest", "error"), [(0.5, 1e-7), (100, 1.5e-7), (1e4, 3e-7), (1e5, 3e-7), (1e9, 3e-7)])
def test_sin_cos_is_exact_to_rounding(largest, error):
    angles = np.linspace(-largest, largest, 200_001, dtype=np.float32)
    sin, cos = jax.jit(ops.sin_cos)(angles)
    assert np.abs(sin - np.sin(angles.astype(float))).max() < error
    assert np.abs(cos - np.cos(angles.astype(float))).max() < error
    assert max(np.abs(sin).max(), np.abs(cos).max()) <= 1


@pytest.mark.every_jax
@pytest.mark.parametrize("decorate", [lambda f: f, jaxenv.kernel], ids=["plain", "kernel"])
def test_angles_of_any_size_keep_their_direction(decorate, x64):
    angles = (np.geomspace(1e-3, 3e38, 2000) * np.resize([1, -1], 2000)).astype(jnp.result_type(float))
    compute = jax.jit(jax.vmap(decorate(lambda angle: (*ops.sin_cos(angle), ops.wrap_angle(angle)))))
    sin, cos, wrapped = (np.asarray(each, float) for each in compute(angles))
    expected = np.exp(1j * angles.astype(float))
    assert np.abs(cos + 1j * sin - expected).max() < (1e-15 if x64 else 5e-7)
    assert np.abs(np.exp(1j * wrapped) - expected).max() < (2e-15 if x64 else 6e-7)
    assert np.abs(wrapped).max() < np.pi + 1e-6
    equal(
        np.array(compute(angles.clip(-1, 1)))[:, :100], np.array(compute(angles))[:, :100]
    )  # Whatever the others are.


def test_large_angles_have_derivatives():
    close(jax.grad(ops.wrap_angle)(1e8), 1)
    close(jax.jacrev(ops.sin_cos)(1e8), [np.cos(1e8), -np.sin(1e8)])


def test_an_unchecked_sine_errs_by_less_than_its_angle_is_rounded():
    angles = np.geomspace(2, 1e6, 10_000, dtype=np.float32)
    assert (np.abs(ops.sin_cos(angles, is_small=True)[0] - np.sin(angles.astype(float))) < np.spacing(angles)).all()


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


def test_a_safe_root_has_no_slope_at_zero():
    values, slopes = jax.vmap(jax.value_and_grad(ops.safe_sqrt))(jnp.array([0.0, 4.0]))
    close(values, [0, 2])
    close(slopes, [0, 0.25])
