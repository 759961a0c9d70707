"""Several run folders side by side, in a table and a plot."""

import dataclasses
import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxenv.core.suggest import suggestion
from jaxenv.render.plots import Panel
from jaxenv.training.runs import assets, curves
from jaxenv.training.runs.curves import Columns
from jaxenv.training.runs.experiment import label
from jaxenv.training.runs.history import History
from jaxenv.training.runs.run_folder import RunFolder
from jaxenv.training.runs.spec import RunSpec, flat_settings

_NO_SETTINGS = ("seed", "num_seeds", "num_devices", "sweep", "observation_space", "action_space")
_MOST_SETTINGS_IN_A_LABEL = 3
_FINAL_SHARE = 0.1  # Of a run's iterations.


@dataclasses.dataclass
class Group:
    """The policies that differ only in their seeds, from any number of folders."""

    env: str
    settings: dict[str, Any]
    swept: dict[str, float]
    folder: str  # The first.
    seeds: dict[int, Columns] = dataclasses.field(default_factory=dict)
    scores: list[float] = dataclasses.field(default_factory=list)

    def note(self, metric: str) -> str:
        return curves.note_of_cut(metric, self.settings["episode_steps"])


class Comparison:
    def __init__(self) -> None:
        self._alike: dict[str, list[Group]] = {}  # By their settings, each from one folder.

    def add(self, run_dir: str | os.PathLike[str], scores: Sequence[float] = ()) -> None:
        """`scores` has a mean return for each of the run's policies, or is empty."""
        spec, arrays = RunFolder(run_dir).read()
        for i, (swept, seeds) in enumerate(curves.by_combination(spec, History(spec, arrays).columns())):
            settings = _settings(spec) | swept | {"env_steps": int(seeds[0]["env_steps"][-1])}
            group = Group(spec.env_id or "Envs built in Python", settings, swept, os.fspath(run_dir))
            key = json.dumps([settings, repr(spec.observation_space), repr(spec.action_space)], sort_keys=True)
            self._alike.setdefault(key, []).append(group)
            group.seeds |= zip(spec.seeds, seeds, strict=False)
            group.scores += scores[i * spec.num_seeds :][: spec.num_seeds]

    def table(self) -> str:
        """The table in Markdown. A column that no run has is left out."""
        rows = [_row(name, group) for env in self._envs() for name, group in self._labelled(env).items()]
        names = list(dict.fromkeys(name for row in rows for name in row if row[name]))
        cells = [names, *([row.get(name, "").replace("|", "\\|") for name in names] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in cells)

    def panels(self, metric: str) -> list[Panel]:
        """A panel of learning curves for each env."""
        for group in self._groups():
            if metric not in (known := next(iter(group.seeds.values()))):
                raise ValueError(f"{group.folder} has no metric {metric!r}. {suggestion(metric, known)}")
        return [self._panel(env, metric) for env in self._envs()]

    def _panel(self, env: str, metric: str) -> Panel:
        """A note that all the groups share goes on the axis, and any other in the legend."""
        groups = self._labelled(env)
        notes = {group.note(metric) for group in groups.values()}
        shared = notes.pop() if len(notes) == 1 else ""
        lines = {
            name + ("" if shared else group.note(metric)): curves.curve(list(group.seeds.values()), metric)
            for name, group in groups.items()
        }
        return Panel(env, curves.AXIS_LABELS.get(metric, metric) + shared, lines)

    def _groups(self) -> list[Group]:
        return [group for alike in self._alike.values() for group in _pooled(alike)]

    def _envs(self) -> Iterable[str]:
        return dict.fromkeys(group.env for group in self._groups())

    def _labelled(self, env: str) -> dict[str, Group]:
        """The env's groups, named by the settings that tell them apart if those are few, and else by their folders."""
        groups = [group for group in self._groups() if group.env == env]
        names = dict.fromkeys(name for group in groups for name in group.settings if name != "env_steps")
        differing = [name for name in names if len({repr(group.settings.get(name)) for group in groups}) > 1]
        labelled = {label({name: group.settings.get(name, "default") for name in differing}): group for group in groups}
        if len(differing) <= _MOST_SETTINGS_IN_A_LABEL and len(labelled) == len(groups):
            return labelled
        return {f"{group.folder} {label(group.swept)}".strip(): group for group in groups}


def _pooled(alike: list[Group]) -> list[Group]:
    """If a seed comes twice, some differ in code, which no folder holds. Nothing tells which, so none are pooled."""
    seeds = {seed: columns for group in alike for seed, columns in group.seeds.items()}
    if len(seeds) < sum(len(group.seeds) for group in alike):
        return alike
    return [dataclasses.replace(alike[0], seeds=seeds, scores=[score for group in alike for score in group.scores])]


def _settings(spec: RunSpec) -> dict[str, Any]:
    settings = {name: value for name, value in flat_settings(spec).items() if name not in _NO_SETTINGS}
    parameters = {f"env.{name}": value for name, value in settings.pop("parameters").items()}
    return settings | parameters | ({spec.asset.family.noun: assets.checksum(spec.asset)} if spec.asset else {})


def _row(name: str, group: Group) -> dict[str, str]:
    seeds = list(group.seeds.values())
    row = {"Env": group.env, "Run": name, "Seeds": str(len(seeds)), "Steps": f"{group.settings['env_steps']:,}"}
    row["Seconds"] = f"{np.mean([columns['seconds'][-1] for columns in seeds]):.1f}"
    for metric in ("mean_return", *(each for each in seeds[0] if each.startswith(("info.", "info_sum.")))):
        title = "Final training return" if metric == "mean_return" else f"Final {metric}"
        row[title] = _summary([curves.mean_over(columns, metric, _final_iterations(columns)) for columns in seeds])
        row[title] += group.note(metric)
    if "eval_return" in seeds[0]:
        evaluated = [columns["eval_return"][~np.isnan(columns["eval_return"])] for columns in seeds]
        row["Last evaluation"] = _summary([each[-1] if each.size else np.nan for each in evaluated])
    return row | {"Score": _summary(group.scores)}


def _final_iterations(columns: Columns) -> np.ndarray:
    """The last iterations up to one that ended an episode. Episodes of a fixed length end together, and seldom."""
    end = np.flatnonzero(columns["episodes"]).max(initial=0) + 1
    return np.arange(int(end * (1 - _FINAL_SHARE)), end)


def _summary(values: Sequence[float]) -> str:
    if not len(values):
        return ""
    return "none" if np.isnan(values).any() else curves.summary(np.array(values))
