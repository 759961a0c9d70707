"""The seconds of `jaxenv train ID` from a cold start, as the median of its seeds, and its returns in the original."""

import statistics

import gymnasium
import numpy as np
from common import print_heading, print_row, short
from timed_runs import TimedRun, parse_options, timed_runs

import jaxenv
from jaxenv.training import Run, load
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium

EPISODES, IN_SLOW_ORIGINALS = 20, 10


def mean_return(env_id: str, run: Run) -> float:
    """A task that has no original is scored in jaxenv."""
    if env_id.startswith(("dm_control/", "ALE/")):
        return np.mean(evaluate_in_gymnasium(run, IN_SLOW_ORIGINALS).returns)
    result = evaluate_in_gymnasium(run, EPISODES) if env_id in gymnasium.registry else run.evaluate(100)
    return np.mean(result.returns)


def print_task(env_id: str, timed: list[TimedRun]) -> None:
    runs = [load(each.folder) for each in timed]
    returns = sorted(mean_return(env_id, run) for run in runs)
    shown = " / ".join(f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}" for x in returns)
    seconds, megabytes = statistics.median(each.seconds for each in timed), max(each.megabytes for each in timed)
    print_row(env_id, shown, short(runs[0].metrics["env_steps"][-1, 0]), f"{seconds:.0f}", f"{megabytes:.0f}")


def main() -> None:
    options = parse_options(__doc__, ["HalfCheetah-v5"])
    print_heading(["Task", "Returns", "Steps", "Seconds", "Peak memory, MB"], ["gymnasium"])
    with timed_runs(options) as runs:
        jaxenv.configure()
        for env_id, timed in runs.items():
            print_task(env_id, timed)


if __name__ == "__main__":
    main()
