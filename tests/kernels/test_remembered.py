"""A later process knows the physics' kernels by their calls."""

import os
import shutil
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import pytest

import jaxenv
from jaxenv.kernels import calls, targets
from jaxenv.kernels.kernel import Kernel, _unused_programs
from jaxenv.kernels.targets.cpu import linking, machine
from tests.helpers import PHYSICS_IDS, ROOT, key, slow_but

pytestmark = pytest.mark.every_jax
PENDULUM = jaxenv.make("InvertedPendulum-v5")


@pytest.fixture
def traced(monkeypatch):
    """The names of the long kernels that are traced."""
    names, trace = [], Kernel.trace

    def noting(options, *arguments, **keywords):
        names.extend([options.name] * (not options.safeguards))
        return trace(options, *arguments, **keywords)

    monkeypatch.setattr(Kernel, "trace", noting)
    return names


def first_step(env):
    """As in a new process, as far as traces go."""
    calls._shared_trace.cache_clear()
    action = jnp.ones(env.action_space.shape, env.action_space.dtype)
    return jax.jit(lambda key: env.step(key, env.reset(key)[0], action))(key())


@pytest.mark.parametrize("env_id", slow_but(PHYSICS_IDS, ["HalfCheetah-v5", "LunarLander-v3"]))
def test_the_physics_is_not_traced_again(env_id, traced):
    expected = first_step(env := jaxenv.make(env_id))
    traced.clear()
    chex.assert_trees_all_equal(first_step(env), expected)
    assert traced == []


def test_another_model_or_precision_misses(empty_cache, traced):
    usual = first_step(PENDULUM)[1].obs
    model = PENDULUM._model
    for changed in (PENDULUM.replace(xml_file=model._replace(timestep=0.021)), PENDULUM.replace(frame_skip=3)):
        traced.clear()
        assert not jnp.allclose(first_step(changed)[1].obs, usual)
        assert "_simulate" in traced
    with jax.enable_x64(True):
        assert first_step(PENDULUM)[0].qpos.dtype == jnp.float64


def test_another_processor_traces_it_when_it_needs_the_code(empty_cache, traced, monkeypatch):
    expected = first_step(PENDULUM)
    traced.clear()
    targets._outcome.cache_clear()
    _unused_programs.cache_clear()
    monkeypatch.setattr(linking, "_LOADED", {})
    monkeypatch.setattr(machine, "identity", lambda: ("another",))
    monkeypatch.setattr(jax.ffi, "register_ffi_target", lambda *_, **__: None)  # XLA has those names already.
    chex.assert_trees_all_equal(first_step(PENDULUM), expected)
    assert "_simulate" in traced
    targets._outcome.cache_clear()


def test_a_damaged_entry_is_written_anew(empty_cache):
    expected = first_step(PENDULUM)
    for path in empty_cache.glob("jaxenv_kernel_*"):
        path.write_bytes(path.read_bytes().replace(b"<f4", b"<i4"))
    chex.assert_trees_all_equal(first_step(PENDULUM), expected)


def test_a_users_function_is_never_remembered(empty_cache):
    gain = [2.0]
    scaled = jaxenv.kernel(lambda x: gain[0] * x, static_argnums=(), safeguards=False)
    assert scaled(1.0) == 2
    calls._shared_trace.cache_clear()
    gain[0] = 3.0
    assert scaled(1.0) == 3


@pytest.mark.slow
def test_the_default_folder_serves_without_configure_and_a_changed_source_misses(tmp_path):
    shutil.copytree(ROOT / "jaxenv", tmp_path / "jaxenv")
    variables = {name: x for name, x in os.environ.items() if not name.startswith("JAX_COMPILATION")}

    def speed(set_up=""):
        step = "env.step(key, env.reset(key)[0], jax.numpy.ones(1))[1].obs[2]"
        program = f"import jax, jaxenv; {set_up}\nenv, key = jaxenv.make('InvertedPendulum-v5'), jax.random.key(0)"
        options = {"cwd": tmp_path, "env": variables | {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
        return float(subprocess.check_output([sys.executable, "-c", f"{program}\nprint({step})"], **options))

    usual = speed("jaxenv.configure(cache_dir=False)")
    assert not (tmp_path / "cache").exists()
    assert speed() == usual
    assert speed("import jaxenv.physics.mujoco.step as step; step.integrate = None") == usual  # A trace would fail.
    source = tmp_path / "jaxenv/physics/mujoco/step.py"
    source.write_text(source.read_text().replace("= [qpos, qvel, status", "= [qpos, [2 * x for x in qvel], status"))
    assert speed() == 2 * usual
