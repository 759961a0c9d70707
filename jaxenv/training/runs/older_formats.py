"""Run folders of formats 1 and 2. This describes files that exist, so its names must never follow the code."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxenv.training.runs.arrays import Arrays

_ZARR_HEADER = "/.zarray"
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


def as_format_3(config: dict[str, Any]) -> dict[str, Any]:
    """A config.json with the keys of format 3. Format 1 held no asset, and format 2 held only one family's."""
    model = config["model"] if config["format_version"] == 2 else None
    asset = model and {"family": "mujoco", "format_version": model["format_version"], "content": model["fields"]}
    return config | {"asset": asset}


def read_arrays(folder: Path, file_names: list[str]) -> Arrays:
    """The arrays of a checkpoint that consists of these files, as format 2 names them."""
    try:
        arrays = _read_orbax(folder, file_names)
    except ValueError as error:
        raise ValueError("TensorStore cannot read it") from error
    return arrays if "config.json" in file_names else _from_format_1(arrays)


def _read_orbax(folder: Path, file_names: list[str]) -> Arrays:
    """Orbax wrote Zarr arrays into an OCDBT database. It is read from memory, since TensorStore refuses some paths."""
    import tensorstore

    context = tensorstore.Context()
    memory = tensorstore.KvStore.open("memory://", context=context).result()
    for name in file_names:
        memory[name] = (folder / name).read_bytes()
    # Under a path with brackets, Orbax failed to merge the database of its one process into the top folder.
    top = "" if "manifest.ocdbt" in file_names else "ocdbt.process_0/"
    database = {"driver": "ocdbt", "base": {"driver": "memory", "path": top}}

    def read(name: str) -> np.ndarray:
        array = {"driver": "zarr", "kvstore": {**database, "path": f"{name}/"}, "fill_missing_data_reads": False}
        return np.asarray(tensorstore.open(array, context=context).result().read().result())

    keys = [key.decode() for key in tensorstore.KvStore.open(database, context=context).result().list().result()]
    if not (names := [key.removesuffix(_ZARR_HEADER) for key in keys if key.endswith(_ZARR_HEADER)]):
        raise ValueError("The database is empty.")
    return {name: read(name) for name in names}


def _from_format_1(arrays: Arrays) -> Arrays:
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
