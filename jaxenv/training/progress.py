"""Showing how training goes, on standard error."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from jaxenv.training.runs.history import History

_LINES_IN_A_LOG = 10


@contextlib.contextmanager
def showing_progress(history: History, enabled: bool) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each iteration. A terminal gets a bar, and a log or notebook a few lines."""
    # In a notebook, rich would need ipywidgets for a bar, and show nothing without.
    is_terminal, total = sys.stderr.isatty(), history.spec.num_iterations
    console = Console(stderr=True, quiet=not enabled, highlight=False, force_jupyter=False, force_terminal=is_terminal)
    has_bar = enabled and console.is_interactive
    columns = (BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}"))
    bar = Progress(*columns, console=console, disable=not has_bar)
    task = bar.add_task("compiling", total=total, completed=len(history))

    def update() -> None:
        done = len(history)
        bar.update(task, completed=done, description=_describe(history))
        if not has_bar and done * _LINES_IN_A_LOG // total > (done - 1) * _LINES_IN_A_LOG // total:
            console.print(f"{done / total:4.0%}  {_describe(history)}", soft_wrap=True)

    with bar if has_bar else contextlib.nullcontext():
        yield update


def _describe(history: History) -> str:
    steps, mean_return = len(history) * history.spec.steps_per_iteration, history.recent("mean_return")
    score = "no episode has ended" if math.isnan(mean_return) else f"return {mean_return:.2f}"
    if (cut := history.spec.config.episode_steps) and not math.isnan(mean_return):
        score += f" in {cut} steps"  # The final score is that of whole episodes.
    if not math.isnan(evaluated := history.recent("eval_return")):
        score += f", evaluated {evaluated:.2f}"
    return f"{steps:,} steps in {history.seconds:.1f} s, {score}"
