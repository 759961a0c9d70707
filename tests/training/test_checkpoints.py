"""Checkpoints apart from training: where they can lie, and what becomes of a state whose layout has changed."""

import collections
import json
import shutil
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.kernels import pack
from jaxenv.training import load
from jaxenv.training.runs import checkpoint, format_1
from jaxenv.training.runs.arrays import check_nothing_is_left, from_arrays, to_arrays, with_plain_keys
from jaxenv.training.runs.run_folder import RunFolder
from tests.helpers import ROOT, Noisy, equal, key, scan

RELEASED = ROOT / "tests/training/format_1"
SAVED = checkpoint.Checkpoint({"a.b": np.arange(3), "obs.Left/arm": np.array([np.nan, 1])}, {"seed": 1})


@pytest.mark.parametrize(
    "name",
    [
        "hidden=[64,64]",
        "**",
        "why?",
        "50%41 #1 | {é}",
        "lr=0.1:a",
        "a\\b",
        "a.__lock",
        "a\n\udcff",
        "a.orbax-checkpoint-tmp",
        " .. ",
    ],
)
def test_a_checkpoint_opens_wherever_it_was_written(name, tmp_path, caplog):
    checkpoint.write(tmp_path / name / "1", SAVED)
    np.testing.assert_equal(checkpoint.read(tmp_path / name / "1"), SAVED)
    assert (tmp_path / name / "1/manifest.ocdbt").exists()  # So Orbax alone reads it too.
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("root", ["gs", "s3", "az", "hf"])
def test_orbax_gets_no_local_path_that_it_takes_for_a_bucket(root):
    assert not checkpoint._orbax_takes(Path(f"/{root}/project/run"))


def test_a_released_checkpoint_whose_manifest_was_never_written_opens(tmp_path):
    """These are the files that were left out under a path with brackets."""
    folder = shutil.copytree(RELEASED, tmp_path / "hidden=[64,64]")
    for saved in (folder / "checkpoints").iterdir():
        shutil.rmtree(saved / "d")
        (saved / "manifest.ocdbt").unlink()
        checksums = json.loads((saved / "checksums.json").read_text())
        (saved / "checksums.json").write_text(json.dumps({k: v for k, v in checksums.items() if (saved / k).exists()}))
    before = sorted(folder.rglob("*"))
    np.testing.assert_equal(load(folder)._arrays, load(RELEASED)._arrays)
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize("fault", ["a number changes", "the data is lost"])
def test_no_older_checkpoint_is_deleted_for_one_that_does_not_read_back(fault, tmp_path, monkeypatch):
    folder, spec, save = RunFolder(tmp_path), RunFolder(RELEASED).read_spec(), checkpoint._save

    def faulty_save(draft, arrays):
        save(draft, {"x": arrays["x"] + (fault == "a number changes")})
        if fault == "the data is lost":
            (draft / "manifest.ocdbt").unlink()
            shutil.rmtree(draft / "ocdbt.process_0")

    with folder.writing(spec, resume=False):
        for iteration in (1, 2):
            folder.save_checkpoint(iteration, {"x": np.array([iteration])}, spec)
        monkeypatch.setattr(checkpoint, "_save", faulty_save)
        with pytest.raises(OSError, match=r"does not read back.*earlier ones are kept"):
            folder.save_checkpoint(3, {"x": np.array([3])}, spec)
    assert folder._saved_iterations() == [1, 2]
    equal(folder.read_checkpoint()["x"], [2])


def state_with(**columns):
    return {"state": pack(collections.namedtuple("Body", columns)(**columns))}


def test_packed_columns_follow_their_names():
    stored = to_arrays(state_with(x=np.array([1.0, 2.0]), speed=3.0, asleep=True))
    body = from_arrays(stored, state_with(asleep=False, speed=np.zeros(2), x=0.0))["state"].unpack()
    equal([body.x, body.speed, body.asleep], [[1, 2], [3, 3], [True, True]])


def test_a_layout_with_other_columns_is_refused():
    stored = to_arrays(state_with(x=1.0, speed=3.0))
    with pytest.raises(ValueError, match=r"state\.spin should have shape \(\), but is missing"):
        from_arrays(stored, state_with(x=0.0, spin=0.0))
    with pytest.raises(ValueError, match=r"state\.speed, which would be dropped"):
        check_nothing_is_left(stored, state_with(x=0.0))


def test_another_envs_field_is_not_taken_for_the_landers():
    arrays = {"env_state.island.values": np.zeros((1, 10)), "env_state.bodies.values": np.zeros((1, 6))}
    assert format_1.with_current_names(arrays).keys() == arrays.keys()


def test_spare_starts_are_drawn_again_as_they_were():
    envs = jaxenv.wrappers.NormalizeObservation(jaxenv.vectorize(Noisy(), 8))
    state, _ = scan(envs, envs.reset(key())[0], 9)
    stored = to_arrays({"envs": state})
    assert state.inner.spare_tag.all()
    assert not [name for name in stored if "spare" in name]
    chex.assert_trees_all_equal(scan(envs, from_arrays(stored, {"envs": state})["envs"], 9), scan(envs, state, 9))


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_keys_and_narrow_floats_are_stored(impl, tmp_path):
    state = {"keys": jax.random.split(jax.random.key(3, impl=impl)), "half": jnp.ones(2, jnp.bfloat16)}
    checkpoint.write(tmp_path / "1", checkpoint.Checkpoint(to_arrays(with_plain_keys(state)), {}))
    restored = from_arrays(checkpoint.read(tmp_path / "1").arrays, jax.eval_shape(lambda: state))
    assert all((restored[name] == state[name]).all() and restored[name].dtype == state[name].dtype for name in state)
