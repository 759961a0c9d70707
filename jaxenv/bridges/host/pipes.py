"""Messages between a parent and a worker. The parent's ends never block, so a timeout holds for any size of message."""

import contextlib
import os
import queue
import select
import sys
import threading
from collections.abc import Sequence
from multiprocessing import connection
from typing import Any, TypeAlias

_HEADER_BYTES = 8
_MOST_BYTES_A_READ = 1 << 16
_MOST_HANDLES_A_WAIT = 60  # On Windows.


class BytePipe:
    """One end of a POSIX pipe, in which each message follows its length."""

    def __init__(self, end: Any, *, blocking: bool) -> None:
        self.end, self._unsent, self._received = end, bytearray(), bytearray()
        os.set_blocking(end.fileno(), blocking)

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def send(self, message: bytes) -> None:
        self._unsent += len(message).to_bytes(_HEADER_BYTES)
        self._unsent += message
        self.flush()

    def flush(self) -> None:
        """Write as much as the pipe has room for."""
        try:
            while self._unsent:
                del self._unsent[: os.write(self.end.fileno(), self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # The other side has gone, as the next `receive` will find.
            self._unsent.clear()

    def receive(self) -> bytes | None:
        """The next message, or None if the rest of it has yet to come."""
        while missing := self._num_missing():
            try:
                chunk = os.read(self.end.fileno(), min(missing, _MOST_BYTES_A_READ))
            except BlockingIOError:
                return None
            if not chunk:
                raise EOFError
            self._received += chunk
        whole, self._received = self._received, bytearray()
        return bytes(whole[_HEADER_BYTES:])

    def close(self) -> None:
        self.end.close()

    def _num_missing(self) -> int:
        length = int.from_bytes(self._received[:_HEADER_BYTES]) if len(self._received) >= _HEADER_BYTES else 0
        return _HEADER_BYTES + length - len(self._received)


class MessagePipe:
    """One end of a Windows pipe, which delivers whole messages. A write may block, so a thread makes the parent's."""

    has_unsent = False  # None that needs a `flush`.

    def __init__(self, end: Any, *, blocking: bool) -> None:
        self.end, self._has_thread = end, end.writable and not blocking
        self._unsent: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        if self._has_thread:
            threading.Thread(target=self._write_until_closed, daemon=True).start()

    def send(self, message: bytes) -> None:
        assert message, "Waiting on a Windows pipe consumes an empty message, and a second wait then misses it."
        (self._unsent.put if self._has_thread else self.end.send_bytes)(message)

    def flush(self) -> None:
        pass

    def receive(self) -> bytes | None:
        return bytes(self.end.recv_bytes())

    def close(self) -> None:
        self._unsent.put(None)
        self.end.close()

    def _write_until_closed(self) -> None:
        with contextlib.suppress(OSError):  # The other side has gone, as the next `receive` will find.
            for message in iter(self._unsent.get, None):
                self.end.send_bytes(message)


Pipe: TypeAlias = BytePipe | MessagePipe


def pipe(end: Any, *, blocking: bool) -> Pipe:
    """The pipe for this platform. `end` is one end of a `multiprocessing.Pipe`."""
    return (MessagePipe if sys.platform == "win32" else BytePipe)(end, blocking=blocking)


def ready(pipes: Sequence[Pipe], seconds: float) -> list[Pipe]:
    """The pipes that can be read or flushed, or whose other end is closed, after waiting this long at most for one."""
    if sys.platform == "win32":
        groups = [pipes[i : i + _MOST_HANDLES_A_WAIT] for i in range(0, len(pipes), _MOST_HANDLES_A_WAIT)]
        patience = seconds if len(groups) == 1 else min(seconds, 0.001)
        ends = [end for group in groups for end in connection.wait([each.end for each in group], patience)]
        return [each for each in pipes if each.end in ends]
    poll, by_descriptor = select.poll(), {each.end.fileno(): each for each in pipes}  # Cheaper than `connection.wait`.
    for descriptor, each in by_descriptor.items():
        poll.register(descriptor, select.POLLOUT if each.has_unsent else select.POLLIN)
    return [by_descriptor[descriptor] for descriptor, _ in poll.poll(1000 * seconds)]
