"""What a checkpoint of format 1 leaves unsaid. This describes files that exist, so it must never follow the code."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxenv.training.runs.arrays import Arrays

_UNMERGED = "ocdbt.process_0"
_MOTION = ("linear.x", "linear.y", "angular")
_CONTACT = ("features.0", "features.1", *(f"impulses.{i}.{way}" for i in "01" for way in ("normal", "tangent")))
_JOINT = ("point.x", "point.y", "motor", "limit")
# The lander's world had the only packed arrays.
_COLUMNS = {
    "bodies": [f"{part}.{name}" for part in ("pose", "velocity") for name in _MOTION],
    "footings": [*(f"contacts.{i}.{name}" for i in "01" for name in _CONTACT), "grounded", "has_touched"],
    "island": [*(f"joint_impulses.{i}.{name}" for i in "01" for name in _JOINT), "still_steps", "asleep"],
}
_STICKY_DRAWS = {"own.stream": "draws.stream", "own.num_draws": "draws.count"}


def with_current_names(arrays: Arrays) -> Arrays:
    """The arrays as format 2 names them."""
    named = dict(arrays)
    for wrapper in [name.removesuffix(".own.has_acted") for name in arrays if name.endswith(".own.has_acted")]:
        for old, new in _STICKY_DRAWS.items():
            named[f"{wrapper}.{new}"] = named.pop(f"{wrapper}.{old}")
    for world in [name.removesuffix(".island.values") for name in arrays if name.endswith(".island.values")]:
        widths = {part: np.shape(arrays.get(f"{world}.{part}.values", 0))[-1:] for part in _COLUMNS}
        if widths != {part: (len(columns),) for part, columns in _COLUMNS.items()}:
            continue  # Another env has a field of that name.
        for part, columns in _COLUMNS.items():
            values = named.pop(f"{world}.{part}.values")
            named |= {f"{world}.{part}.{column}": values[..., i] for i, column in enumerate(columns)}
    return named


@contextlib.contextmanager
def with_manifest(folder: Path) -> Iterator[Path]:
    """The checkpoint in a form that Orbax reads.

    Under a path with brackets, Orbax wrote the database of its one process and failed to merge it into the top folder.
    That database is whole, so a copy has it at the top.
    """
    if (folder / "manifest.ocdbt").exists() or not (folder / _UNMERGED).is_dir():
        yield folder
        return
    with tempfile.TemporaryDirectory() as copy:
        for source in filter(Path.is_file, folder.rglob("*")):
            target = Path(copy, source.relative_to(folder).as_posix().removeprefix(f"{_UNMERGED}/"))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        yield Path(copy)
