"""XLA compiles whole programs for a T4, with our kernels in them. These need JAX's CUDA plugin, and no GPU."""

import re

import jax
import pytest

import jaxenv
from tests.helpers import PHYSICS_IDS, ROOT, kernels_in_a_step
from tests.offline.t4 import compile_iteration, compile_rollout, compile_steps


def forced_copies(env_id):
    """The XLA of jax 0.10 copies each array that passes through the branch which draws new starts."""
    state = jax.eval_shape(jaxenv.make_vec(env_id, 1).reset, jax.random.key(0))[0]
    return len(jax.tree.leaves((state.spare, state.spare_tag))) if jax.__version_info__ < (0, 11) else 0


@pytest.mark.parametrize("env_id", PHYSICS_IDS)
def test_a_step_is_a_few_kernels_and_no_loop(env_id):
    step = compile_steps(env_id).step
    assert step["ours"] >= kernels_in_a_step(env_id)
    copies = max(step["copies"] - forced_copies(env_id), 0)
    assert step["ours"] + step["XLA's"] + copies - 1 <= (12 if "Bipedal" in env_id else 8)
    # These resets draw until nothing touches. That loop is in a branch, which is taken once in an episode.
    assert step["loops"] == bool(re.search("/(ball_in_cup|finger|humanoid)", env_id))


def test_a_users_step_with_substeps_is_one_kernel_and_no_loop(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    step = compile_rollout("drone:Drone").step
    assert (step["ours"], step["loops"]) == (1, 0)


def test_two_cards_exchange_nothing():
    compiled = compile_rollout("HalfCheetah-v5", num_devices=2)
    assert compiled.step["ours"] == 3
    assert compiled.whole["collectives"] == 0


def test_an_iteration_of_training():
    step = compile_iteration("HalfCheetah-v5").step
    assert (step["ours"], step["loops"]) == (3, 0)


def test_the_plain_path_is_there_too_and_its_loops_are_counted(monkeypatch):
    monkeypatch.setenv("JAXENV_PLAIN_XLA", "1")
    step = compile_rollout("InvertedPendulum-v5").step
    assert step["ours"] == 0 < step["loops"]
