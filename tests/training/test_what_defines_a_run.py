"""Files and defaults that may change behind a run. Most of these stop short of training, which only compiles."""

import contextlib
import json
import pathlib
import shutil

import numpy as np
import pytest

import jaxenv
from jaxenv.core import registry
from jaxenv.core.stored import FAMILIES, Family
from jaxenv.core.trees import named_leaves
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.envs.mujoco.pictures.looks import sketched
from jaxenv.physics.mujoco import schema
from jaxenv.training import PPOConfig, load, train
from jaxenv.training.preparation import prepare
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from jaxenv.training.runs import assets
from jaxenv.training.runs.run_folder import RunFolder
from tests.helpers import ROOT, Counter

ID = "InvertedPendulum-v5"
SHORT = PPOConfig(total_steps=64, num_steps=4, num_minibatches=1, hidden_sizes=(4,))
FORMAT_2 = ROOT / "tests/training/format_2"


@pytest.fixture
def robot(tmp_path):
    return shutil.copyfile(in_gymnasium("inverted_pendulum.xml"), tmp_path / "robot.xml")


def edit(path, old='gear="100"', new='gear="-100"'):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def spec_for(envs, parameters=None, earlier=None):
    options = {"num_envs": 2 if isinstance(envs, str) else None, "seed": None, "num_seeds": None}
    with contextlib.ExitStack() as cleanup:
        return prepare(envs, SHORT, parameters=parameters, earlier=earlier, cleanup=cleanup, **options)[1]


def begin(folder, envs, parameters=None):
    with RunFolder(folder).writing(spec_for(envs, parameters), resume=False):
        return RunFolder(folder).read_spec()


@pytest.mark.parametrize("naming", [str, lambda path: path, jaxenv.mujoco.load_model], ids=["str", "Path", "Model"])
def test_a_run_keeps_its_model_and_refuses_another(naming, robot, tmp_path):
    model, folder = jaxenv.mujoco.load_model(robot), tmp_path / "run"
    earlier = begin(folder, ID, {"xml_file": naming(robot)})
    RunFolder(folder).check_usable(spec_for(ID, {"xml_file": naming(robot)}, earlier), resume=True)
    edit(robot)
    with pytest.raises(ValueError, match=r"another model in xml_file.*leave them out"):
        train(ID, parameters={"xml_file": naming(robot)}, run_dir=folder, resume=True)
    robot.unlink()
    assert spec_for(ID, earlier=earlier).asset.content == model._replace(visuals=sketched(model.visuals))


def test_a_run_that_began_with_a_frame_skip_in_the_control_suite_keeps_its_step(tmp_path):
    begin(tmp_path, env_id := "dm_control/walker-walk-v0", {"physics_steps": 2})
    config = json.loads((tmp_path / "config.json").read_text())
    del config["env_fields"]["env.physics_steps"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"parameters": {"frame_skip": 2}}))
    resumed = spec_for(env_id, earlier=RunFolder(tmp_path).read_spec())
    RunFolder(tmp_path).check_usable(resumed, resume=True)
    assert resumed.env_fields["env.frame_skip"] == "2"


@pytest.mark.parametrize("by_function", [False, True])
def test_a_model_that_an_id_brings_along_is_kept_too(by_function, robot, tmp_path, monkeypatch):
    entry = registry.Entry(type(jaxenv.make(ID)), {"xml_file": robot})
    entry = registry.Entry(lambda: jaxenv.make(ID, xml_file=robot), {}) if by_function else entry
    monkeypatch.setitem(registry.REGISTRY, "Robot-v0", entry)
    model, earlier = jaxenv.mujoco.load_model(robot), begin(tmp_path / "run", "Robot-v0")
    edit(robot)
    assert spec_for("Robot-v0", earlier=earlier).asset.content == model._replace(visuals=sketched(model.visuals))


def test_envs_built_in_python_are_compared_by_their_model(robot, tmp_path):
    begin(tmp_path / "run", jaxenv.wrappers.NormalizeObservation(jaxenv.make_vec(ID, 2, xml_file=robot)))
    edit(robot)
    envs = jaxenv.wrappers.NormalizeObservation(jaxenv.make_vec(ID, 2, xml_file=robot))
    with pytest.raises(ValueError, match="another model"):
        train(envs, run_dir=tmp_path / "run", resume=True)


def test_a_bridged_envs_file_is_compared_by_its_checksum(robot, tmp_path):
    parameters = {"xml_file": str(robot), "num_workers": 0}
    begin(tmp_path / "run", f"gymnasium:{ID}", parameters)
    edit(robot)
    with pytest.raises(ValueError, match="the checksum of xml_file"):
        train(f"gymnasium:{ID}", run_dir=tmp_path / "run", resume=True, progress=False)


def test_a_model_without_limits_survives_strict_json(robot):
    edit(robot, 'ctrllimited="true"', 'ctrllimited="false"')
    asset = assets.asset_of(jaxenv.make(ID, xml_file=robot))
    text = json.dumps(assets.to_json(asset)[0], allow_nan=False)
    assert '"ctrlrange": [{"float": "-Infinity"}, {"float": "Infinity"}]' in text
    assert assets.from_json(json.loads(text), {}) == asset


def test_the_schema_stores_every_field_of_a_model_once():
    for kind, fields in schema.FIELDS.items():
        assert sorted(" ".join(fields.values()).split()) == sorted(kind.__match_args__)


@pytest.mark.parametrize("env_id", ["dm_control/acrobot-swingup-v0", "dm_control/ball_in_cup-catch-v0"])
def test_a_target_that_was_stored_without_a_size_gets_the_one_that_the_task_had(env_id):
    sites = jaxenv.make(env_id)._model.sites
    stored = json.loads((FORMAT_2 / "robot/config.json").read_text())["model"]["fields"]
    stored["sites"] = [{"name": site.name, "body": site.body, "position": list(site.position)} for site in sites]
    as_then = tuple(x._replace(size=x.size if x.name == "target" else None, orientation=None) for x in sites)
    assert assets.families()["mujoco"].from_stored(stored, 1).sites == as_then


class Terrain(Counter):
    map_file: str = ""


class Terrains(Family):
    """A family whose asset is a large array, and cannot take the place of its file."""

    package, keyword, noun, format_version = "tests.training", "map_file", "map", 1

    def asset_of(self, env):
        return pathlib.Path(env.map_file).read_bytes()

    def to_stored(self, asset):
        return {"heights": np.frombuffer(asset, np.uint8)}

    def from_stored(self, stored, format_version):
        return stored["heights"].tobytes()


@pytest.fixture
def terrain(tmp_path, monkeypatch):
    """The arguments of `begin` for a run on such a family's env."""
    monkeypatch.setitem(FAMILIES, "terrains", f"{__name__}:Terrains")
    (tmp_path / "map").write_bytes(b"hills" * 10_000)
    return tmp_path / "run", f"{__name__}:Terrain", {"map_file": str(tmp_path / "map")}


def test_an_assets_arrays_lie_beside_the_config(terrain, tmp_path):
    folder, env_id, _ = terrain
    earlier = begin(*terrain)
    assert earlier.asset.content == b"hills" * 10_000
    assert (folder / "config.json").stat().st_size < 5000
    edit(tmp_path / "map", "hills", "dales")
    with pytest.raises(ValueError, match="another map in map_file"):
        train(env_id, run_dir=folder, resume=True)
    (folder / "asset.npz").write_bytes((folder / "asset.npz").read_bytes().replace(b"hills", b"mills", 1))
    with pytest.raises(ValueError, match=r"damaged: asset\.npz"):
        load(folder)
    (folder / "asset.npz").unlink()
    with pytest.raises(ValueError, match=r"asset\.npz"):
        load(folder)


def test_an_assets_arrays_are_overwritten_only_after_a_killed_start(terrain):
    folder, earlier = terrain[0], begin(*terrain)
    (folder / "config.json").rename(folder / ".config.json.draft")
    assert begin(*terrain) == earlier
    (folder / "config.json").unlink()
    with pytest.raises(FileExistsError, match="not empty"):
        begin(*terrain)


@pytest.mark.slow
def test_a_default_that_was_edited_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.REGISTRY, "Mine-v0", registry.Entry(Counter, {"goal": 2.0}))
    train("Mine-v0", SHORT, seed=7, num_envs=2, run_dir=tmp_path, progress=False)
    assert spec_for("Mine-v0", earlier=RunFolder(tmp_path).read_spec()).seed == 7
    jaxenv.register("Mine-v0", Counter, goal=5.0)
    with pytest.raises(ValueError, match=r"env\.goal='2\.0', not '5\.0'"):
        train("Mine-v0", run_dir=tmp_path, resume=True)
    with pytest.warns(UserWarning, match="has changed since this run"):
        load(tmp_path).frozen_envs()


def test_a_stored_model_opens_without_its_file(robot):
    edit(robot)
    envs = load(FORMAT_2 / "robot").frozen_envs()
    assert assets.is_same(assets.asset_of(envs), assets.asset_of(jaxenv.make(ID, xml_file=robot)))


def test_a_model_is_stored_as_it_was_in_format_3():
    folder = ROOT / "tests/training/format_3/robot"
    stored = json.loads((folder / "config.json").read_text())["asset"]
    written = assets.to_json(RunFolder(folder).read_spec().asset)[0]
    assert named_leaves(stored, "").items() <= named_leaves(written, "").items()  # The schema may gain keys.


def test_gymnasium_is_not_given_another_model_than_the_runs(robot, monkeypatch):
    monkeypatch.chdir(robot.parent)
    with pytest.raises(ValueError, match="does not hold the one that it was trained on"):
        evaluate_in_gymnasium(load(FORMAT_2 / "robot"), 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-100.0", "1.0", "another model"),
        ('"format_version": 1', '"format_version": 3', "model of format version 3.*Upgrade"),
        ('"armature"', '"spin"', "a model with 'spin'.*Upgrade"),
    ],
)
def test_an_edited_or_newer_model_is_refused(old, new, message, tmp_path):
    edit(shutil.copytree(FORMAT_2 / "robot", tmp_path / "run") / "config.json", old, new)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "run")
