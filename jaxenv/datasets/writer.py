"""Steps as the episodes of Minari's HDF5 file.

Minari's own writer needs each episode whole in memory, and is slow for short ones.
"""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import h5py
import numpy as np

from jaxenv.core.status import Tally, count_statuses
from jaxenv.datasets.steps import Steps
from jaxenv.datasets.task import Task

Columns = dict[str, np.ndarray]  # By their paths in an episode's group.
_MOST_BYTES_HELD = 2**20  # Of an episode. A larger one goes to the file in parts, and is compressed.
_CACHE_BYTES = 2**19
_SCALAR, _WITH_PARENTS = h5py.h5s.create(h5py.h5s.SCALAR), h5py.h5p.create(h5py.h5p.LINK_CREATE)
_WITH_PARENTS.set_create_intermediate_group(True)


@dataclasses.dataclass
class _Episode:
    number: int
    held: list[Columns] = dataclasses.field(default_factory=list)
    size: int = 0  # Of what is held, in bytes.
    length: int = 0
    is_long: bool = False
    group: h5py.h5g.GroupID | None = None


class Writer:
    def __init__(self, path: Path, task: Task) -> None:
        spaces = _leaves({"observations": task.observation_space, "actions": task.action_space})
        self._dtypes = {path: space.dtype for path, space in spaces} | {"rewards": np.float64}
        self._file = h5py.File(path, "w", libver="v108")  # Its groups are smaller than those of the oldest format.
        _bound_cache(self._file)
        self.tally, self.num_steps, self._total_reward = Tally(), 0, 0.0
        self._empty: list[int] = []  # The numbers of the episodes that have no step to trust.

    def add_batch(self, pieces: Iterable[Steps]) -> None:
        """The episodes are numbered in rounds over the instances, and not as they end, so short ones do not lead."""
        episodes: list[_Episode] = []
        for steps in pieces:
            count = steps.active.shape[1]
            episodes = episodes or [_Episode(self.tally.episodes + i) for i in range(count)]
            self._add(steps, episodes)
        if self.tally.is_too_many(allowed=1):
            raise RuntimeError(f"The dataset would mislead, since {self.tally}")

    def finish(self) -> dict[str, Any]:
        """The totals, for the dataset's metadata."""
        if not (count := self.tally.episodes - len(self._empty)):
            raise ValueError(f"There is no step to write{f', since {self.tally}' if self.tally.untrusted else '.'}")
        spare = sorted(set(range(count, self.tally.episodes)) - set(self._empty))
        for number, last in zip(sorted(self._empty), spare, strict=False):  # Minari allows no gap.
            self._file.move(f"episode_{last}", f"episode_{number}")
            self._file[f"episode_{number}"].attrs["id"] = number
        if self.tally.untrusted:
            message = f"{self.tally} Each of those is truncated before that step."
            warnings.warn(f"In this dataset, {message}", RuntimeWarning, stacklevel=6)
        totals = {"total_episodes": count, "total_steps": self.num_steps, "untrusted_steps": self.tally.untrusted}
        return totals | {"mean_return": self._total_reward / count}

    def close(self) -> None:
        self._file.close()

    def _add(self, steps: Steps, episodes: list[_Episode]) -> None:
        ended, is_real = steps.active & (steps.terminated | steps.truncated), steps.active & (steps.status == 0)
        self.tally += Tally.of(count_statuses(steps.status[ended]), ended.sum(), steps.active.sum())
        self.num_steps += int(is_real.sum())
        self._total_reward += float(steps.reward[is_real].sum(dtype=np.float64))
        parts = {"observations": steps.obs, "actions": steps.action, "rewards": steps.reward, "infos": steps.info}
        columns, successors = dict(_leaves(parts)), dict(_leaves({"observations": steps.next_obs}))
        for i in np.flatnonzero(steps.active[0]):
            start = 0
            for t in np.flatnonzero(ended[:, i]).tolist():
                status = int(steps.status[t, i])  # Such a step is no transition, so the episode ends before it.
                self._hold(episodes[i], {path: x[start : t + (not status), i] for path, x in columns.items()})
                last = {path: (columns[path] if status else x)[t : t + 1, i] for path, x in successors.items()}
                self._end(episodes[i], last, steps.terminated[t, i] and not status, steps.truncated[t, i], status)
                episodes[i], start = _Episode(episodes[i].number + len(episodes)), t + 1
            stop = steps.active[:, i].sum()
            self._hold(episodes[i], {path: x[start:stop, i] for path, x in columns.items()})

    def _hold(self, episode: _Episode, columns: Columns) -> None:
        if not (length := len(columns["rewards"])):
            return
        if not episode.length:  # Minari's infos begin with that of the reset, which a VectorEnv does not report.
            episode.held.append(
                {path: np.zeros_like(x[:1]) for path, x in columns.items() if path.startswith("infos/")}
            )
        episode.held.append(columns)
        episode.length += length
        episode.size += sum(x.nbytes for x in columns.values())
        if episode.size > _MOST_BYTES_HELD:
            episode.is_long = True
            self._write(episode)

    def _end(self, episode: _Episode, last_obs: Columns, terminated: bool, truncated: bool, status: int) -> None:
        if not episode.length:
            self._empty.append(episode.number)
            return
        is_last = np.arange(episode.length) == episode.length - 1
        episode.held.append({**last_obs, "terminations": is_last & terminated, "truncations": is_last & truncated})
        group = self._write(episode)
        _set_attribute(group, "id", episode.number)
        _set_attribute(group, "total_steps", episode.length)
        if status:
            _set_attribute(group, "status", status)

    def _write(self, episode: _Episode) -> h5py.h5g.GroupID:
        if episode.group is None:
            episode.group = h5py.h5g.create(self._file.id, f"episode_{episode.number}".encode())
            h5py.h5g.create(episode.group, b"infos")
        for path in dict.fromkeys(path for columns in episode.held for path in columns):
            parts = [columns[path] for columns in episode.held if path in columns]
            x = np.concatenate(parts, dtype=self._dtypes.get(path), casting="unsafe")
            if episode.is_long:
                _append(h5py.Group(episode.group), path, x)
            else:
                _create(episode.group, path, x)
        episode.held, episode.size = [], 0
        return episode.group


def _bound_cache(file: h5py.File) -> None:
    """HDF5's cache of groups would grow with the file, to many times its nominal size."""
    config = file.id.get_mdc_config()
    config.set_initial_size = True
    config.initial_size = config.min_size = config.max_size = _CACHE_BYTES
    file.id.set_mdc_config(config)


# These two take a fraction of the time of h5py's usual interface, which for short episodes is all that matters.


def _create(group: h5py.h5g.GroupID, path: str, x: np.ndarray) -> None:
    kind, shape = _stored_type(x.dtype), h5py.h5s.create_simple(x.shape)
    column = h5py.h5d.create(group, path.encode(), kind, shape, lcpl=_WITH_PARENTS)
    column.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(x), kind)


def _set_attribute(group: h5py.h5g.GroupID, name: str, number: int) -> None:
    kind = h5py.h5t.NATIVE_INT64
    h5py.h5a.create(group, name.encode(), kind, _SCALAR).write(np.array(number, np.int64), kind)


@functools.cache
def _stored_type(dtype: np.dtype[Any]) -> h5py.h5t.TypeID:
    return h5py.h5t.py_create(dtype, logical=True)


def _append(group: h5py.Group, path: str, x: np.ndarray) -> None:
    if path not in group:
        rows = int(np.clip(2**16 // max(x[0].nbytes, 1), 1, 1024))
        options: dict[str, Any] = {"chunks": (rows, *x.shape[1:]) if x.size else True, "maxshape": (None,) * x.ndim}
        options |= {"compression": 1} if x.dtype == np.uint8 else {}  # Pictures shrink many times, and floats hardly.
        group.create_dataset(path, (0, *x.shape[1:]), x.dtype, **options)
    column = group[path]
    column.resize(len(column) + len(x), axis=0)
    column[-len(x) :] = x


def _leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays or the array spaces, under the paths that Minari gives them."""
    if isinstance(tree, tuple | list | gymnasium.spaces.Tuple):
        tree = {f"_index_{i}": part for i, part in enumerate(tree)}
    if not isinstance(tree, Mapping):
        yield path, tree
        return
    for name, part in tree.items():
        if not isinstance(name, str) or name in ("", ".") or ("/" in name and not path.startswith("infos")):
            raise ValueError(f"Minari cannot store the key {name!r} of the {path}. Rename it, with no slash.")
        yield from _leaves(part, f"{path}/{name}" if path else name)
