"""`episode_steps`, which cuts training's episodes and not those that are scored."""

import pytest

import jaxenv
from jaxenv import wrappers
from jaxenv.training import PPOConfig, train
from jaxenv.training.runs.comparison import Comparison
from tests.helpers import Counter, equal

CONFIG = PPOConfig(total_steps=96, num_steps=12, hidden_sizes=(), episode_steps=3)
TEN_STEPS = {"parameters": {"max_episode_steps": 10}, "num_envs": 4, "progress": False}


def test_only_trainings_episodes_are_cut(tmp_path):
    run = train("tests.helpers:Counter", CONFIG, run_dir=tmp_path, eval_every=48, gif_frames=0, **TEN_STEPS)
    equal(run.metrics["mean_length"][:, 0], [3, 3])
    equal(run.metrics["eval_return"][:, 0], [10, 10])
    assert run.frozen_envs().max_episode_steps == 10
    comparison = Comparison()
    comparison.add(tmp_path)
    assert "| 3.00 (cut at 3 steps) | 10.00 " in comparison.table()
    assert comparison.panels("mean_return")[0].axis_label == "return of training episodes (cut at 3 steps)"
    longer = CONFIG.replace(episode_steps=0)
    with pytest.raises(ValueError, match="episode_steps=3, not 0"):
        train("tests.helpers:Counter", longer, run_dir=tmp_path, resume=True, **TEN_STEPS)


@pytest.mark.parametrize(("limit", "length"), [(None, 3), (4, 2)])
def test_the_cut_counts_actions_and_never_lengthens_an_episode(limit, length):
    envs = wrappers.ActionRepeat(jaxenv.vectorize(Counter(), 4, max_episode_steps=limit), 2)
    run = train(envs, CONFIG, progress=False)
    equal(run.metrics["mean_length"][:, 0], [length] * 2)
    equal(run.metrics["mean_return"][:, 0], [2 * length] * 2)


def test_a_bridged_env_and_a_negative_length_are_refused():
    with jaxenv.from_gym("CartPole-v1", 2, num_workers=0) as envs, pytest.raises(ValueError, match="needs native"):
        train(envs, CONFIG, progress=False)
    with pytest.raises(ValueError, match="episode_steps"):
        PPOConfig(episode_steps=-1)
