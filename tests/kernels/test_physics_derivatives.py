"""The GPU's and the TPU's paths on derivatives of real steps, and gradients through the stages of `vectorize`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.kernels.derivatives import lowering
from jaxenv.kernels.derivatives.kernels import ProgramDerivative, of_program
from jaxenv.kernels.primitive import kernels_in
from jaxenv.kernels.targets import cuda
from tests.helpers import close, key, random_policy
from tests.kernels.targets import assemble, assert_same_bits, by_host_reference, interpret_launch
from tests.kernels.test_physics import recording

NUM_ENVS = 37


def recorded_derivatives(env_id, monkeypatch):
    """The kernels of one step's jvp and vjp, well into a random run, with their operands and the CPU's results."""
    envs, env = jaxenv.make_vec(env_id, NUM_ENVS), jaxenv.make(env_id)
    state = jax.jit(lambda: jaxenv.rollout(envs, envs.reset(key())[0], random_policy(envs), key(1), 70)[0])()

    def observe(actions):
        return jax.vmap(env.step, (None, 0, 0))(key(), state.episode.env_state, actions)[1].obs

    calls, actions = recording(monkeypatch), env.action_space.sample(key(2), NUM_ENVS)
    changes = jax.jvp(observe, [actions], [jnp.ones_like(actions)])[1]
    jax.vjp(observe, actions)[1](jax.tree.map(jnp.ones_like, changes))
    derivatives = [each for each in calls if isinstance(each[0], ProgramDerivative)]
    assert {kernel.form.is_reverse for kernel, *_ in derivatives} == {False, True}
    return derivatives


def assert_near(actual, expected):
    """Rounding differs, and may tip a rare contact."""
    actual, expected = (np.hstack([np.asarray(x, float) for x in each]) for each in (actual, expected))
    assert np.isfinite(actual).all()
    assert np.quantile(np.abs(actual - expected).max(1) / (1e-3 + np.abs(expected).max(1)), 0.9) < 2e-3


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["Hopper-v5", "Ant-v5", "LunarLanderContinuous-v3"])
def test_the_ptx_gives_the_host_references_bits_and_assembles(env_id, monkeypatch):
    for kernel, operands, on_cpu in recorded_derivatives(env_id, monkeypatch):
        own = of_program(kernel.origin, kernel.form, "cuda")
        if own.may_fill_its_tape and own.masked:
            operands = [*operands[:-1], np.zeros(1, bool), operands[-1]]
        results = interpret_launch(cuda.compile_kernel(own), *operands)
        assert_same_bits(results, by_host_reference(own, *operands))
        assert_near(results[: len(on_cpu)], on_cpu)  # So no tape was full.
        assert "for 'sm_80'" in assemble(cuda.source_of(own), "sm_80")


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ["InvertedPendulum-v5", "Hopper-v5"])
def test_plain_jax_agrees_with_the_cpu(env_id, monkeypatch):
    for kernel, operands, on_cpu in recorded_derivatives(env_id, monkeypatch):
        exported = functools.partial(lowering.call, kernel, lowering.Place(None, splits=False, is_at_hand=False))
        assert_near(jax.jit(exported)(*operands), on_cpu)


@pytest.mark.slow
def test_a_gradient_is_lowered_for_a_tpu():
    env = jaxenv.make("InvertedPendulum-v5")
    state = env.reset(key())[0]
    gradients = jax.jit(jax.vmap(jax.grad(lambda action: env.step(key(), state, action)[1].obs.sum())))
    exported = jax.export.export(gradients, platforms=["tpu"])(jnp.zeros((8, 1)))
    assert not any(each in exported.mlir_module() for each in ("custom_call", "f64>", "ui64>"))


@pytest.mark.every_jax
@pytest.mark.parametrize("devices", [None, pytest.param(4, marks=pytest.mark.slow)])
def test_a_rollouts_gradient_is_that_of_the_envs_own_steps(devices):
    """The mass is shared by all instances and devices."""
    env, actions = jaxenv.make("InvertedPendulum-v5"), 0.3 * jax.random.normal(key(), (3, 8, 1))
    vectorize = functools.partial(jaxenv.vectorize, num_envs=8, devices=devices and jax.devices()[:devices])
    start = vectorize(env).reset(key())[0]

    def in_stages(actions, mass):
        return jax.lax.scan(vectorize(env.replace(mass_scale=mass)).step, start, actions)[1].obs.sum()

    def by_steps(actions, mass):
        step = functools.partial(jax.vmap(env.replace(mass_scale=mass).step, (None, 0, 0)), key())
        return jax.lax.scan(step, start.episode.env_state, actions)[1].obs.sum()

    found, expected = (jax.jit(jax.grad(each, (0, 1)))(actions, 1.2) for each in (in_stages, by_steps))
    jax.tree.map(close, found, expected)
    assert all(np.all(each) for each in expected)
    names = {x.options.name for x in kernels_in(jax.make_jaxpr(jax.grad(in_stages))(actions, 1.2))}
    assert {"_simulate.vjp", "_advance.vjp"} <= names
