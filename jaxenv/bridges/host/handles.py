"""What a worker inherits from its parent: pipes, and memory that has no name to leak.

All that differs between operating systems is here and in `pipes.py`.
"""

import contextlib
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from multiprocessing import connection
from typing import IO, Any


class SharedMemory:
    """A file that is in no folder, so it is gone with the last process that holds it."""

    def __init__(self, handle: int | None = None) -> None:
        """Make new memory, or open the memory that this worker inherited."""
        self._file: IO[bytes]
        if handle is not None:
            self._file = os.fdopen(_descriptor(handle), "r+b")
        elif hasattr(os, "memfd_create"):
            self._file = os.fdopen(os.memfd_create("jaxenv"), "r+b")
        else:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until `close`)

    @property
    def handle(self) -> int:
        if sys.platform == "win32":
            import msvcrt

            return msvcrt.get_osfhandle(self._file.fileno())
        return self._file.fileno()

    def map(self, size: int) -> mmap.mmap:
        if os.fstat(self._file.fileno()).st_size < size:
            self._file.truncate(size)
        return mmap.mmap(self._file.fileno(), size)

    def close(self) -> None:
        self._file.close()


def launch(command: Sequence[str], handles: Sequence[int], environ: dict[str, str]) -> "subprocess.Popen[bytes]":
    """Start a process in a group of its own, where Ctrl-C does not reach it. Its standard input is a lifeline."""
    if sys.platform == "win32":
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)})
        flags = subprocess.CREATE_NEW_PROCESS_GROUP
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=environ, startupinfo=inherited, creationflags=flags)
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environ, pass_fds=handles, start_new_session=True)


def kill(process: "subprocess.Popen[bytes]") -> None:
    """End a launched process, and those that its envs started."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):  # None is left.
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def inherited_pipe(handle: int, *, readable: bool) -> Any:
    if sys.platform == "win32":
        return connection.PipeConnection(handle, readable=readable, writable=not readable)
    return connection.Connection(_descriptor(handle), readable=readable, writable=not readable)


def die_with_parent() -> None:
    """In a worker: end when the lifeline closes. Envs get an empty standard input instead."""
    lifeline = os.dup(0)
    with open(os.devnull) as empty:
        os.dup2(empty.fileno(), 0)
    if sys.platform == "linux":  # The kernel does it, even to a worker that is stuck in C code that holds the GIL.
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        if sys.platform != "win32":
            os.killpg(os.getpgrp(), signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _descriptor(handle: int) -> int:
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.open_osfhandle(handle, os.O_RDWR | os.O_NOINHERIT)
    os.set_inheritable(handle, False)
    return handle
