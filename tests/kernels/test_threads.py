"""A batch that is split over XLA's threads."""

import concurrent.futures
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.kernels.targets import cpu
from jaxenv.runtime.devices import spare_cpu
from tests.helpers import equal, key, random_policy
from tests.kernels.targets import assert_same_bits, kernel_for
from tests.kernels.test_fallbacks import pretend_header

pytestmark = pytest.mark.every_jax


def tangle(x, scale):
    """It is long enough to be split from a few thousand rows, and its loop's length differs between lanes."""
    for _ in range(20):
        x = jnp.sin(x[::-1] * scale + 1)
    return [jax.lax.while_loop(lambda x: x[0] > 0.1, lambda x: x * 0.7, x), x[0] * 1e-38]  # That is subnormal.


@functools.cache
def both_ways(masked):
    call = cpu.compile_kernel(kernel_for(tangle, np.ones((1, 3), "f"), np.ones(1, "f"), masked=masked))
    return [jax.jit(functools.partial(call, splits=splits)) for splits in (True, False)]


def operands_of(count, masked, group=1):
    draw = np.random.default_rng(count)
    inputs = [draw.normal(size=(count, 3)).astype("f"), draw.normal(size=(count // group, 1)).astype("f")]
    return inputs + [inputs[0], np.ones(1, "f"), draw.random((count, 1)) < 0.3] * masked


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("count", "group"), [(1, 1), (2049, 1), (20_011, 1), (21_000, 7)])
def test_the_results_have_the_bits_of_one_thread(count, group, masked):
    operands = operands_of(count, masked, group)
    assert_same_bits(*(jax.device_get(call(*operands)) for call in both_ways(masked)))


def test_calls_from_many_threads_at_once():
    (split, whole), operands = both_ways(False), operands_of(20_011, False)
    expected = jax.device_get(whole(*operands))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for results in pool.map(lambda _: jax.device_get(split(*operands)), range(200)):
            assert_same_bits(results, expected)


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "LunarLander-v3"])
@pytest.mark.sampled
def test_a_rollout_is_that_of_the_spare_cpu(env_id):
    envs = jaxenv.make_vec(env_id, 1500)
    play = jax.jit(lambda key: jaxenv.rollout(envs, envs.reset(key)[0], random_policy(envs), key, 90)[1].obs)
    with jax.default_device(spare_cpu()):
        on_one_thread = np.array(play(key()))
    equal(play(key()), on_one_thread)


def is_split(envs):
    state = jax.eval_shape(envs.reset, key())[0]
    text = jax.jit(envs.step).lower(state, np.zeros((envs.num_envs, 1), "f")).as_text()
    assert "@jaxenv_kernel_" in text
    return "_split(" in text


def test_only_a_program_with_the_cores_to_itself_is_split(monkeypatch, tmp_path):
    make = functools.partial(jaxenv.make_vec, "InvertedPendulum-v5", 64)
    assert is_split(make())
    assert not is_split(make(devices=jax.devices()))
    with jax.default_device(spare_cpu()):
        assert not is_split(make())
    pretend_header(monkeypatch, tmp_path, "#define XLA_FFI_API_MAJOR 0\n#define XLA_FFI_API_MINOR 99\n")
    assert not cpu.ffi.has_known_threads()
