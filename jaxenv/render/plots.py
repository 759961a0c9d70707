"""Charts."""

import os
from collections.abc import Mapping

import numpy as np

from jaxenv.render import palette

_MOST_NAMED_CURVES = 10  # Beyond this the colours repeat.


def save_learning_curve(
    path: str | os.PathLike[str], title: str, env_steps: np.ndarray, returns: Mapping[str, np.ndarray]
) -> None:
    """Plot each named series of returns, leaving out its NaNs."""
    from matplotlib.figure import Figure  # Without pyplot, so that no window system is needed.
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(6.4, 4))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.13, top=0.91)
    axes = figure.add_subplot(title=title, xlabel="env steps", ylabel="return of training episodes")
    for label, values in returns.items():
        known = ~np.isnan(values)
        axes.plot(env_steps[known], values[known], label=label, linewidth=1.4, marker="o" if known.sum() < 3 else None)
    if np.isnan(list(returns.values())).all():
        axes.text(0.5, 0.5, "No episode ended", ha="center", transform=axes.transAxes)
    axes.set_xlim(0, 1.02 * env_steps[-1])
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(color=palette.LIGHT_GREY)
    axes.spines[["top", "right"]].set_visible(False)
    if 1 < len(returns) <= _MOST_NAMED_CURVES:
        axes.legend(frameon=False)
    figure.savefig(path, dpi=130)
