"""Printing how a run's policies scored."""

from typing import Any

import numpy as np

from jaxenv.core.registry import REGISTRY, Entry
from jaxenv.envs.atari.scores import human_normalized
from jaxenv.loops.evaluate import Evaluation
from jaxenv.training.runs.curves import summary
from jaxenv.training.runs.experiment import label
from jaxenv.training.runs.run import Run


def usual_episodes(run: Run) -> int:
    entry = _entry_of(run)
    episodes: int = (entry.recipe_for(run._spec.parameters) if entry else {}).get("episodes", 100)
    return episodes


def print_scores(run: Run, result: Evaluation, title: str) -> None:
    """The last line is the mean return with its standard error: over episodes for one seed, else over seeds.

    A sweep has such a line for each combination.
    """
    num_seeds = run._spec.num_seeds
    returns = np.asarray(result.returns, float)
    if num_seeds > 1 and num_seeds == len(run.seeds):
        for seed, row in zip(run.seeds, returns, strict=True):
            print(f"Seed {seed}: {summary(row)}")
    lines: list[tuple[str, Any, str]] = [
        (f"Mean {key}", values, ", at the last step") for key, values in result.info.items()
    ]
    lines += [(f"Mean sum of {key}", values, "") for key, values in result.info_sum.items()]
    scores = _human_normalized(run, returns) | {title: returns}
    for name, values, note in [*lines, *((name, values, "") for name, values in scores.items())]:
        for first in range(0, len(run.seeds), num_seeds):
            settings = f" with {label(run.settings[first])}" if run.settings[first] else ""
            print(f"{name}{settings}: {_over_seeds(np.asarray(values[first : first + num_seeds], float))}{note}")


def _human_normalized(run: Run, returns: np.ndarray) -> dict[str, np.ndarray]:
    """The published scores are for a game's usual mode and difficulty."""
    entry, is_variant = _entry_of(run), bool(run._spec.parameters.keys() & {"game", "mode", "difficulty"})
    if entry is None or not entry.name.startswith("jaxenv.envs.atari.") or is_variant:
        return {}
    return {"Human-normalised score": human_normalized(entry.defaults["game"], returns)}


def _entry_of(run: Run) -> Entry | None:
    return None if run._spec.bridged else REGISTRY.get(run._spec.env_id or "")


def _over_seeds(values: np.ndarray) -> str:
    num_seeds, num_episodes = values.shape
    if num_seeds == 1:
        return f"{summary(values[0])} ({num_episodes} episodes)"
    return f"{summary(values.mean(axis=1))} ({num_seeds} seeds, {num_episodes} episodes each)"
