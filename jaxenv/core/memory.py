"""Refusing what cannot fit, before the operating system ends the process for it."""

from pathlib import Path

import jax
from jax.sharding import Mesh


def check_fits(size: int, mesh: Mesh | None, what: str, remedy: str) -> None:
    capacity = _capacity(mesh)
    if size > capacity:
        raise MemoryError(
            f"{what} needs {_in_units(size)}, but there is only {_in_units(capacity)} of memory. {remedy}"
        )


def _capacity(mesh: Mesh | None) -> int:
    """The bytes that the mesh's devices, or the default device, hold in all."""
    device = jax.local_devices()[0] if mesh is None else mesh.local_devices[0]
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return int(limit) * (1 if mesh is None else mesh.size)
    hosts = 1 if mesh is None else len({each.process_index for each in mesh.devices.flat})
    return _host_memory() * hosts


def _host_memory() -> int:
    import psutil

    installed = psutil.virtual_memory().total
    try:
        return min(installed, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):  # No container, or its limit is "max".
        return installed


def _in_units(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
