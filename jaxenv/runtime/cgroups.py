"""The limits that a container or a scheduler sets on this process, through either version of Linux's cgroups."""

import contextlib
import math
from pathlib import Path, PurePosixPath

_ROOT, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpu_quota() -> float:
    """The process's CPU quota in cores. It is infinite if there is none."""
    found = _numbers("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min((quota / period for quota, period in found if quota > 0), default=math.inf)


def memory_limit() -> float:
    """The process's memory limit in bytes. It is infinite or huge if there is none."""
    return min((limit for (limit,) in _numbers("memory", ["memory.max"], ["memory.limit_in_bytes"])), default=math.inf)


def _numbers(controller: str, in_version_2: list[str], in_version_1: list[str]) -> list[list[int]]:
    """What these files hold, in the process's group and in each above it. All of those bind it."""
    found = []
    for mount, names in (("", in_version_2), (controller, in_version_1)):
        own = _own_group(mount)
        for folder in (_ROOT / mount / group for group in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # No such file, or the limit is "max".
                found.append([int(word) for name in names for word in (folder / name).read_text().split()])
    return found


def _own_group(controller: str) -> PurePosixPath:
    """The process's own group. Version 2 has one hierarchy, and lists it with no controller."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controller in controllers.split(","):
                return PurePosixPath(group.lstrip("/"))
    return PurePosixPath()
