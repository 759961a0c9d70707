import os
import re
import signal

import hypothesis
import jax
import pytest

if not os.environ.get("JAXENV_TEST_OPTIMIZED"):  # Compiling takes most of the tests' time, and this saves a third.
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
os.environ["JAX_PLATFORMS"] = "cpu"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_numpy_rank_promotion", "raise")

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would its children.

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


EVERY_JAX = (
    "core/test_backend.py",
    "kernels/test_lanewise.py",
    "kernels/test_operations.py",
    "kernels/test_programs.py",
    "kernels/test_fallbacks.py",
    "bridges/test_callbacks.py",
    "test_a_reset_mends_an_interrupted_step",
    "test_new_weights_reach_the_game",
    "on_one_core_without_close[script]",
    "test_trajectories_do_not_depend_on_the_devices",
    "test_one_step_from_mujocos_state[x32-Hopper-v5]",
    "test_a_rollout_lowers_for_accelerators_without_callbacks[CartPole-v1]",
)
# What a plain `pytest` leaves out, to keep CI short. `pytest -m ""` runs it too.
SLOW = (
    r"test_examples.py::(?!test_a_pages_snippets|test_a_notebook|test_multi_process)",
    # These share their code with an env that stays.
    r"envs/test_contract.py::test_(?!has|a_wrong).*[-\[](\w+Continuous|\w+8x8|(?!Hopper)\w+-v5)",
    # These take long to compile, or have a quicker twin.
    r"envs/test_contract.py::test_(renders|a_million).*(Driving|Lander)",
    r"envs/test_contract.py::test_types_hold.*Driving.*x32",
    r"test_when_one_dies_the_other_stops_and_one_alone_resumes\[0",
    r"test_masks_resets_and_observations\[(?!all)",
    r"test_episodes_through_auto_reset\[heuristic",
    "test_a_run_that_is_interrupted_and_then_killed",
    "test_the_commands_fall_back_and_say_so",
    "test_the_tuned_settings_swing_the_pendulum_up",
    "test_seeds_trained_together_are_those_trained_alone",
    "test_learns_every_kind_of_action",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    from jaxenv.diagnosis.gpu import find_cards

    if not find_cards():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]
    for item in items:
        if any(part in item.nodeid for part in EVERY_JAX):
            item.add_marker("every_jax")
        if any(re.search(pattern, item.nodeid) for pattern in SLOW):
            item.add_marker("slow")
