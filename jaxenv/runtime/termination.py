"""SIGTERM, by which a scheduler asks a job to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


class Terminated(KeyboardInterrupt):
    """SIGTERM has come."""


@contextlib.contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """Inside, SIGTERM unwinds the program as Ctrl-C does. A handler of the program's own is left in place."""
    if not on_main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def sigterm_interrupts() -> bool:
    return signal.getsignal(signal.SIGTERM) is _interrupt


@contextlib.contextmanager
def keeping_sigterm() -> Iterator[None]:
    """Undo any handler that native code installs inside."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and on_main_thread():
            signal.signal(signal.SIGTERM, handler)


def _interrupt(number: int, frame: FrameType | None) -> None:
    # A job often gets the signal twice, directly and through its launcher. The second must not stop the saving.
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise Terminated


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
