"""Machine code on disk, beside JAX's compiled programs."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import jax

_DIGEST_SIZE = hashlib.sha256().digest_size


def cached(key: tuple[object, ...], generate: Callable[[], bytes]) -> bytes:
    """The key must say all that decides the code, apart from this package's own source.

    It is kept in JAX's compile cache, if that is a local folder. A checksum shows a file that is damaged or unfinished.
    """
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or "://" in str(folder) or not jax.config.values["jax_enable_compilation_cache"]:
        return generate()
    path = Path(folder, f"jaxenv_kernel_{_digest(repr(key).encode() + _source_digest()).hex()[:32]}")
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_SIZE] == _digest(stored[_DIGEST_SIZE:]):
            return stored[_DIGEST_SIZE:]
    code = generate()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_digest(code) + code)
    return code


@functools.cache
def _source_digest() -> bytes:
    return _digest(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
