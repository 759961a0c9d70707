"""Keeping a steady rate."""

import time

from jaxenv.core.arguments import check_positive

_MOST_TICKS_TO_MAKE_UP = 3  # After a longer stall, the loop goes on from there and does not race.


class Pacer:
    """A steady clock. It stays awake for the last `lead_seconds` before a tick: on busy cores, a sleeper wakes late."""

    def __init__(self, name: str, rate: float, lead_seconds: float = 0.0) -> None:
        check_positive(name, rate)
        self._period, self._lead = 1 / rate, lead_seconds
        self._due: float | None = None

    def wait(self) -> None:
        """Sleep until the next tick. Ticks are counted from the first, so oversleeping does not add up."""
        now = time.perf_counter()
        if self._due is None or now - self._due > _MOST_TICKS_TO_MAKE_UP * self._period:
            self._due = now
        time.sleep(max(self._due - self._lead - now, 0))
        while time.perf_counter() < self._due:
            pass
        self._due += self._period
