"""What is kept of compiling: traces in memory, and machine code and the facts of our own kernels on disk."""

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
# Their source is part of each key. They import no others.
PACKAGES = "core", "emulators", "envs.atari", "kernels", "physics", "render", "runtime"
_MOST_IN_MEMORY = 128
_DIGEST_SIZE = hashlib.sha256().digest_size
# The group is an entry's name. What follows it marks a file that goes with the entry, or one that is being written.
_KERNELS = re.compile(r"(jaxenv_kernel_[0-9a-f]{32})(?:\.\w+)?")
_KERNELS_AND_PROGRAMS = re.compile(rf"{_KERNELS.pattern}|(.+-[0-9a-f]{{64}})-(?:cache|atime)(?:\.\w+)?")
_uses_default_folder = True


def in_memory(function: F, size: int = _MOST_IN_MEMORY) -> F:
    """Like `functools.cache`, but bounded, and emptied by `jax.clear_caches`."""
    remembering = functools.lru_cache(size)(function)
    register_backend_cache(remembering, function.__qualname__)
    return remembering  # type: ignore[return-value]


def default_folder() -> Path | None:
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxenv").expanduser()
    except RuntimeError:  # A container's user may have no home.
        return None


def allow_default_folder(is_allowed: bool) -> None:
    global _uses_default_folder
    _uses_default_folder = is_allowed


def folder() -> Path | None:
    """That of JAX's compile cache, or else our own. None if it is remote, or if our source is not installed."""
    of_jax = jax.config.values["jax_compilation_cache_dir"]
    if not jax.config.values["jax_enable_compilation_cache"] or "://" in str(of_jax) or not _SOURCES:
        return None
    return Path(of_jax) if of_jax else default_folder() if _uses_default_folder else None


def cached(key: tuple[object, ...], generate: Callable[[], bytes]) -> bytes:
    """The key must say all that decides the content, apart from our source. A checksum shows a damaged file."""
    if (path := _path_of(key)) is None:
        return generate()
    stored = read_entry(path) or b""
    if stored[:_DIGEST_SIZE] == _digest(stored[_DIGEST_SIZE:]):
        return stored[_DIGEST_SIZE:]
    content = generate()
    if _source_times() == _SOURCE_TIMES:  # After an edit or an upgrade, it is not known which source has run.
        write_entry(path, _digest(content) + content)
    return content


def has(key: tuple[object, ...]) -> bool:
    return (path := _path_of(key)) is not None and os.path.isfile(path)


def _path_of(key: tuple[object, ...]) -> Path | None:
    place = folder()
    return place and place / f"jaxenv_kernel_{_digest(repr(key).encode() + _SOURCE_DIGEST).hex()[:32]}"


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


def _source_times() -> list[int | None]:
    return [path.stat().st_mtime_ns if path.exists() else None for path in _SOURCES]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


_FOLDERS = [Path(__file__).parents[1].joinpath(*package.split(".")) for package in PACKAGES]
_SOURCES = sorted(path for each in _FOLDERS for path in each.rglob("[!.]*.py"))
_SOURCE_TIMES, _SOURCE_DIGEST = _source_times(), _digest(b"".join(_digest(path.read_bytes()) for path in _SOURCES))
