import os

import hypothesis
import jax
import pytest

# Four devices, and the XLA options that users get. Child processes set themselves up.
os.environ["JAX_PLATFORMS"] = "cpu"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_numpy_rank_promotion", "raise")

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
hypothesis.settings.load_profile("quick")


def pytest_configure():
    import jaxenv

    jaxenv.configure(cpu_devices=4, cache_dir=False)


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_programs():
    yield
    jax.clear_caches()  # Thousands of them would exhaust the process's memory maps.
