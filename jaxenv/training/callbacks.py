"""What a callback or a curriculum is told."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from jaxenv.loops.evaluate import Evaluation
from jaxenv.training.runs.history import History
from jaxenv.training.runs.run import Run


class _NoMetrics(dict[str, np.ndarray]):
    """An empty dict, from which a metric can still be read as an array without rows."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self._columns = columns

    def __missing__(self, name: str) -> np.ndarray:
        return self._columns[name]


class Progress:
    """Where training stands after an iteration.

    Attributes:
        env_steps: The steps that each policy has been trained for.
        fraction: The share of the run that is done, from 0 to 1.
        metrics: As `Run.metrics`, so far. It is empty before the first iteration.
        evaluation: The result of this iteration's evaluation, shaped [policies, episodes], or None if it had none.
    """

    def __init__(
        self, history: History, snapshot: Callable[[], Run] | None = None, evaluation: Evaluation | None = None
    ) -> None:
        self._snapshot, self._is_stopped = snapshot, False
        self.env_steps = len(history) * history.spec.steps_per_iteration
        self.fraction = len(history) / history.spec.num_iterations
        self.metrics: Mapping[str, np.ndarray] = history.columns() if len(history) else _NoMetrics(history.columns())
        self.evaluation = evaluation

    @functools.cached_property
    def run(self) -> Run:
        """The run as it stands, with its policies. It takes some milliseconds to make."""
        if self._snapshot is None:
            raise ValueError("Only a callback gets the run. A curriculum can go by progress.metrics.")
        return self._snapshot()

    def stop(self) -> None:
        """End training here. `train` saves the run and returns it, and it can be resumed."""
        if self._snapshot is None:
            raise ValueError("Only a callback can stop training. Pass one to train, beside the curriculum.")
        self._is_stopped = True
