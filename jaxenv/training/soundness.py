"""Stopping a run that has gone wrong: its loss is not finite, or too many of its steps cannot be trusted."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxenv.core.status import Tally
from jaxenv.training.runs.experiment import label
from jaxenv.training.runs.spec import RunSpec

_ALLOWED_STEPS = 10  # So many in a short stretch may be bad luck, and must not cost a long run.
_NAN_ADVICE = "Lower the learning rate. If the envs are bridged or wrapped, NonFiniteGuard keeps their NaN out."


class Soundness:
    """A watch on a run's metrics. A sweep is expected to hold bad settings, so it goes on while any policy is sound."""

    def __init__(self, spec: RunSpec) -> None:
        self._spec = spec
        self._has_failed = np.zeros(len(spec.seeds), bool)
        self._recent, self._total = [Tally()] * len(spec.seeds), Tally()

    def check(self, iteration: int, metrics: Mapping[str, Any]) -> None:
        """Raises if training must stop."""
        diverged = ~np.isfinite([metrics["policy_loss"], metrics["value_loss"]]).all(axis=0)
        for index in np.flatnonzero(diverged).tolist():
            self._fail(index, FloatingPointError, f"The loss is not finite in iteration {iteration}", _NAN_ADVICE)
        rows = zip(np.asarray(metrics["statuses"]), np.asarray(metrics["episodes"]), strict=True)
        for index, (counts, episodes) in enumerate(rows):
            if not self._has_failed[index]:
                self._count(iteration, index, Tally.of(counts, episodes, self._spec.steps_per_iteration))

    def report(self) -> None:
        if self._total.untrusted:
            warnings.warn(f"In training, {self._total}", RuntimeWarning, stacklevel=1)

    def _count(self, iteration: int, index: int, tally: Tally) -> None:
        """The share is that of a recent stretch, so that a long sound start cannot hide a fault that comes late."""
        recent, self._total = self._recent[index] + tally, self._total + tally
        if recent.is_too_many(_ALLOWED_STEPS):
            self._fail(index, RuntimeError, f"Training cannot go on after iteration {iteration}", f"Of late, {recent}")
        self._recent[index] = Tally() if recent.is_long_enough_to_judge(_ALLOWED_STEPS) else recent

    def _fail(self, index: int, error: type[Exception], fault: str, advice: str) -> None:
        if self._has_failed[index]:
            return
        self._has_failed[index] = True
        if self._has_failed.all() or not self._spec.experiment.sweep:
            raise error(f"{fault}. {advice}")
        which = label({**self._spec.settings[index], "seed": self._spec.seeds[index]})
        warnings.warn(f"{fault} with {which}. The other policies go on. {advice}", stacklevel=1)
