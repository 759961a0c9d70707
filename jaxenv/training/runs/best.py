"""Each policy as it was at its best evaluation, kept in a checkpoint under names that start with `best.`."""

import numpy as np

from jaxenv.core.trees import PyTree
from jaxenv.training.runs.arrays import Arrays, upgraded

_PREFIX = "best."
_SCORE = f"{_PREFIX}eval_return"


def best_of(arrays: Arrays, template: PyTree) -> Arrays:
    """The part of a checkpoint that `improved` goes on from, with the fields that the state has today."""
    return {_PREFIX + name: x for name, x in upgraded(_without_prefix(arrays), template).items()}


def improved(best: Arrays, arrays: Arrays, returns: np.ndarray, keeps_envs: bool) -> Arrays:
    """Of equal scores the later wins, since it is better trained. `keeps_envs` is for their wrappers' statistics."""
    parts = ("policy", "return_statistics", "iteration", *["env_state"] * keeps_envs)
    new = {_PREFIX + name: x for name, x in arrays.items() if name.partition(".")[0] in parts} | {_SCORE: returns}
    if not best:
        return new
    is_better = (returns >= best[_SCORE]) | np.isnan(best[_SCORE])
    return {name: _chosen(is_better, x, best[name]) for name, x in new.items()}


def with_best(arrays: Arrays) -> Arrays | None:
    """The checkpoint with the best policies in place of the last, or None if there has been no evaluation."""
    best = _without_prefix(arrays)
    return arrays | best if best else None


def _without_prefix(arrays: Arrays) -> Arrays:
    return {name.removeprefix(_PREFIX): x for name, x in arrays.items() if name.startswith(_PREFIX)}


def _chosen(is_better: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    if new.shape != old.shape:  # Instances that a process owns, after their number has changed.
        return new
    return np.where(np.expand_dims(is_better, tuple(range(1, new.ndim))), new, old)
