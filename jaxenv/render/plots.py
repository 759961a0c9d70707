"""Charts."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenv.render import palette

_MOST_NAMED_CURVES = 30  # Beyond this the colours and dashes repeat.
_DASHES = ("solid", "dashed", "dotted")
_PANELS_IN_A_ROW = 3


class Curve(NamedTuple):
    env_steps: np.ndarray
    means: np.ndarray
    errors: np.ndarray | None  # Half of the band's height.
    last_step: int  # The run's, which may lie beyond the last point.


class Panel(NamedTuple):
    title: str
    axis_label: str
    curves: Mapping[str, Curve]


def save_learning_curves(path: str | os.PathLike[str], panels: Sequence[Panel]) -> None:
    """The path's ending decides the format, such as PNG, PDF or SVG."""
    from matplotlib.figure import Figure  # Without pyplot, so that no window system is needed.

    columns = min(len(panels), _PANELS_IN_A_ROW)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(6.4 * columns, 4 * rows))
    figure.subplots_adjust(0.13 / columns, 0.13 / rows, 1 - 0.03 / columns, 1 - 0.09 / rows, wspace=0.2, hspace=0.35)
    for number, panel in enumerate(panels, start=1):
        _draw(figure.add_subplot(rows, columns, number), panel)
    figure.savefig(path, dpi=130)


def _draw(axes: Any, panel: Panel) -> None:
    from matplotlib.ticker import EngFormatter

    lines = []
    for i, (env_steps, means, errors, _) in enumerate(panel.curves.values()):
        style = {"color": f"C{i % 10}", "linestyle": _DASHES[i // 10 % len(_DASHES)]}
        lines += axes.plot(env_steps, means, linewidth=1.4, marker="o" if len(means) < 3 else None, **style)
        if errors is not None:
            axes.fill_between(env_steps, means - errors, means + errors, color=style["color"], alpha=0.2, linewidth=0)
    if not any(len(curve.means) for curve in panel.curves.values()):
        axes.text(0.5, 0.5, "No episode ended", ha="center", transform=axes.transAxes)
    has_bands = any(curve.errors is not None for curve in panel.curves.values())
    axes.set_title(panel.title, parse_math=False)
    axes.set_xlabel("env steps" + " (mean over seeds, and its standard error)" * has_bands)
    axes.set_ylabel(panel.axis_label, parse_math=False)
    axes.set_xlim(0, 1.02 * max(curve.last_step for curve in panel.curves.values()))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(color=palette.LIGHT_GREY)
    axes.spines[["top", "right"]].set_visible(False)
    if 1 < len(lines) <= _MOST_NAMED_CURVES:
        names = [name.replace("$", r"\$") for name in panel.curves]
        axes.legend(lines, names, frameon=False, fontsize="small" if len(lines) <= 10 else "xx-small")
