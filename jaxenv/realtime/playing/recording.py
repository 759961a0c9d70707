"""A file of played transitions, which is whole after every step. docs/formats.md describes it."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxenv.loops.rollout import Trajectory
from jaxenv.runtime.paths import local_path

FORMAT, FORMAT_VERSION = "jaxenv recording", 1
_LONGEST_HEADER = 1_000_000


def check_unused(path: str | os.PathLike[str]) -> None:
    if os.path.lexists(local_path("record", path)):
        raise FileExistsError(f"{path} exists, and will not be overwritten. Record to another file.")


class Recorder:
    """Writes a recording, from trajectories of one step."""

    def __init__(self, path: str | os.PathLike[str], example: Trajectory, about: Mapping[str, Any]) -> None:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, **about, "step": _describe(_fields(example))}
        path = local_path("record", path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")
        self._file.write(json.dumps(header).encode() + b"\n")
        self._file.flush()

    def write(self, row: Trajectory) -> None:
        self._file.write(b"".join(x.astype(x.dtype.newbyteorder("<")).tobytes() for x in _arrays(_fields(row))))
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def load_recording(path: str | os.PathLike[str]) -> Trajectory:
    """What `play` recorded, as NumPy arrays shaped [steps, instances, ...]. The person plays instance 0.

    `extras` has `by_person`, `feedback` and `seconds`.
    """
    return next(read_in_pieces(path, None))


def read_header(path: str | os.PathLike[str]) -> dict[str, Any]:
    with local_path("A recording", path).open("rb") as file:
        return _checked_header(file.readline(_LONGEST_HEADER), path)


def read_in_pieces(path: str | os.PathLike[str], size: int | None) -> Iterator[Trajectory]:
    """The steps in pieces of about `size` bytes, or in one. There is always a piece, which may be empty."""
    with local_path("A recording", path).open("rb") as file:
        header = _checked_header(file.readline(_LONGEST_HEADER), path)
        try:
            kind = _record_type(header["step"])
            count, rest = divmod(os.fstat(file.fileno()).st_size - file.tell(), kind.itemsize)
            Trajectory(**_rebuild(header["step"], np.empty(0, kind)))
        except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            message = f"The first line of {path} is damaged ({error!r}). Restore the file from a copy."
            raise ValueError(message) from error
        if rest:
            warnings.warn(f"{path} ends in the middle of a step. The {count} before it were read.", stacklevel=3)
        length = max(count if size is None else size // kind.itemsize, 1)
        for start in range(0, max(count, 1), length):
            yield Trajectory(**_rebuild(header["step"], np.fromfile(file, kind, min(length, count - start))))


def _checked_header(line: bytes, path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        header = dict(json.loads(line))
    except (TypeError, ValueError):
        header = {}
    if header.get("format") != FORMAT:
        raise ValueError(f"{path} is not a recording. Give the file that `jaxenv play --record` wrote.")
    if (version := header.get("format_version")) != FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version!r}, and this jaxenv reads {FORMAT_VERSION}. Upgrade it.")
    return header


def _fields(row: Trajectory) -> dict[str, Any]:
    return {name: value for name, value in vars(row).items() if name not in ("status", "final_carry")}


def _describe(tree: Any) -> dict[str, Any]:
    if isinstance(tree, Mapping):
        return {"dict": {name: _describe(part) for name, part in tree.items()}}
    if isinstance(tree, tuple | list):
        return {"tuple": list(map(_describe, tree))}
    return {"dtype": tree.dtype.name, "shape": list(tree.shape[1:])}


def _arrays(tree: Any) -> Iterator[np.ndarray]:
    if not isinstance(tree, Mapping | tuple | list):
        yield tree
        return
    for part in tree.values() if isinstance(tree, Mapping) else tree:
        yield from _arrays(part)


def _parts(node: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(str(name), part) for name, part in (node["dict"].items() if "dict" in node else enumerate(node["tuple"]))]


def _record_type(node: Mapping[str, Any]) -> np.dtype[Any]:
    if "dtype" in node:
        return np.dtype((np.dtype(node["dtype"]).newbyteorder("<"), tuple(node["shape"])))
    return np.dtype([(name, _record_type(part)) for name, part in _parts(node)])


def _rebuild(node: Mapping[str, Any], records: np.ndarray) -> Any:
    if "dtype" in node:
        return np.ascontiguousarray(records)
    parts = {name: _rebuild(part, records[name]) for name, part in _parts(node)}
    return parts if "dict" in node else tuple(parts.values())
