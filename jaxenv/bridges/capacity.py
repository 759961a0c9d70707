"""How many workers this machine has room for, found before any is started."""

import contextlib
import sys

from jaxenv.runtime.memory import _host_memory

_BYTES_A_WORKER = 32_000_000  # Python, NumPy and Gymnasium, before any env is built.
_DESCRIPTORS_A_WORKER = 4  # Two pipes, the lifeline and the progress counter.
_DESCRIPTORS_TO_START = 10  # The table's, and those that are open while one worker starts.
_DESCRIPTORS_FOR_THE_PROGRAM = 128
_FEWER_WILL_DO = "A worker steps any number of instances, so num_envs can stay as it is."


def most_workers_in_memory() -> int:
    return _host_memory() // _BYTES_A_WORKER


def make_room_for_workers(count: int) -> None:
    """Raise the soft limit on open files if they need it, as macOS starts it at 256. Refuse what cannot fit."""
    if count > (most := most_workers_in_memory()):
        raise ValueError(
            f"num_workers must be at most {most} here, but got {count}: each takes {_BYTES_A_WORKER / 1e6:.0f} MB or "
            f"more, and there is {_host_memory() / 1e9:.1f} GB of memory. {_FEWER_WILL_DO}"
        )
    if count and sys.platform != "win32":
        _make_room_for_descriptors(count)


def _make_room_for_descriptors(count: int) -> None:
    import resource

    import psutil

    others = psutil.Process().num_fds() + _DESCRIPTORS_TO_START
    wanted = others + count * _DESCRIPTORS_A_WORKER + _DESCRIPTORS_FOR_THE_PROGRAM
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return
    with contextlib.suppress(ValueError, OSError):  # macOS has a ceiling below the hard limit.
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard)
        )
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if count > (most := max(0, limit - others) // _DESCRIPTORS_A_WORKER):
        raise ValueError(
            f"num_workers must be at most {most} here, but got {count}: each takes {_DESCRIPTORS_A_WORKER} open files, "
            f"and this process may have {limit} (`ulimit -n`). {_FEWER_WILL_DO}"
        )
