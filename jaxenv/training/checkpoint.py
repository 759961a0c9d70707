"""Orbax checkpoints of named arrays, with a checksum."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from jaxenv.core.trees import PyTree

Arrays = dict[str, np.ndarray]
_CHECKSUM = "sha256"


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
    """Orbax writes beside `folder` and renames at the end, so a checkpoint is whole or absent."""
    with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
        checkpointer.save(folder.resolve(), {**arrays, _CHECKSUM: _checksum(arrays)})


def read(folder: Path) -> Arrays:
    try:
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
            arrays = {name: np.asarray(value) for name, value in checkpointer.restore(folder.resolve()).items()}
    except Exception as error:  # Orbax and TensorStore raise all kinds.
        raise DamagedCheckpoint(f"Orbax cannot read it ({type(error).__name__})") from error
    stored = arrays.pop(_CHECKSUM, np.zeros(0))
    if not np.array_equal(stored, _checksum(arrays)):
        raise DamagedCheckpoint("its contents do not match their checksum")
    return arrays


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _checksum(arrays: Arrays) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode() + array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
