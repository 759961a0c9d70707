"""What a run's metrics count, and what they cost."""

import json
import sys
import tracemalloc

import numpy as np
import pytest

from jaxenv import wrappers
from jaxenv.training import PPOConfig, Progress, load, train
from jaxenv.training.progress import _describe
from jaxenv.training.runs.history import History
from jaxenv.training.runs.run_folder import RunFolder
from tests.helpers import ROOT, counters, equal

SPEC = RunFolder(ROOT / "tests/training/format_1").read_spec()
SHORT = PPOConfig(total_steps=2 * 16 * 6, num_steps=6, num_minibatches=1, num_epochs=1, hidden_sizes=())


def history_of(returns):
    empty = History(SPEC).to_arrays(0)
    arrays = {name: np.zeros((len(returns), 1)) for name in empty}
    return History(SPEC, arrays | {"metrics.mean_return": np.array(returns, float)[:, None]})


def test_an_iteration_costs_no_more_late_in_a_run_without_episode_ends():
    def calls_and_bytes(length):
        history, calls = history_of([np.nan] * length), []

        def iterate():
            history.append({"seconds": 1.0})
            return _describe(history), Progress(history)

        iterate()  # This one makes room.
        tracemalloc.start()
        sys.setprofile(lambda *_: calls.append(None))
        iterate()
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return len(calls), peak

    early, late = calls_and_bytes(10), calls_and_bytes(100_000)
    assert np.less(late, np.multiply(early, 2)).all(), (early, late)


def test_the_latest_return_and_the_steps_go_on_from_a_checkpoint():
    history = history_of([1, 2, np.nan])
    assert history.recent("mean_return") == 2
    for value, latest in [(np.nan, 2), (5, 5), *[(np.nan, 5)] * 7]:
        history.append({"mean_return": value})
        assert history.recent("mean_return") == latest
        equal(history.columns()["env_steps"][:, 0], SPEC.steps_per_iteration * np.arange(1, len(history) + 1))


def test_the_metrics_are_empty_before_the_first_iteration():
    first, later = Progress(History(SPEC)).metrics, Progress(history_of([7])).metrics
    assert [metrics["mean_return"][-1, 0] if metrics else 0 for metrics in (first, later)] == [0, 7]
    assert first == {}
    assert first["mean_return"].shape == (0, 1)
    with pytest.raises(KeyError):
        first["mean_retrun"]


def repeating():
    """An episode's 13 steps take three actions."""
    return wrappers.ActionRepeat(wrappers.ActionRepeat(counters([13.0] * 16, max_episode_steps=None), 2), 3)


def test_steps_and_lengths_both_count_actions():
    run = train(repeating(), SHORT, eval_every=10**6, eval_episodes=2, progress=False)
    metrics = {name: column[:, 0] for name, column in run.metrics.items()}
    equal(np.cumsum(metrics["episodes"] * metrics["mean_length"]), metrics["env_steps"])
    equal([metrics[name][-1] for name in ("mean_length", "eval_length", "mean_return")], [3, 3, 13])
    cut = run.evaluate(1, max_steps=2)
    equal([cut.lengths, cut.returns], [[[2]], [[12]]])


@pytest.mark.slow
def test_a_stored_run_that_counted_the_envs_own_steps_goes_on_doing_so(tmp_path, monkeypatch):
    options = {"run_dir": tmp_path, "gif_frames": 0, "progress": False}
    with monkeypatch.context() as earlier:
        earlier.setattr("jaxenv.training.preparation.action_repeat", lambda envs: 1)
        train(repeating(), SHORT, callback=Progress.stop, **options)
    assert "action_repeat" not in json.loads((tmp_path / "config.json").read_text())
    equal(train(repeating(), resume=True, **options).metrics["mean_length"], [[13], [13]])
    equal(load(tmp_path, repeating()).evaluate(1).lengths, [[13]])
