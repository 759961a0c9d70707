"""A checkpoint: named arrays, the settings that they were trained with, and checksums of both."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxenv.training.runs import files, older_formats
from jaxenv.training.runs.arrays import Arrays

DRAFT_SUFFIX = ".draft"
CONFIG_COPY = "config.json"
_ARRAYS = "arrays.npz"
_CHECKSUMS = "checksums.json"


class Checkpoint(NamedTuple):
    arrays: Arrays
    config: dict[str, Any] | None  # What config.json held. Format 1 has no copy.


class DamagedCheckpoint(ValueError):
    """The message completes the sentence "The checkpoint is damaged: ..."."""


def write(folder: Path, checkpoint: Checkpoint) -> None:
    """Write beside `folder`, read that back and rename it, so that a checkpoint is whole or absent."""
    draft = folder.with_suffix(DRAFT_SUFFIX)
    draft.mkdir(parents=True)
    files.write_npz(draft / _ARRAYS, checkpoint.arrays)
    files.write_json(draft / CONFIG_COPY, checkpoint.config)
    files.write_json(draft / _CHECKSUMS, {name: _sha256(draft / name) for name in (_ARRAYS, CONFIG_COPY)})
    _check_reads_back(draft, checkpoint.arrays)
    files.publish(draft, folder)


def read(folder: Path) -> Checkpoint:
    """Read a checkpoint of any format. A resumed run may have several, so each is known by its own files."""
    names = _verified_files(folder)
    try:
        arrays = files.read_npz(folder / _ARRAYS) if _ARRAYS in names else older_formats.read_arrays(folder, names)
    except ValueError as error:
        raise DamagedCheckpoint(str(error)) from error
    return Checkpoint(arrays, json.loads((folder / CONFIG_COPY).read_bytes()) if CONFIG_COPY in names else None)


def _check_reads_back(draft: Path, arrays: Arrays) -> None:
    def exactly(array: np.ndarray | None) -> Any:
        return None if array is None else (array.dtype, array.shape, array.tobytes())

    try:
        found = read(draft).arrays
        for name, array in arrays.items():
            if exactly(found.get(name)) != exactly(array):
                raise DamagedCheckpoint(f"{name} differs")
    except DamagedCheckpoint as error:
        raise OSError(
            f"The checkpoint {draft} does not read back as it was written: {error}. The earlier ones are kept. "
            "Check the disk, or move the run folder, and resume the run."
        ) from error


def _verified_files(folder: Path) -> list[str]:
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except (OSError, TypeError, ValueError):
        raise DamagedCheckpoint(f"{_CHECKSUMS} is missing or unreadable") from None
    for name, checksum in checksums.items():
        if not (folder / name).is_file():
            raise DamagedCheckpoint(f"{name} is missing")
        if _sha256(folder / name) != checksum:
            raise DamagedCheckpoint(f"{name} has changed")
    return list(checksums)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
