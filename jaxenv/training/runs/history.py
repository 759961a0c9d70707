"""The metrics of a run, an iteration at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxenv.training.runs.spec import RunSpec

METRICS = (
    "seconds",
    "episodes",
    "mean_return",
    "mean_length",
    "policy_loss",
    "value_loss",
    "entropy",
    "approx_kl",
)


class History:
    """For each metric, a row for each iteration with a value for each seed."""

    def __init__(self, spec: RunSpec, columns: Mapping[str, np.ndarray] | None = None) -> None:
        self.spec = spec
        self._rows = {name: [] if columns is None else list(columns[name]) for name in METRICS}

    def __len__(self) -> int:
        return len(self._rows["seconds"])

    @property
    def seconds(self) -> float:
        return float(self._rows["seconds"][-1][0]) if len(self) else 0.0

    def append(self, metrics: Mapping[str, Any]) -> None:
        for name, rows in self._rows.items():
            rows.append(np.broadcast_to(metrics[name], (self.spec.num_seeds,)))

    def columns(self) -> dict[str, np.ndarray]:
        """Arrays of shape [iterations, seeds], with `env_steps` too."""
        env_steps = np.outer(np.arange(1, len(self) + 1), np.full(self.spec.num_seeds, self.spec.steps_per_iteration))
        return {"env_steps": env_steps, **{name: np.array(rows) for name, rows in self._rows.items()}}

    def recent_return(self) -> float:
        """The mean over seeds in the last iteration in which an episode ended, or NaN."""
        for row in reversed(self._rows["mean_return"]):
            if not np.isnan(row).all():
                return float(np.nanmean(row))
        return np.nan

    def of_each_seed(self, iteration: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """The seeds with their metrics in an iteration, counted from 1. A mean over no episodes is None."""
        for column, seed in enumerate(self.spec.seeds):
            values = {name: rows[iteration - 1][column] for name, rows in self._rows.items()}
            yield seed, {name: None if np.isnan(value) else value for name, value in values.items()}
