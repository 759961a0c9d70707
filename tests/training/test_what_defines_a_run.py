"""Files and defaults that may change behind a run. Most of these stop short of training, which only compiles."""

import contextlib
import json
import shutil

import chex
import pytest

import jaxenv
from jaxenv.core import registry
from jaxenv.envs.mujoco.models import in_gymnasium
from jaxenv.training import PPOConfig, load, train
from jaxenv.training.preparation import prepare
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from jaxenv.training.runs import models
from jaxenv.training.runs.run_folder import RunFolder
from tests.helpers import ROOT, Counter, close, slow_but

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
    assert spec_for(ID, earlier=earlier).model == model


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
    assert spec_for("Robot-v0", earlier=earlier).model == model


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
    model = jaxenv.mujoco.load_model(robot)
    assert model.motors[0].highest == float("inf")
    assert models.model_from_json(json.loads(json.dumps(models.model_to_json(model), allow_nan=False))) == model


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
    """The folders in format_2 were stopped an iteration before their end. They must never be written anew."""
    edit(robot)
    envs = load(FORMAT_2 / "robot").frozen_envs()
    assert models.same_model(models.own_model(envs), jaxenv.mujoco.load_model(robot))


def test_gymnasium_is_not_given_another_model_than_the_runs(robot, monkeypatch):
    monkeypatch.chdir(robot.parent)
    with pytest.raises(ValueError, match="does not hold the one that it was trained on"):
        evaluate_in_gymnasium(load(FORMAT_2 / "robot"), 1, 0, None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("-100.0", "1.0", "another model"), ('"format_version": 1', '"format_version": 2', "Upgrade")],
)
def test_an_edited_or_newer_model_is_refused(old, new, message, tmp_path):
    edit(shutil.copytree(FORMAT_2 / "robot", tmp_path / "run") / "config.json", old, new)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "run")


@pytest.mark.parametrize("name", slow_but(["robot", "servos", "lander", "walker", "finger"], ["robot", "servos"]))
def test_a_stored_format_2_run_goes_on_as_it_did(name, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxenv.training.trainer.save_pictures", lambda *_: None)  # They take long to compile.
    folder = shutil.copytree(FORMAT_2 / name, tmp_path / "run")
    stopped = load(folder)
    resumed = train(stopped._spec.env_id, run_dir=folder, resume=True, progress=False)
    chex.assert_trees_all_equal_shapes(load(folder).policy, stopped.policy)
    for array, values in json.loads((FORMAT_2 / f"{name}.json").read_text()).items():
        close(resumed._arrays[array], values, 1e-3)
