"""Letting Ctrl-C reach a callback.

Python handles a signal on the main thread alone, which may be waiting inside XLA until a whole scan has ended.
The C-level handler still writes the signal's number to a wake-up socket at once, and a callback can look there.
"""

import contextlib
import signal
import socket
import time
from types import FrameType

from jaxenv.runtime.termination import Terminated, on_main_thread, sigterm_interrupts

_SECONDS_BETWEEN_LOOKS = 0.02


class InterruptWatch:
    """A watch for Ctrl-C.

    It stays out of the way of a program that has its own SIGINT handler or wake-up descriptor, as asyncio may.
    """

    def __init__(self) -> None:
        self._sockets: tuple[socket.socket, socket.socket] | None = None
        self._next_look = 0.0

    def start(self) -> None:
        if self._sockets or not on_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            return
        self._sockets = reader, writer = socket.socketpair()
        reader.setblocking(False)
        writer.setblocking(False)
        if (theirs := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) != -1:
            signal.set_wakeup_fd(theirs)
            return self._close_sockets()
        signal.signal(signal.SIGINT, self._handle)

    def stop(self) -> None:
        if not self._sockets or not on_main_thread():
            return
        if (current := signal.set_wakeup_fd(-1)) != self._sockets[1].fileno():
            signal.set_wakeup_fd(current)
        if signal.getsignal(signal.SIGINT) == self._handle:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        self._close_sockets()

    def check(self) -> None:
        """Raise KeyboardInterrupt if the main thread has one waiting."""
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _SECONDS_BETWEEN_LOOKS
        waiting = b"" if on_main_thread() else self._drain()
        if signal.SIGINT in waiting and signal.getsignal(signal.SIGINT) == self._handle:
            raise KeyboardInterrupt
        if signal.SIGTERM in waiting and sigterm_interrupts():
            raise Terminated

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._drain()  # This one is delivered, and must not stop a later scan.
        signal.default_int_handler(number, frame)

    def _drain(self) -> bytes:
        with contextlib.suppress(OSError):  # Nothing has come.
            return self._sockets[0].recv(4096) if self._sockets else b""
        return b""

    def _close_sockets(self) -> None:
        for each in self._sockets or ():
            each.close()
        self._sockets = None


WATCH = InterruptWatch()
