"""The metrics of a run, an iteration at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxenv.training.runs.arrays import Arrays
from jaxenv.training.runs.spec import RunSpec

_LOSSES = ("policy_loss", "value_loss", "entropy", "approx_kl")
_ALWAYS = ("seconds", "episodes", "mean_return", "mean_length", *_LOSSES, "untrusted_steps")


class History:
    """For each metric, a row for each iteration with a value for each policy."""

    def __init__(self, spec: RunSpec, arrays: Arrays | None = None) -> None:
        """The history starts empty, or from the checkpoint in `arrays`."""
        self.spec, experiment = spec, spec.experiment
        of_info = [*(f"info.{x}" for x in experiment.info_keys), *(f"info_sum.{x}" for x in experiment.sum_info)]
        names = [*_ALWAYS, *of_info]
        if experiment.eval_every is not None:
            names += ["eval_return", "eval_length", *(f"eval_{name}" for name in of_info)]
        stored = {name: (arrays or {}).get(f"metrics.{name}") for name in names}
        self._length = 0 if stored["seconds"] is None else len(stored["seconds"])
        unknown = np.full((self._length, len(spec.seeds)), np.nan, np.float32)  # A stored run may lack a metric.
        self._columns = {name: unknown.copy() if column is None else column for name, column in stored.items()}
        self._env_steps = np.zeros((0, len(spec.seeds)), int)
        self._recent = {name: _last_known(column) for name, column in self._columns.items()}

    def __len__(self) -> int:
        return self._length

    @property
    def seconds(self) -> float:
        return float(self._columns["seconds"][len(self) - 1, 0]) if len(self) else 0.0

    def append(self, metrics: Mapping[str, Any]) -> None:
        """A metric that is left out is NaN."""
        for name, column in self._columns.items():
            value = np.asarray(metrics.get(name, np.float32(np.nan)))
            if len(column) == len(self):  # Doubling keeps a long run's cost linear.
                room = np.zeros((len(self) + 1, column.shape[1]), value.dtype)
                column = self._columns[name] = np.concatenate([column, room]) if len(self) else room
            column[len(self)] = value
            if not np.isnan(value).all():
                self._recent[name] = column[len(self)]
        self._length += 1

    def columns(self) -> dict[str, np.ndarray]:
        """Arrays of shape [iterations, policies], with `env_steps` too."""
        if len(self._env_steps) < len(self):
            iterations = np.arange(1, len(self._columns["seconds"]) + 1)
            self._env_steps = np.outer(iterations, np.full(len(self.spec.seeds), self.spec.steps_per_iteration))
        return {name: column[: len(self)] for name, column in {"env_steps": self._env_steps, **self._columns}.items()}

    def to_arrays(self, iterations: int) -> Arrays:
        return {f"metrics.{name}": column[:iterations].copy() for name, column in self._columns.items()}

    def recent(self, name: str) -> float:
        """The mean over policies in the last iteration that has this metric, or NaN."""
        row = self._recent.get(name)
        return np.nan if row is None else float(np.nanmean(row))

    def of_each_policy(self, iteration: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Each policy's seed and swept settings, and its metrics in an iteration, counted from 1. NaN is None."""
        for index, (seed, settings) in enumerate(zip(self.spec.seeds, self.spec.settings, strict=True)):
            values = {name: column[iteration - 1, index] for name, column in self._columns.items()}
            yield {"seed": seed, **settings}, {name: None if np.isnan(x) else x for name, x in values.items()}


def _last_known(column: np.ndarray) -> np.ndarray | None:
    known = np.flatnonzero(~np.isnan(column).all(axis=1))
    return column[known[-1]] if known.size else None
