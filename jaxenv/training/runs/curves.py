"""A run's metrics as learning curves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxenv.render.plots import Curve, Panel
from jaxenv.training.runs.experiment import label
from jaxenv.training.runs.spec import RunSpec

Columns = Mapping[str, np.ndarray]  # A policy's metrics, with an entry for each iteration.
_MOST_POINTS = 100
_MOST_DECIMALS = 8
_OF_EPISODES = ("mean_", "info.", "info_sum.")
AXIS_LABELS = {"mean_return": "return of training episodes", "eval_return": "return in evaluations"}


def curves_of_a_run(spec: RunSpec, metrics: Columns) -> list[Panel]:
    groups = {label(settings): seeds for settings, seeds in by_combination(spec, metrics)}
    return [
        Panel(
            spec.env_id or "PPO",
            axis_label + note_of_cut(metric, spec.config.episode_steps),
            {name: curve(seeds, metric) for name, seeds in groups.items()},
        )
        for metric, axis_label in AXIS_LABELS.items()
        if metric in metrics
    ]


def note_of_cut(metric: str, episode_steps: int) -> str:
    """So that nobody takes a total over training's short episodes for the task's own."""
    return f" (cut at {episode_steps} steps)" if episode_steps and metric.startswith(_OF_EPISODES) else ""


def by_combination(spec: RunSpec, metrics: Columns) -> list[tuple[dict[str, float], list[Columns]]]:
    """The swept settings, with the metrics of each of their seeds."""
    policies: list[Columns] = [{name: x[:, i] for name, x in metrics.items()} for i in range(len(spec.seeds))]
    return [(spec.settings[i], policies[i : i + spec.num_seeds]) for i in range(0, len(policies), spec.num_seeds)]


def curve(seeds: Sequence[Columns], metric: str) -> Curve:
    """The metric over the iterations that all the seeds have. A seed is left out of a point that it lacks."""
    length = min(len(columns["env_steps"]) for columns in seeds)
    spans = np.array_split(np.arange(length), min(length, _MOST_POINTS))
    values = np.array([[mean_over(columns, metric, span) for columns in seeds] for span in spans])
    env_steps, is_known = np.array([seeds[0]["env_steps"][span[-1]] for span in spans]), ~np.isnan(values).all(axis=1)
    means, errors = np.array([mean_and_error(row[~np.isnan(row)]) for row in values[is_known]]).reshape(-1, 2).T
    return Curve(env_steps[is_known], means, errors if len(seeds) > 1 else None, env_steps[-1])


def mean_over(columns: Columns, metric: str, iterations: np.ndarray) -> float:
    """A mean over training episodes counts each episode once, whichever iteration it ended in."""
    values = columns[metric][iterations]
    weights = ~np.isnan(values) * (columns["episodes"][iterations] if metric.startswith(_OF_EPISODES) else 1)
    return float(np.average(np.nan_to_num(values), weights=weights)) if weights.any() else np.nan


def summary(values: np.ndarray) -> str:
    """The mean, and its standard error if it has one. If both are small, the larger gets two significant digits."""
    mean, error = mean_and_error(values)
    size = np.fmax(abs(mean), error)
    decimals = min(1 - math.floor(math.log10(size)), _MOST_DECIMALS) if 0 < size < 0.1 else 2
    return f"{mean:.{decimals}f}" + (f" +/- {error:.{decimals}f}" if len(values) > 1 else "")


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    """The standard error of one value is NaN."""
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan
