import ctypes.util
import os
import signal
from pathlib import Path

import hypothesis
import jax
import pytest
from jax.experimental.compilation_cache import compilation_cache

if not os.environ.get("JAXENV_TEST_OPTIMIZED"):  # Compiling takes most of the tests' time, and this saves a third.
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
os.environ["JAX_PLATFORMS"] = "cpu"
if ctypes.util.find_library("OSMesa"):  # Without it, only the tests that compare pictures fail, and not every import.
    os.environ["MUJOCO_GL"] = "osmesa"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_numpy_rank_promotion", "raise")

pytest.register_assert_rewrite("tests.helpers")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would its children.

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--slice", default="1/1", metavar="K/N", help="deal the chosen tests into N parts, and run part K")


def pytest_configure(config):
    import jaxenv

    jaxenv.configure(cpu_devices=4, cache_dir=False)
    if not os.environ.get("JAXENV_TEST_STRICT"):  # A new release of another package should not fail anyone's tests.
        for category in ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning"):
            config.addinivalue_line("filterwarnings", rf"ignore::{category}:(?!(jaxenv|tests)\b).*")


@pytest.fixture(autouse=True, scope="session")
def _compile_cache(tmp_path_factory, worker_id):
    """A worker shares one with its child processes. Not with other workers, since JAX's writes are not atomic."""
    kept = os.environ.get("JAXENV_TEST_CACHE")
    settings = {
        "jax_compilation_cache_dir": str(Path(kept, worker_id) if kept else tmp_path_factory.mktemp("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in settings.items():
        os.environ[name.upper()] = str(value)
        jax.config.update(name, value)
    compilation_cache.reset_cache()  # Collecting the tests has compiled without one.


@pytest.fixture
def empty_cache(tmp_path):
    shared = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield tmp_path
    jax.config.update("jax_compilation_cache_dir", shared)


@pytest.fixture
def no_compile_cache():
    """For a test that changes or watches the physics' code, which would otherwise not be traced."""
    jax.config.update("jax_enable_compilation_cache", False)
    yield
    jax.config.update("jax_enable_compilation_cache", True)


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_programs():
    yield
    if len(jax.devices()[0].client.live_executables()) > 1000:  # Thousands would exhaust the process's memory maps.
        jax.clear_caches()


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    from jaxenv.diagnosis.gpu import find_cards

    if not find_cards():
        _keep(config, items, lambda item: not item.get_closest_marker("gpu"))
    _keep_one_case_of_sampled_tests(items)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    yield  # pytest applies -m and -k.
    number, count = map(int, config.getoption("slice").split("/"))
    if not 1 <= number <= count:
        raise pytest.UsageError(f"--slice must be from 1/{count} to {count}/{count}.")
    dealt = sorted({_group_of(item) for item in items})[number - 1 :: count]
    _keep(config, items, lambda item: _group_of(item) in dealt)


def _keep(config, items, is_kept):
    config.hook.pytest_deselected(items=[item for item in items if not is_kept(item)])
    items[:] = filter(is_kept, items)


def _keep_one_case_of_sampled_tests(items):
    seen = set()
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("slow"):
            if item.function in seen:
                item.add_marker(pytest.mark.slow)
            seen.add(item.function)


def _group_of(item):
    """Tests that share compiled programs stay on one worker: those of an env, or else those of a file."""
    if item.path.stem in ("test_examples", "test_tutorials"):  # Each runs in a process of its own.
        return item.name.replace("[", "-").rstrip("]")
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    is_of_one_env = item.path.parent.name in ("envs", "kernels", "suites") and "env_id" in parameters
    if is_of_one_env:
        return parameters["env_id"].replace("-v4", "-v5")  # The two share their physics.
    return f"{item.path.parent.name}.{item.path.stem}"
