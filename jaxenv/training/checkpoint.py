"""Orbax checkpoints of named arrays, with checksums."""

import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxenv.core.trees import PyTree

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # Orbax's annotations name a class that JAX 0.12 deprecates.
    import orbax.checkpoint as ocp

Arrays = dict[str, np.ndarray]
DRAFT_SUFFIX = ".draft"
_CHECKSUMS = "checksums.json"
_ORBAX_RECEIPT = "commit_success.txt"  # Holds no data.


class DamagedCheckpoint(ValueError):
    """The message completes the sentence "The checkpoint is damaged: ..."."""


def to_arrays(tree: PyTree) -> Arrays:
    """The leaves under dotted names. Orbax refuses empty arrays, which hold nothing anyway."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree) if np.size(leaf)}


def from_arrays(arrays: Arrays, template: PyTree) -> PyTree:
    """A tree like `template`, whose leaves need only a shape and a dtype, filled from `arrays`."""

    def fill(path: Any, leaf: Any) -> np.ndarray:
        name = _name(path)
        if 0 in leaf.shape:
            return np.zeros(leaf.shape, leaf.dtype)
        if name not in arrays or arrays[name].shape != leaf.shape:
            found = f"has shape {arrays[name].shape}" if name in arrays else "is missing"
            raise ValueError(
                f"The checkpoint does not fit: {name} should have shape {leaf.shape}, but {found}. "
                "Use the same envs, wrappers and config.json as the run did."
            )
        return arrays[name].astype(leaf.dtype)

    return jax.tree.map_with_path(fill, template)


def write(folder: Path, arrays: Arrays) -> None:
    """Write beside `folder` and rename at the end, so that a checkpoint is whole or absent."""
    draft = folder.resolve().with_suffix(DRAFT_SUFFIX)
    with _checkpointer(ocp.StandardCheckpointHandler) as checkpointer:
        checkpointer.save(draft, arrays)
    files = sorted(path for path in draft.rglob("*") if path.is_file() and path.name != _ORBAX_RECEIPT)
    checksums = {path.relative_to(draft).as_posix(): _sha256(path) for path in files}
    (draft / _CHECKSUMS).write_text(json.dumps(checksums, indent=2), encoding="utf-8")
    draft.rename(folder)


def read(folder: Path) -> Arrays:
    _verify(folder)  # Orbax would miss some damage, and meets the rest with pages of tracebacks.
    with _checkpointer(ocp.PyTreeCheckpointHandler) as checkpointer:
        return {name: np.asarray(value) for name, value in checkpointer.restore(folder.resolve()).items()}


def _checkpointer(handler: Any) -> Any:
    """One that works alone. By default, Orbax would wait for every process."""
    alone = ocp.options.MultiprocessingOptions(primary_host=jax.process_index(), active_processes={jax.process_index()})
    return ocp.Checkpointer(handler(multiprocessing_options=alone), multiprocessing_options=alone)


def _verify(folder: Path) -> None:
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except (OSError, TypeError, ValueError):
        raise DamagedCheckpoint(f"{_CHECKSUMS} is missing or unreadable") from None
    for name, checksum in checksums.items():
        if not (folder / name).is_file():
            raise DamagedCheckpoint(f"{name} is missing")
        if _sha256(folder / name) != checksum:
            raise DamagedCheckpoint(f"{name} has changed")


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
