import csv
import dataclasses
import json
import shutil
import signal
from pathlib import Path

import chex
import filelock
import jax
import numpy as np
import pytest
from PIL import Image

import jaxenv
from jaxenv import spaces
from jaxenv.training import PPOConfig, load, train
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from jaxenv.training.runs import spec
from tests.helpers import ROOT, Noisy, close, counters, equal, key, play, python

SHORT = PPOConfig(total_steps=3 * 16 * 8, num_steps=8, num_minibatches=2, hidden_sizes=(8,))
OPTIONS = {"num_envs": 16, "num_seeds": 2, "parameters": {"max_episode_steps": 10}, "progress": False}
KILLED_WHILE_SAVING = """
import signal, jaxenv
jaxenv.configure(cpu_devices=4, cache_dir=False)
from jaxenv.training import train
from jaxenv.training.runs import files
from tests.training.test_run_folder import OPTIONS, SHORT

publish = files.publish
files.publish = lambda draft, path: signal.raise_signal(signal.SIGKILL) if path.name == "2" else publish(draft, path)
train("Pendulum-v1", SHORT, run_dir="run", checkpoint_seconds=0, gif_frames=0, **OPTIONS)
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "a run\\[1]"
    return folder, train("Pendulum-v1", SHORT, run_dir=folder, checkpoint_seconds=0, **OPTIONS)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def metrics_without_time(folder):
    with open(folder / "metrics.csv", newline="") as file:
        return [{**row, "seconds": None} for row in csv.DictReader(file)]


def test_what_a_run_folder_holds(finished):
    folder, run = finished
    assert json.loads((folder / "config.json").read_text())["format_version"] == 3
    rows = metrics_without_time(folder)
    assert [(row["env_steps"], row["seed"]) for row in rows] == [(n, s) for n in ("128", "256", "384") for s in "01"]
    assert rows[0]["mean_return"] == ""
    assert not [name for name in load(folder)._arrays if "spare" in name]
    close(float(rows[-1]["mean_return"]), run.metrics["mean_return"][-1, 1])
    assert sorted(path.name for path in (folder / "checkpoints").iterdir()) == ["2", "3"]
    with Image.open(folder / "policy.gif") as gif, Image.open(folder / "learning_curve.png") as curve:
        assert gif.n_frames > 100
        assert curve.format == "PNG"


def test_a_loaded_policy_has_its_normaliser_and_acts_on_one_observation(finished):
    folder, run = finished
    loaded, obs = load(folder), jaxenv.make_vec("Pendulum-v1", 64).reset(key())[1]
    chex.assert_trees_all_equal(loaded.policies, run.policies)
    assert loaded.policy.normalizer.num_samples == 384
    assert loaded.config == SHORT
    close(loaded.policy(key(), obs[5]), run.policy(key(), obs)[5])
    equal(loaded.evaluate(3).lengths, np.full((2, 3), 10))
    equal(evaluate_in_gymnasium(loaded, 103).lengths, np.full((2, 103), 10))


def test_an_existing_run_is_never_overwritten(folder):
    before = contents(folder)
    with pytest.raises(FileExistsError, match="resume the run"):
        train("Pendulum-v1", SHORT, run_dir=folder, **OPTIONS)
    with pytest.raises(ValueError, match=r"gamma=0\.99, not 0\.9"):
        train("Pendulum-v1", SHORT.replace(gamma=0.9), run_dir=folder, resume=True, **OPTIONS)
    with pytest.raises(FileExistsError, match="not empty"):
        train("Pendulum-v1", SHORT, run_dir=folder / "checkpoints", resume=True, **OPTIONS)
    with filelock.FileLock(folder / ".lock"), pytest.raises(FileExistsError, match="Another process"):
        train("Pendulum-v1", SHORT, run_dir=folder, resume=True, **OPTIONS)
    assert contents(folder) == before


def assert_resumes_as_unbroken(folder, finished):
    resumed = train("Pendulum-v1", run_dir=folder, resume=True, progress=False, gif_frames=0)
    chex.assert_trees_all_equal(resumed.policies, finished[1].policies)
    assert metrics_without_time(folder) == metrics_without_time(finished[0])
    assert not list(folder.glob("checkpoints/*draft*"))


def test_a_process_that_is_killed_while_it_saves_resumes_to_the_unbroken_result(finished, tmp_path):
    result = python(tmp_path, "-c", KILLED_WHILE_SAVING, check=False)
    assert result.returncode == -signal.SIGKILL, result.stderr
    assert sorted(path.name for path in tmp_path.glob("run/checkpoints/*")) == ["1", "2.draft"]
    assert_resumes_as_unbroken(tmp_path / "run", finished)


@pytest.mark.slow
def test_a_run_without_a_checkpoint_resumes_from_its_start(finished, folder):
    shutil.rmtree(folder / "checkpoints")
    (folder / "metrics.csv").write_text("half a li")
    assert_resumes_as_unbroken(folder, finished)


def test_damage_to_any_file_of_a_checkpoint_is_a_clear_error(folder):
    for path, original in contents(folder / "checkpoints" / "3").items():
        middle = len(original) // 2
        for damaged in (None, original[:middle], original[:middle] + b"\xff\x00" + original[middle + 2 :]):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(ValueError, match=f"is damaged: .*{path.name}.*fall back on iteration 2"):
                load(folder)
        path.write_bytes(original)
    assert len(load(folder).metrics["entropy"]) == 3
    (folder / "checkpoints" / "3").rename(folder / "moved away")
    assert len(load(folder).metrics["entropy"]) == 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:40], "config.json is damaged"),
        (lambda text: "[]", "config.json is damaged"),
        (lambda text: text.replace('"seed"', '"sed"'), "'seed' is missing"),
        (lambda text: text.replace('"format_version": 3', '"format_version": 4'), "Upgrade jaxenv"),
        (lambda text: text.replace('"num_seeds": 2', '"num_seeds": 3'), "disagrees.*num_seeds=2, not 3"),
        (lambda text: text.replace('observations": true', 'observations": false'), "observations=True, not False"),
        (lambda text: text.replace('"gamma": 0.99', '"gamma": 0.9'), r"gamma=0\.99, not 0\.9\..*is the original"),
        (lambda text: text.replace('"max_episode_steps": 10', '"g": 1.6'), "disagrees.*parameters="),
        (lambda text: text.replace('"Pendulum-v1"', "7"), "damaged: env_id is 7"),
    ],
)
def test_a_bad_config_is_a_clear_error(folder, edit, message):
    (folder / "config.json").write_text(edit((folder / "config.json").read_text()))
    with pytest.raises(ValueError, match=message):
        load(folder)


def test_a_config_of_format_1_that_leaves_stored_arrays_unread_is_refused(tmp_path):
    config = shutil.copytree(ROOT / "tests/training/format_1", tmp_path / "run") / "config.json"
    config.write_text(config.read_text().replace('observations": true', 'observations": false'))
    with pytest.raises(ValueError, match=r"holds policy\.normalizer.*would be dropped"):
        load(config.parent)


@pytest.mark.parametrize("url", ["gs://bucket/run", Path("s3://bucket/run"), "cache::store://run"])
def test_a_url_is_not_taken_for_a_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in (lambda: train("CartPole-v1", run_dir=url), lambda: load(url), lambda: jaxenv.configure(cache_dir=url)):
        with pytest.raises(ValueError, match="is a URL"):
            call()
    assert not list(tmp_path.iterdir())


def test_a_config_saved_again_on_windows_opens(folder):
    text = (folder / "config.json").read_text()
    (folder / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load(folder).config == SHORT


def test_every_space_survives_strict_json():
    parts = [spaces.Box([-np.inf, 0.1], np.inf), spaces.Box(0, 255, (2, 2), np.uint8), spaces.Box(0, 1, (), bool)]
    parts.append(spaces.Box(0, 1, (0, 2)))
    parts += [spaces.Discrete(3, 1), spaces.MultiDiscrete([2, 3], 1), spaces.MultiBinary(2)]
    space = spaces.Dict(all=spaces.Tuple(parts))
    assert spec._space_from_json(json.loads(json.dumps(spec.space_to_json(space), allow_nan=False))) == space


@pytest.mark.slow
def test_a_run_on_the_users_own_envs_keeps_their_wrappers_statistics(tmp_path):
    envs = jaxenv.wrappers.NormalizeObservation(jaxenv.vectorize(Noisy(), 64))
    run = train(envs, SHORT, run_dir=tmp_path, progress=False)
    single = load(tmp_path, envs).frozen_envs(onto=jaxenv.vectorize(Noisy(), 1))
    close(play(single, 5).obs[:, 0], play(run.frozen_envs(), 5).obs[:, 0])
    assert not (tmp_path / "policy.gif").exists()  # Noisy has no render.
    with pytest.raises(ValueError, match=r"load\(run_dir, envs\)"):
        load(tmp_path).evaluate()
    with pytest.raises(ValueError, match=r"scale='1.0', not '2.0'"):
        train(envs.replace(envs=jaxenv.vectorize(Noisy(2.0), 64)), run_dir=tmp_path, resume=True)


def test_a_faulty_render_is_found_before_training(tmp_path):
    class Blurry(Noisy):
        def render(self, state):
            return state

    with pytest.raises(ValueError, match="render must return uint8"):
        train(jaxenv.vectorize(Blurry(), 64), SHORT, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_frame_rate_may_depend_on_a_parameter(tmp_path):
    class Timed(Noisy):
        dt: float = 0.5
        render_fps = property(lambda self: round(1 / float(self.dt)))

        def render(self, state):
            return np.zeros((4, 4, 3), np.uint8)

    train(jaxenv.vectorize(Timed(), 64), SHORT, run_dir=tmp_path)
    assert (tmp_path / "policy.gif").exists()


def test_parameters_come_back_with_their_types(finished):
    parameters = {"size": (3, [4.0, (5,)]), "rows": ["SF"], "name": None, "wet": True}
    stored = json.dumps(spec.to_json(dataclasses.replace(finished[1]._spec, parameters=parameters)))
    assert spec.from_json(json.loads(stored), {}).parameters == parameters


@pytest.mark.slow
def test_a_stored_format_1_run_opens_and_resumes(tmp_path):
    """The folder holds CartPole, stopped by Ctrl-C. It must never be written anew."""
    folder = shutil.copytree(ROOT / "tests/training/format_1", tmp_path / "run")
    stopped = load(folder)
    assert stopped.evaluate(20).returns.mean() > 200
    resumed = train("CartPole-v1", run_dir=folder, resume=True, progress=False, gif_frames=0)
    count = len(stopped.metrics["entropy"])
    assert len(resumed.metrics["entropy"]) > count
    equal(resumed.metrics["entropy"][:count], stopped.metrics["entropy"])
    assert resumed.evaluate(20).returns.mean() > 400


def test_a_place_that_takes_no_checkpoint_is_found_before_training(folder):
    shutil.rmtree(folder / "checkpoints")
    (folder / "checkpoints").touch()
    seen = []
    with pytest.raises(OSError, match="checkpoints"):
        train("Pendulum-v1", run_dir=folder, resume=True, progress=False, callback=seen.append)
    assert not seen


def test_a_run_stays_in_its_folder_when_the_working_directory_changes(tmp_path, monkeypatch):
    class Keyed(jaxenv.wrappers.Wrapper):
        def reset(self, key):
            state, obs = super().reset(key)
            return state._replace(own=jax.random.fold_in(key, 1)), obs

    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    envs, options = Keyed(counters([3.0] * 16)), {"progress": False, "gif_frames": 0}
    train(envs, SHORT, run_dir="~run", callback=lambda _: monkeypatch.chdir(tmp_path / "elsewhere"), **options)
    assert load(tmp_path / "~run", envs).evaluate(2).returns.tolist() == [[3, 3]]
    assert not list((tmp_path / "elsewhere").iterdir())
