"""Training on the Atari games, and scoring in ALE itself."""

import jax
import numpy as np
import pytest

import jaxenv
from jaxenv.cli.main import main
from jaxenv.training import load, train, tuned_config
from jaxenv.training.networks.base import Inputs
from jaxenv.training.networks.choice import build_network
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from tests.helpers import key

ID, RAM = "ALE/Breakout-v5", {"obs_type": "ram"}


def test_nature_cnn_has_dqns_convolutions():
    space, config = jaxenv.spaces.Box(0, 255, (4, 84, 87), np.uint8), tuned_config(ID)
    network = build_network("nature_cnn", space, jaxenv.spaces.Discrete(4), config)
    inputs = Inputs(np.zeros((2, 0), np.float32), [pictures := space.sample(key(), 2)], None)
    weights, x = network.init(key(), inputs), np.moveaxis(pictures, 1, 3) / 255
    for i, (size, stride) in enumerate([(8, 4), (4, 2), (3, 1)]):
        layer, blocks = weights[f"picture_0_convolution_{i}"], size // stride
        kernel = layer["kernel"].reshape(blocks, blocks, stride, stride, x.shape[3], -1).swapaxes(1, 2)
        kernel, layout = kernel.reshape(size, size, *kernel.shape[4:]), ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x.astype(np.float32), kernel, (stride, stride), "VALID", None, None, layout)
        x = jax.nn.relu(x)
    assert (x.shape, weights["trunk_0"]["kernel"].shape) == ((2, 7, 7, 64), (3136, 512))
    values = jax.nn.relu(x.reshape(2, -1) @ weights["trunk_0"]["kernel"]) @ weights["value"]["kernel"]
    np.testing.assert_allclose(network.apply(weights, None, inputs)[2], values[:, 0], atol=1e-4)


@pytest.mark.slow
def test_a_run_from_ram_resumes_to_the_unbroken_result(tmp_path):
    config = tuned_config(ID, parameters=RAM).replace(total_steps=2048, anneal_learning_rate=False)
    options = {"parameters": RAM, "num_envs": 8, "progress": False, "gif_frames": 0}
    unbroken = train(ID, config, **options)
    train(ID, config.replace(total_steps=1024), run_dir=tmp_path, **options)
    resumed = train(ID, config, run_dir=tmp_path, resume=True, **options)
    assert jax.tree.all(jax.tree.map(np.array_equal, resumed.policy.weights, unbroken.policy.weights))


@pytest.mark.slow
@pytest.mark.parametrize("env_id", [ID, "BreakoutNoFrameskip-v4"])
def test_the_command_preprocesses_and_its_policy_is_scored_in_ale(env_id, tmp_path, capsys):
    short = ["--set", "max_num_frames_per_episode=400", "--set", "episodic_life=True", "--total-steps", "1024"]
    main(["train", env_id, *short, "--run-dir", str(tmp_path / "run"), "--gif-frames", "5"])
    assert "Human-normalised score" in capsys.readouterr().out
    run = load(tmp_path / "run")
    assert (run._spec.network, run._spec.observation_space.shape) == ("nature_cnn", (4, 84, 84))
    assert evaluate_in_gymnasium(run, 2).lengths.tolist() == run.evaluate(2).lengths.tolist() == [[100, 100]]


@pytest.mark.slow
def test_pong_learns_from_ram():
    run = train(
        "ALE/Pong-v5", tuned_config("ALE/Pong-v5", parameters=RAM).replace(total_steps=2_000_000), parameters=RAM
    )
    assert evaluate_in_gymnasium(run, 4).returns.mean() > -17  # Random play scores -20.7.
