"""Checkpoints apart from training: where they can lie, and what becomes of a state whose layout has changed."""

import collections
import dataclasses
import json
import os
import shutil
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxenv
from jaxenv.core.stored import RENAMED_FIELDS
from jaxenv.core.struct import Struct
from jaxenv.kernels import pack
from jaxenv.training import load
from jaxenv.training.runs import best, checkpoint, files, older_formats
from jaxenv.training.runs.arrays import check_nothing_is_left, from_arrays, to_arrays, with_plain_keys
from jaxenv.training.runs.run_folder import RunFolder
from tests.helpers import ROOT, Noisy, equal, key, scan

RELEASED = ROOT / "tests/training/format_1"
ODD_NAMES = ["hidden=[64,64]", "** why?", "50%41 #1 | {é}", "lr=0.1:a@b", "a\\b", "a.__lock", "a\n\udcff", " .. "]


def test_checkpoints_of_each_format_open_at_any_path(tmp_path):
    folder, older = tmp_path.joinpath(*ODD_NAMES), checkpoint.read(RELEASED / "checkpoints/25")
    np.testing.assert_equal(checkpoint.read(shutil.copytree(RELEASED / "checkpoints/25", folder / "25")), older)
    checkpoint.write(folder / "26", saved := older._replace(config={"seed": 1}))
    np.testing.assert_equal(checkpoint.read(folder / "26"), saved)


def test_numpy_alone_reads_a_checkpoint(tmp_path):
    checkpoint.write(tmp_path / "1", checkpoint.Checkpoint(arrays := load(RELEASED)._arrays, {}))
    with np.load(tmp_path / "1/arrays.npz", allow_pickle=False) as stored:
        np.testing.assert_equal(dict(stored), arrays)


def test_every_name_and_dtype_comes_back(tmp_path):
    dtypes = {x.dtype for x in vars(jnp).values() if isinstance(x, type(jnp.float32))}
    assert {"bfloat16", "float8_e5m2", "int4", "bool", "complex128"} <= {dtype.name for dtype in dtypes}
    names = [*ODD_NAMES, "", "file", "allow_pickle", "a.npy", "/a/", "a\0b", "a@bfloat16"]
    arrays = {name: np.array(i) for i, name in enumerate(names)}
    arrays |= {f"{dtype}": np.array([[0, 1, 1], [1, 0, 0]]).astype(dtype).T for dtype in dtypes}
    arrays |= {f"one {dtype}": np.ones((), dtype) for dtype in dtypes}
    files.write_npz(tmp_path / "arrays.npz", arrays)

    def exactly(arrays):
        return {name: (x.dtype, x.shape, x.tobytes()) for name, x in arrays.items()}

    assert exactly(files.read_npz(tmp_path / "arrays.npz")) == exactly(arrays)


@pytest.mark.parametrize("sample", ["format_1", "format_2/robot"])
def test_a_kill_at_any_moment_of_an_upgrade_loses_nothing(sample, tmp_path, monkeypatch):
    """The folder is copied as it is before each write is synced, each rename and each deletion."""
    folder, moments = RunFolder(shutil.copytree(ROOT / "tests/training" / sample, tmp_path / "run")), []
    (spec, arrays), first = folder.read(), folder.newest_iteration()

    def copying_first(function):
        def call(*args, **keywords):
            moments.append(RunFolder(shutil.copytree(folder.path, tmp_path / str(len(moments)))))
            return function(*args, **keywords)

        return call

    with folder.writing(spec, resume=True), monkeypatch.context() as patch:
        for name in ("fsync", "replace", "rename", "rmdir"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        for iteration in (first + 1, first + 2):
            folder.save_checkpoint(iteration, arrays, spec)
    for moment in moments:
        moment.check_usable(spec, resume=True)
        np.testing.assert_equal(moment.read()[1], arrays)
    seen = dict.fromkeys((each.read_spec().format_version, each.newest_iteration() - first) for each in moments)
    assert list(seen) == [(spec.format_version, 0), (3, 0), (3, 1), (3, 2)]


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
    folder, spec, save = RunFolder(tmp_path), RunFolder(RELEASED).read_spec(), files.write_npz

    def faulty_save(path, arrays):
        save(path, {"x": arrays["x"] + 1})
        if fault == "the data is lost":
            path.write_bytes(b"")

    with folder.writing(spec, resume=False):
        for iteration in (1, 2):
            folder.save_checkpoint(iteration, {"x": np.array([iteration])}, spec)
        monkeypatch.setattr(files, "write_npz", faulty_save)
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


def test_a_renamed_field_is_found_and_one_that_is_gone_is_dropped(monkeypatch):
    monkeypatch.setitem(RENAMED_FIELDS, "pace", "speed")
    stored = to_arrays({"a": state_with(pace=3.0, contact_overflow=False), "b": {"pace": {"x": np.ones(2)}}})
    template = {"a": state_with(speed=0.0), "b": {"speed": {"x": np.zeros(2)}}}
    check_nothing_is_left(stored, template)
    equal(from_arrays(stored, template)["a"]["state"].unpack().speed, 3)
    equal(from_arrays(stored, template)["b"]["speed"]["x"], [1, 1])


def test_a_users_field_with_a_name_from_the_table_is_left_alone(monkeypatch):
    monkeypatch.setitem(RENAMED_FIELDS, "pace", "speed")
    state = {"state": {"pace": np.array(1.0), "speed": np.array(2.0), "contact_overflow": np.array(True)}}
    chex.assert_trees_all_equal(from_arrays(to_arrays(state), state), state)
    with pytest.raises(ValueError, match=r"state\.pace, which would be dropped"):
        check_nothing_is_left({"state.pace": np.ones(1)}, {"state": {"x": np.ones(1)}})


class Grown(NamedTuple):
    qpos: Any
    warm_start: Any = 0.5
    quaternions: Any = np.array([1.0, 0, 0, 0])
    reading: Any = None


class GrownStruct(Struct):
    qpos: Any
    warm_start: Any = 0.5
    quaternions: Any = np.array([1.0, 0, 0, 0])
    reading: Any = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class GrownDataclass:
    qpos: Any
    warm_start: Any = 0.5
    quaternions: Any = dataclasses.field(default_factory=lambda: np.array([1.0, 0, 0, 0]))
    reading: Any = None


@pytest.mark.parametrize("kind", [Grown, GrownStruct, GrownDataclass])
def test_a_field_that_a_state_gains_takes_its_default_in_the_shape_that_it_has_now(kind):
    stored, fields = {"state.qpos": np.ones((2, 3))}, (np.zeros((2, 3)), np.zeros((2, 5)), np.zeros((2, 7, 4)))
    state = from_arrays(stored, {"state": kind(*fields)})["state"]
    equal(state.warm_start, np.full((2, 5), 0.5))
    equal(state.quaternions, np.tile([1, 0, 0, 0], (2, 7, 1)))
    with pytest.raises(ValueError, match=r"state\.reading should have shape \(2,\), but is missing"):
        from_arrays(stored, {"state": kind(*fields, np.zeros(2))})
    with pytest.raises(ValueError, match=r"state\.qpos should have shape \(2, 3\), but is missing"):
        from_arrays({"state.warm_start": fields[1]}, {"state": kind(*fields)})


def test_the_best_policies_envs_follow_a_state_that_has_changed(monkeypatch):
    monkeypatch.setitem(RENAMED_FIELDS, "position", "qpos")
    state = {"env_state": Grown(np.zeros(2), np.zeros(2), np.zeros((2, 4)))}
    kept = best.best_of({"best.env_state.position": np.ones(2), "best.eval_return": np.array([0, 2])}, state)
    improved = best.improved(kept, to_arrays(state), np.ones(2), keeps_envs=True)
    equal([improved["best.env_state.qpos"], improved["best.env_state.warm_start"]], [[0, 1], [0, 0.5]])


def test_another_envs_field_is_not_taken_for_the_landers():
    arrays = {"env_state.island.values": np.zeros((1, 10)), "env_state.bodies.values": np.zeros((1, 6))}
    assert older_formats._from_format_1(arrays).keys() == arrays.keys()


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
