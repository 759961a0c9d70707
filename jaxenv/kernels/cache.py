"""What is kept of compiling: traces in memory, and machine code on disk, beside JAX's compiled programs."""

import collections
import contextlib
import functools
import hashlib
import os
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import jax
from jax.extend.backend import register_backend_cache

F = TypeVar("F", bound=Callable[..., object])
DEFAULT_LIMIT = 1 << 30  # Bytes.
_MOST_IN_MEMORY = 128
_DIGEST_SIZE = hashlib.sha256().digest_size
# The group is an entry's name. What follows it marks a file that goes with the entry, or one that is being written.
_KERNELS = re.compile(r"(jaxenv_kernel_[0-9a-f]{32})(?:\.\w+)?")
_KERNELS_AND_PROGRAMS = re.compile(rf"{_KERNELS.pattern}|(.+-[0-9a-f]{{64}})-(?:cache|atime)(?:\.\w+)?")


def in_memory(function: F) -> F:
    """Like `functools.cache`, but bounded, and emptied by `jax.clear_caches`."""
    remembering = functools.lru_cache(_MOST_IN_MEMORY)(function)
    register_backend_cache(remembering, function.__qualname__)
    return remembering  # type: ignore[return-value]


def cached(key: tuple[object, ...], generate: Callable[[], bytes]) -> bytes:
    """The key must say all that decides the code, apart from this package's own source.

    It is kept in JAX's compile cache, if that is a local folder. A checksum shows a file that is damaged.
    """
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or "://" in str(folder) or not jax.config.values["jax_enable_compilation_cache"]:
        return generate()
    path = Path(folder, f"jaxenv_kernel_{_digest(repr(key).encode() + _source_digest()).hex()[:32]}")
    stored = read_entry(path) or b""
    if stored[:_DIGEST_SIZE] == _digest(stored[_DIGEST_SIZE:]):
        return stored[_DIGEST_SIZE:]
    code = generate()
    write_entry(path, _digest(code) + code)
    return code


def read_entry(path: Path) -> bytes | None:
    """The file's time becomes that of this use."""
    with contextlib.suppress(OSError):  # The folder may be read-only.
        os.utime(path)
    try:
        return path.read_bytes()
    except OSError:
        return None


def write_entry(path: Path, content: bytes) -> None:
    """Whole or not at all, so that processes can share the folder without a lock. It then keeps to its limit."""
    limit = jax.config.values["jax_compilation_cache_max_size"]
    if 0 <= limit < len(content):
        return
    unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            unfinished.write_bytes(content)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
        # If JAX has no limit, its own entries neither count nor go.
        _trim(path.parent, *((_KERNELS, DEFAULT_LIMIT) if limit < 0 else (_KERNELS_AND_PROGRAMS, limit)))


def _trim(folder: Path, names: re.Pattern[str], limit: int) -> None:
    """Removes what was used longest ago. Files with other names are not the cache's."""
    entries: dict[object, dict[str, os.stat_result]] = collections.defaultdict(dict)
    for name in os.listdir(folder):
        if match := names.fullmatch(name):
            with contextlib.suppress(OSError):  # Another process has removed it.
                entries[match.groups()][name] = os.stat(folder / name)
    for files in sorted(entries.values(), key=lambda files: -max((x.st_mtime_ns for x in files.values()), default=0)):
        limit -= sum(x.st_size for x in files.values())
        for name in files if limit < 0 else ():
            (folder / name).unlink(missing_ok=True)


@functools.cache
def _source_digest() -> bytes:
    return _digest(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
