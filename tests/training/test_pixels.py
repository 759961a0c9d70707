"""Training from pixels, and scoring such a policy with MuJoCo's own renderer."""

import contextlib
import dataclasses
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import jax
import numpy as np
import pytest
from PIL import Image

import jaxenv
from jaxenv import spaces
from jaxenv.cli import play
from jaxenv.cli.main import main
from jaxenv.training import PixelConfig, PPOConfig, load, train, tuned_config
from jaxenv.training.networks.choice import build_network
from jaxenv.training.pixels import chosen_pixels, seen_as
from jaxenv.training.policy import initial_policy, predict
from jaxenv.training.preparation import prepare
from jaxenv.training.real_gymnasium import _check_same_task, _make_for_pixels, evaluate_in_gymnasium
from tests.helpers import close, equal, key

CARTPOLE = "dm_control/cartpole-balance-v0"
SHORT = tuned_config(CARTPOLE, pixels=True).replace(total_steps=256, num_steps=8, num_minibatches=2, num_epochs=1)
QUIET = {"progress": False, "gif_frames": 0}


def stack_cnn(space):
    return build_network("stack_cnn", space, spaces.Discrete(2), SHORT, standardizes_pictures=True)


@pytest.mark.parametrize(("shape", "cell"), [((3, 66, 70, 3), 2), ((2, 17, 20), 1), ((1, 300, 420, 3), 9)])
@pytest.mark.sampled
def test_the_cnn_reads_each_cells_newest_colour_and_its_changes(shape, cell):
    frames = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    found = jax.jit(stack_cnn(spaces.Box(0, 255, shape, np.uint8)).prepared)(frames)
    frames = frames.reshape(*frames.shape[:4], -1) / 128
    padded = np.pad(frames, [(0, 0), (0, 0), *((0, -side % (6 * cell)) for side in shape[1:3]), (0, 0)])
    down, across = (side // (6 * cell) for side in padded.shape[2:4])
    cells = padded.reshape(2, shape[0], down, 3, 2, cell, across, 3, 2, cell, -1).mean(axis=(5, 9))
    features = np.concatenate([cells[:, -1], np.moveaxis(np.diff(cells.mean(axis=-1), axis=1), 1, -1)], axis=-1)
    close(found, features.transpose(0, 1, 4, 2, 5, 3, 6, 7).reshape(2, down, across, 9, -1))


def test_a_few_grey_levels_where_the_picture_never_changed_stay_small():
    space = spaces.Box(0, 255, (2, 12, 12), np.uint8)
    policy = jax.jit(lambda: initial_policy(key(), stack_cnn(space), space, spaces.Discrete(2), SHORT))()
    frames = np.full((64, *space.shape), 100, np.uint8)
    frames[:, :, :6] = np.random.default_rng(0).integers(0, 256, (64, 2, 6, 12))

    @jax.jit
    def values(shown):
        seen = policy._picture_normalizers[0].update(policy._network.prepared(frames))
        return predict(policy.replace(_picture_normalizers=(seen,)), None, shown).value

    brighter = frames + 2 * (np.arange(12) >= 6).astype(np.uint8)[:, None]
    assert np.abs(values(brighter) - values(frames)).mean() < 0.2 * values(frames).std()


def test_the_usual_repeat_is_for_the_control_suite_alone():
    usual = PixelConfig(size=[84, 84], frame_stack=3, action_repeat=2, privileged_critic=True)
    assert chosen_pixels(True, CARTPOLE, None) == usual
    assert chosen_pixels(True, "FrozenLake-v1", None).action_repeat == 1


@pytest.mark.parametrize(
    ("envs", "options", "message"),
    [
        ("gymnasium:CartPole-v1", {}, "runs through the bridge"),
        ("ALE/Pong-v5", {}, "observes a picture already"),
        ("tests.helpers:Counter", {}, "has no render"),
        ("SimpleSpread-v4", {}, "several agents"),
        ("CartPole-v1", {"pixels": PixelConfig(camera=1)}, "camera=1 needs a native env with cameras"),
        ("CartPole-v1", {"pixels": False, "network": "stack_cnn"}, "stack_cnn needs uint8 frames"),
    ],
)
def test_what_cannot_be_learned_from_pixels_is_refused(envs, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(envs, **{"pixels": True, **options}, run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def spec_for(env_id, **options):
    usual = {"num_envs": 8, "parameters": None, "seed": None, "num_seeds": None, "earlier": None}
    with contextlib.ExitStack() as cleanup:
        return prepare(env_id, SHORT, cleanup=cleanup, **usual | options)[1]


def test_a_network_of_the_users_never_gets_the_state():
    own = (lambda key, obs: {}, lambda weights, obs: None)
    assert list(spec_for("CartPole-v1", pixels=True, network=own).observation_space) == ["pixels"]
    with pytest.raises(ValueError, match="privileged_critic needs a built-in network"):
        spec_for("CartPole-v1", pixels=PixelConfig(privileged_critic=True), network=own)


def test_a_run_on_the_state_is_gymnasiums_task_without_its_visual_file(tmp_path):
    path = shutil.copy(Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml", tmp_path)
    spec = spec_for("Hopper-v5", parameters={"visual_file": path})
    Path(path).unlink()
    _check_same_task(spec)
    other = spec.asset._replace(content=spec.asset.content._replace(timestep=0.003))
    with pytest.raises(ValueError, match="does not hold the one that it was trained on"):
        _check_same_task(dataclasses.replace(spec, asset=other))


def test_bad_settings_are_refused(capsys):
    with pytest.raises(ValueError, match="pixels goes with an env id"):
        train(jaxenv.make_vec("CartPole-v1", 8), pixels=True)
    with pytest.raises(TypeError, match="True or a PixelConfig"):
        train("CartPole-v1", pixels=(64, 64))
    for name, value in {"size": (4, 84), "frame_stack": 0, "action_repeat": 0, "camera": 0.5}.items():
        with pytest.raises((ValueError, TypeError), match=name):
            PixelConfig(**{name: value})
    assert main(["train", "CartPole-v1", "--frame-size", "64"]) != 0
    assert "--frame-size goes with --pixels" in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_stores_the_option_and_all_else_follows_it(tmp_path, capsys, monkeypatch):
    folder, limit = str(tmp_path / "run"), ["--set", "max_episode_steps=21"]
    pixels = ["--pixels", "--frame-size", "24x32", "--action-repeat", "4", "--frame-stack", "2", "--camera", "1"]
    sizes = ["--num-envs", "16", "--num-steps", "8", "--num-minibatches", "2", "--total-steps", "128"]
    main(["train", CARTPOLE, *limit, *pixels, *sizes, "--run-dir", folder, "--episodes", "0", "--gif-frames", "3"])
    stored = json.loads((tmp_path / "run/config.json").read_text())["pixels"]
    expected = PixelConfig(size=(24, 32), frame_stack=2, action_repeat=4, camera=1, privileged_critic=True)
    assert PixelConfig(**stored) == expected
    with Image.open(tmp_path / "run/policy.gif") as gif:
        assert gif.info["duration"] % 40 == 0  # An action lasts four steps of 10 ms.

    run = load(folder)
    ours, real = run.evaluate(2), evaluate_in_gymnasium(run, 2)
    assert ours.lengths.tolist() == real.lengths.tolist() == [[6, 6]]
    close(ours.returns, np.full((1, 2), 20.7), 0.3)  # The task pays almost 1 for each of its own steps.
    close(real.returns, np.full((1, 2), 20.7), 0.3)
    assert evaluate_in_gymnasium(run, 1, max_steps=2).lengths.tolist() == [[2]]
    assert run.policy(key(), {"pixels": np.zeros((2, 24, 32, 3), np.uint8)}).shape == (1,)

    run._spec.parameters["camera_distance"] = 3.0
    with pytest.raises(ValueError, match="cannot draw the picture of this run's camera_distance"):
        evaluate_in_gymnasium(run, 1)

    played = []
    monkeypatch.setattr(play, "play", lambda envs, policy, fps, **_: played.append((envs.observation_space, fps)))
    main(["play", CARTPOLE, "--policy", folder])
    assert played == [(run.policy.observation_space, 25)]
    assert main(["train", "--resume", folder, "--camera", "0"]) != 0
    assert "pixels.camera=1, not 0" in capsys.readouterr().err
    with pytest.raises(ValueError, match="pixels, not the env's own observation"):
        train(CARTPOLE, run_dir=folder, resume=True, pixels=False)


@pytest.mark.slow
@pytest.mark.parametrize("privileged", [True, False])
def test_a_run_from_pixels_resumes_to_the_unbroken_result(privileged, tmp_path):
    config = SHORT.replace(anneal_learning_rate=False)
    pixels = PixelConfig(size=(16, 24), grayscale=not privileged, privileged_critic=privileged)
    options = {"num_envs": 16, "num_seeds": 1 + privileged, **QUIET}
    unbroken = train("CartPole-v1", config, pixels=pixels, **options)
    train("CartPole-v1", config.replace(total_steps=128), pixels=pixels, run_dir=tmp_path, **options)
    resumed = train("CartPole-v1", config, run_dir=tmp_path, resume=True, **QUIET)
    jax.tree.map(equal, resumed.policy.weights, unbroken.policy.weights)
    assert list(resumed.policy.observation_space) == ["pixels", "privileged_state"][: 1 + privileged]
    with pytest.raises(ValueError, match="Gymnasium draws CartPole-v1 in another way"):
        evaluate_in_gymnasium(resumed, 1)


@pytest.mark.slow
def test_another_network_does_not_magnify_a_renderers_differences():
    config = PPOConfig(total_steps=64, num_steps=8, num_epochs=1)
    run = train("CartPole-v1", config, num_envs=8, pixels=PixelConfig(size=(16, 24)), network="cnn", **QUIET)
    assert run.policy._picture_normalizers is None


@pytest.mark.slow
def test_cartpole_is_learned_from_pixels():
    config = tuned_config("CartPole-v1", pixels=True).replace(total_steps=60_000)
    run = train("CartPole-v1", config, pixels=PixelConfig(size=(48, 72)), **QUIET)
    assert run.evaluate(16).returns.mean() > 120  # Random play scores 22.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env_id", "parameters", "pixels"),
    [
        (CARTPOLE, {}, PixelConfig(size=(48, 64), action_repeat=2)),
        ("HalfCheetah-v5", {"reset_noise_scale": 0.0}, PixelConfig(size=(48, 64), action_repeat=1, grayscale=True)),
    ],
)
def test_the_real_env_shows_the_policy_what_training_did(env_id, parameters, pixels):
    spec = SimpleNamespace(env_id=env_id, parameters=parameters, asset=None, action_repeat=pixels.action_repeat)
    _check_same_task(spec)
    envs = seen_as(pixels, jaxenv.make_vec(env_id, 1, **parameters))
    with _make_for_pixels(spec, pixels, None) as real:
        first = real.reset(seed=0)[0]["pixels"]
        later = [real.step(np.ones(envs.action_space.shape, np.float32))[0]["pixels"] for _ in range(2)]
    ours = jax.jit(envs.reset)(key())[1]["pixels"][0]
    assert (first.shape, first.dtype) == (ours.shape, ours.dtype)
    assert np.abs(first - np.asarray(ours, int)).mean() < 5  # The two carts start a little apart.
    equal(later[1][:2], [first[0], later[0][2]])
    assert (later[1][2] != first[0]).any()
