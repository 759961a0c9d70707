"""Files that survive a crash of the machine, and named arrays as one such file."""

import contextlib
import json
import os
import secrets
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import jax.numpy as jnp
import numpy as np

from jaxenv.training.runs.arrays import Arrays

_ADDED_TO_NUMPY = 2  # The `isbuiltin` of a dtype such as bfloat16.


def write_json(path: Path, value: Any) -> None:
    with _durable(path) as file:
        file.write(f"{json.dumps(value, indent=2)}\n".encode())


def write_npz(path: Path, arrays: Arrays) -> None:
    """Write a file for `np.load`. `np.savez` would lose JAX's narrow dtypes, and refuse or change some names."""
    with _durable(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            entry, plain = quote(name, safe="", errors="surrogatepass"), array
            if array.dtype.isbuiltin == _ADDED_TO_NUMPY:
                entry, plain = f"{entry}@{array.dtype.name}", array.view(f"u{array.itemsize}")
            with archive.open(f"{entry}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, plain, allow_pickle=False)


def read_npz(path: Path) -> Arrays:
    """Read what `write_npz` wrote. A damaged file gives a ValueError."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for entry in archive.namelist():
                name, _, dtype = entry.removesuffix(".npy").partition("@")
                with archive.open(entry) as member:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                arrays[unquote(name, errors="surrogatepass")] = array.view(jnp.dtype(dtype)) if dtype else array
    except (EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name} is unreadable ({error})") from error
    return arrays


def publish(draft: Path, path: Path) -> None:
    """Give a finished file or folder its name in one step, so that it is whole or absent."""
    if draft.is_dir():
        _sync_names(draft)
    draft.replace(path)
    _sync_names(path.parent)


def write_whole(path: Path, content: bytes) -> None:
    """Write or replace a file, which is left as it was if that fails."""
    draft = path.with_name(f".draft-{secrets.token_hex(4)}")
    try:
        with _durable(draft) as file:
            file.write(content)
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _durable(path: Path) -> Iterator[IO[bytes]]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync_names(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Windows and some mounted disks cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
