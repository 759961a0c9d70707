"""A dataset's folder, which is whole or absent."""

import contextlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import minari
from minari.dataset.minari_dataset import DATASET_ID_RE
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from jaxenv.core.arguments import with_metadata
from jaxenv.datasets.task import Task
from jaxenv.datasets.writer import Writer
from jaxenv.runtime.packages import installed_version

_LAYOUT = "0.6.0"  # The version of Minari whose layout the writer follows.
_OWN = "action_space data_format dataset_size env_spec jpeg_encoding mean_return observation_space total_episodes"
_OWN += " total_steps untrusted_steps"


class NewDataset:
    def __init__(self, dataset_id: str, overwrite: bool) -> None:
        self._id, self._overwrite, self._namespace = dataset_id, overwrite, _namespace_of(dataset_id)
        self._path: Path = get_dataset_path(dataset_id)
        self._check_place()

    @contextlib.contextmanager
    def written(self, task: Task, metadata: Mapping[str, Any]) -> Iterator[Writer]:
        """Minari's own functions pass over the draft, since its name begins with a dot."""
        own = {"dataset_id": self._id, "minari_version": _LAYOUT, "jaxenv_version": installed_version("jaxenv")}
        metadata = _checked_metadata(own, metadata)
        nearest = next(folder for folder in self._path.parents if folder.is_dir())  # It is on the same disk.
        scratch = nearest / f".draft-{secrets.token_hex(4)}"
        try:
            (data := scratch / "new" / "data").mkdir(parents=True)
            storage = MinariStorage.new(data, task.observation_space, task.action_space, task.spec, jpeg_encoding=False)
            storage.update_metadata(metadata)
            with contextlib.closing(Writer(data / "main_data.hdf5", task)) as writer:
                yield writer
                totals = writer.finish()
            storage.update_metadata({**totals, "dataset_size": storage.get_size()})
            for path in data.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            self._publish(scratch)
        finally:
            if (old := scratch / "old").exists() and not self._path.exists():
                old.rename(self._path)
            shutil.rmtree(scratch, ignore_errors=True)

    def loaded(self) -> minari.MinariDataset:
        return minari.load_dataset(self._id, download=False)

    def _publish(self, scratch: Path) -> None:
        self._check_place()
        if self._namespace and self._namespace not in list_local_namespaces():
            create_namespace(self._namespace)
        if self._path.exists():
            self._path.rename(scratch / "old")
        (scratch / "new").rename(self._path)

    def _check_place(self) -> None:
        root = get_dataset_path()
        for folder in Path(self._id).parents[:-1]:
            if (root / folder / "data").exists() or (root / folder).is_file():
                raise ValueError(f"{folder} is a dataset or a file, so it cannot hold {self._id}. Choose another id.")
        if not os.path.lexists(self._path):
            return
        if not (self._path / "data").is_dir():
            raise FileExistsError(f"{self._path} exists, and is not a dataset. Choose another id.")
        if not self._overwrite:
            raise FileExistsError(
                f"The dataset {self._id} exists, in {self._path}. Choose another id, or replace it with --overwrite "
                "or overwrite=True."
            )


def _namespace_of(dataset_id: str) -> str | None:
    match = DATASET_ID_RE.fullmatch(dataset_id) if isinstance(dataset_id, str) else None
    if not match or not match["version"] or "//" in dataset_id:
        raise ValueError(
            f"A dataset's id must be like 'expert-v0' or 'halfcheetah/expert-v0', but got {dataset_id!r}. It has "
            "letters, digits, - and _, at least two of them before a slash, and ends in a version."
        )
    if "data" in dataset_id.split("/"):
        raise ValueError("Minari takes a folder that holds one named 'data' for a dataset. Choose another namespace.")
    return str(match["namespace"]) if match["namespace"] else None


def _checked_metadata(own: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    with_metadata(dict.fromkeys(_OWN.split()), given)
    metadata = with_metadata(own, given)
    for name, value in given.items():
        if name in ("author", "author_email"):  # Minari wants a set of each.
            metadata[name] = {value} if isinstance(value, str) else set(value)
        elif name in ("algorithm_name", "code_permalink", "description") and not isinstance(value, str):
            raise TypeError(f"The metadata {name!r} must be a string, but got {value!r}.")
        else:
            json.dumps(value)
    return metadata
