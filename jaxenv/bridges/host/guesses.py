"""Spaces for the entries of `info` that the user only named, from the values that a trial saw."""

import collections
import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from jaxenv.bridges.host.gym_spaces import GymSpace, Path, space_like
from jaxenv.bridges.host.signature import Wanted, info_spaces

_MOST_FURTHER_STEPS = 16
_MOST_FURTHER_SECONDS = 10  # So that a slow env still starts within its timeout.


class InfoSamples:
    """Samples of `info`. An entry takes its shape and dtype from the first step, or else from the reset.

    Python code often writes a quantity as an int until it has a fraction, so a whole number is watched for longer.
    """

    def __init__(self, *wanted: Wanted) -> None:
        self._names = named_only(*wanted)
        self._values: dict[Path, list[np.ndarray]] = collections.defaultdict(list)
        self.examples: dict[str, Any] = {}

    def add(self, info: Mapping[str, Any]) -> None:
        self.examples |= info
        self._note(info)

    def watch(self, further_infos: Iterator[Mapping[str, Any]]) -> None:
        """Take a few more samples, if there is a whole number among the entries."""
        if all(values[-1].dtype.kind == "f" for values in self._values.values()):
            return
        deadline = time.monotonic() + _MOST_FURTHER_SECONDS
        with contextlib.suppress(Exception):  # Some envs refuse a random action.
            for _, info in zip(range(_MOST_FURTHER_STEPS), further_infos, strict=False):
                self._note(info)
                if time.monotonic() > deadline:
                    return

    def spaces(self, wanted: Wanted, option: str) -> dict[str, GymSpace]:
        found = info_spaces(wanted, self.examples, option)
        if isinstance(wanted, Mapping):
            return found
        return {name: self._widened(space, (name,)) for name, space in found.items()}

    def _note(self, info: Mapping[str, Any]) -> None:
        for path, value in _numbers((name, info[name]) for name in self._names if name in info):
            self._values[path].append(value)

    def _widened(self, space: GymSpace, path: Path) -> GymSpace:
        if isinstance(space, spaces.Dict):
            return spaces.Dict({key: self._widened(part, (*path, key)) for key, part in space.items()})
        if _may_hold_fractions(np.dtype(space.dtype), self._values[path]):
            return space_like(np.zeros(space.shape or ()), "a quantity")
        return space


def named_only(*wanted: Wanted) -> frozenset[str]:
    """The entries that came with no example or space."""
    return frozenset(name for names in wanted if not isinstance(names, Mapping) for name in names)


def _may_hold_fractions(dtype: np.dtype[Any], values: list[np.ndarray]) -> bool:
    if dtype != np.dtype(int):  # The env chose this dtype, so only a fraction speaks against it.
        return dtype.kind != "f" and any((value != np.floor(value.astype(float))).any() for value in values)
    is_placeholder = bool(values) and not any(value.any() for value in values)
    return is_placeholder or any(value.dtype.kind == "f" for value in values)


def _numbers(entries: Iterable[tuple[Any, Any]], path: Path = ()) -> Iterator[tuple[Path, np.ndarray]]:
    """A copy of each array of numbers, however deep in dicts."""
    for key, value in entries:
        if isinstance(value, Mapping):
            yield from _numbers(value.items(), (*path, key))
            continue
        with contextlib.suppress(ValueError):  # It is ragged, which `space_like` reports.
            if (array := np.array(value)).dtype.kind in "biuf":
                yield (*path, key), array
