"""Orbax checkpoints of named arrays, with checksums and the settings that they were trained with."""

import contextlib
import hashlib
import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxenv.training.runs import format_1
from jaxenv.training.runs.arrays import Arrays

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # Orbax's annotations name a class that JAX 0.12 deprecates.
    import orbax.checkpoint as ocp

DRAFT_SUFFIX = ".draft"
CONFIG_COPY = "config.json"
_CHECKSUMS = "checksums.json"
_ORBAX_RECEIPT = "commit_success.txt"  # Holds no data.
_LOCK = ".__lock"  # TensorStore keeps this ending for itself.
_PLAIN_NAME = re.compile(r"[\w .,=+-]+", re.ASCII)
_BUCKET_ROOTS = ("gs", "s3", "az", "hf")  # Orbax reads /gs/name as gs://name.


class Checkpoint(NamedTuple):
    arrays: Arrays
    config: dict[str, Any] | None  # What config.json held. Format 1 has no copy.


class DamagedCheckpoint(ValueError):
    """The message completes the sentence "The checkpoint is damaged: ..."."""


def write(folder: Path, checkpoint: Checkpoint) -> None:
    """Write beside `folder`, read that back and rename it, so that a checkpoint is whole or absent."""
    draft = folder.resolve().with_suffix(DRAFT_SUFFIX)
    if _orbax_takes(draft):
        _save(draft, checkpoint.arrays)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            _save(Path(scratch, "draft").resolve(), checkpoint.arrays)
            shutil.copytree(Path(scratch, "draft"), draft)
    (draft / CONFIG_COPY).write_text(json.dumps(checkpoint.config, indent=2) + "\n", encoding="utf-8")
    files = sorted(path for path in draft.rglob("*") if path.is_file() and path.name != _ORBAX_RECEIPT)
    checksums = {path.relative_to(draft).as_posix(): _sha256(path) for path in files}
    (draft / _CHECKSUMS).write_text(json.dumps(checksums, indent=2), encoding="utf-8")
    _check_reads_back(draft, checkpoint.arrays)
    draft.rename(folder)


def read(folder: Path) -> Checkpoint:
    """Of any format. A run that was begun in format 1 and resumed has checkpoints of both."""
    files = _verified_files(folder)  # Orbax would miss some damage, and meets the rest with pages of tracebacks.
    with format_1.with_manifest(folder) as whole, _where_orbax_reads(whole) as readable:
        arrays = _without_overflow_flags(_restore(readable))
    if CONFIG_COPY not in files:
        return Checkpoint(format_1.with_current_names(arrays), None)
    return Checkpoint(arrays, json.loads((folder / CONFIG_COPY).read_bytes()))


def _without_overflow_flags(arrays: Arrays) -> Arrays:
    """A stored MujocoState may have this flag where it now has `status`. Neither is ever set between steps."""
    states = [name.removesuffix(".qpos") for name in arrays if name.endswith(".qpos")]
    flags = {f"{state}.contact_overflow" for state in states if f"{state}.status" not in arrays}
    return {name: array for name, array in arrays.items() if name not in flags}


def _orbax_takes(folder: Path) -> bool:
    """Orbax and TensorStore read other paths as patterns, URLs or those of Windows, so they get a temporary copy."""
    _, *names = folder.resolve().parts
    return names[0] not in _BUCKET_ROOTS and all(_PLAIN_NAME.fullmatch(x) and not x.endswith(_LOCK) for x in names)


@contextlib.contextmanager
def _where_orbax_reads(folder: Path) -> Iterator[Path]:
    if _orbax_takes(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield shutil.copytree(folder, Path(scratch, "copy"))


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


def _save(folder: Path, arrays: Arrays) -> None:
    with _checkpointer(ocp.StandardCheckpointHandler) as checkpointer:
        checkpointer.save(folder, arrays)


def _restore(folder: Path) -> Arrays:
    try:
        with _checkpointer(ocp.PyTreeCheckpointHandler) as checkpointer:
            return {key: np.asarray(value) for key, value in checkpointer.restore(folder.resolve()).items()}
    except MemoryError:
        raise
    except Exception as error:  # Orbax raises plain ones too.
        raise DamagedCheckpoint("Orbax cannot read it") from error


def _checkpointer(handler: Any) -> Any:
    """One that works alone. By default, Orbax would wait for every process."""
    alone = ocp.options.MultiprocessingOptions(primary_host=jax.process_index(), active_processes={jax.process_index()})
    return ocp.Checkpointer(handler(multiprocessing_options=alone), multiprocessing_options=alone)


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
