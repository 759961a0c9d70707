"""The gate in front of the envs. Only the newest state, which holds the ticket, gets through."""

import atexit
import contextlib
import os
import secrets
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxenv.bridges.host.engine import Engine
from jaxenv.bridges.host.errors import BridgeError
from jaxenv.bridges.host.interrupts import WATCH
from jaxenv.bridges.host.runners import WorkerLost

Arrays = list[np.ndarray]
_SECONDS_TO_GET_THE_LOCK = 2  # When closing. An env that hangs in this process would hold it for ever.


class Host:
    """The host takes and gives NumPy arrays. Results may be views, which hold until the next call.

    Attributes:
        last_error: What the last call raised, if it failed. XLA passes on only its text.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine, self._pid, self.label = engine, os.getpid(), engine.label
        self._lock = threading.RLock()
        self._identity, self._count = secrets.randbits(32), 0
        self._in_flight = np.zeros(engine.table.layout.num_envs, bool)
        self._failure: str | None = None  # Why the envs need a reset.
        self._closing: list[str] = []  # Why they are closed. A list, so that the engine sees it without holding us.
        self.has_set_attr = False  # The envs may then differ from their specs.
        self.last_error: BaseException | None = None
        self._timings: list[tuple[float, float, float]] | None = None
        engine.check_cancelled = lambda closing=self._closing: _check_open(closing)  # type: ignore[misc]
        self._release = weakref.finalize(self, _release, engine, self._pid, self._identity)
        self._release.atexit = False  # Ours must run before JAX's, which waits for a running scan.
        _OPEN[self._identity] = self
        WATCH.start()

    def reset(self, seeds: np.ndarray) -> Arrays:
        with self._admitted(), self._turn():
            self._failure, self._in_flight[:] = None, False
            self._engine.reset(range(len(seeds)), seeds.tolist())
            return [self._ticket(), *self._engine.table.observations()]

    def reset_where(self, ticket: np.ndarray, mask: np.ndarray, seeds: np.ndarray | None = None) -> Arrays:
        with self._admitted(ticket, "reset_where"), self._turn():
            if ids := np.flatnonzero(mask).tolist():
                self._engine.reset(ids, None if seeds is None else seeds[mask].tolist())
            return [self._ticket(), *self._engine.table.observations()]

    def step(self, keep_final_frames: bool, ticket: np.ndarray, mask: np.ndarray, *actions: np.ndarray) -> Arrays:
        with self._admitted(ticket, "step"), self._turn():
            self._write_actions(slice(None), actions)
            self._engine.table.check_actions(mask)
            if ids := range(len(mask)) if np.count_nonzero(mask) == len(mask) else mask.nonzero()[0].tolist():
                (self._engine.step if self._timings is None else self._timed_step)(ids, keep_final_frames)
            return [self._ticket(), *self._engine.table.outcomes()]

    def send(self, ticket: np.ndarray, ids: np.ndarray, mask: np.ndarray, *actions: np.ndarray) -> Arrays:
        with self._admitted(ticket):
            ids = ids[mask]
            self._check_sendable(listed := ids.tolist())
            with self._turn():
                self._write_actions(ids, [part[mask] for part in actions])
                self._engine.table.check_actions(ids)
                self._in_flight[ids] = True
                self._engine.send(listed)
                return [self._ticket()]

    def recv(self, count: int, ticket: np.ndarray) -> Arrays:
        with self._admitted(ticket):
            if count > (in_flight := np.count_nonzero(self._in_flight)):
                raise BridgeError(f"recv would wait for ever for {count} instances: {in_flight} were sent. Send more.")
            with self._turn():
                ids = np.array(self._engine.recv(count), np.int32)
                self._in_flight[ids] = False
                return [self._ticket(), ids, *(array[ids] for array in self._engine.table.outcomes())]

    def frames(self, ticket: np.ndarray) -> Arrays:
        """Every instance as it is, and as its last step left it."""
        with self._admitted(ticket, "render"), self._turn():
            everyone = range(len(self._in_flight))
            pairs = self._engine.ask("frames", everyone, [None] * len(everyone))
            return [self._ticket(), *map(np.stack, zip(*pairs, strict=True))]

    def ask(self, name: str, ids: Sequence[int], arguments: Sequence[Any], ticket: Any = None) -> list[Any]:
        """A call that leaves the state valid. `ids` are distinct, in any order."""
        with self._admitted(ticket, name):
            by_id = dict(sorted(zip(ids, arguments, strict=True), key=lambda pair: pair[0]))
            values = dict(zip(by_id, self._engine.ask(name, list(by_id), list(by_id.values())), strict=True))
            return [values[i] for i in ids]

    @contextlib.contextmanager
    def timing(self) -> Iterator[list[tuple[float, float, float]]]:
        self._timings = []
        try:
            yield self._timings
        finally:
            self._timings = None

    def cancel(self) -> None:
        """Make a scan that runs in the background stop at its next step."""
        self._failure = "They were interrupted."

    def close(self, cause: str = "") -> None:
        self._closing.append(cause)
        locked = self._lock.acquire(timeout=_SECONDS_TO_GET_THE_LOCK)
        try:
            if self._release.detach():  # Calling a finalizer does nothing once Python has begun to exit.
                _release(self._engine, self._pid, self._identity)
        finally:
            if locked:
                self._lock.release()

    @contextlib.contextmanager
    def _admitted(self, ticket: np.ndarray | None = None, needs_idle_envs: str | None = None) -> Iterator[None]:
        """Refuses what must not reach the envs, and notes any error."""
        try:
            if os.getpid() != self._pid:
                raise BridgeError("These envs belong to the process that this one was forked from. Make new ones.")
            with self._lock:
                _check_open(self._closing)
                if ticket is not None:
                    self._check_ticket(*ticket.tolist())
                if needs_idle_envs and np.count_nonzero(self._in_flight):
                    raise BridgeError(
                        f"{needs_idle_envs} cannot run while {self._in_flight.sum()} instances are between send and "
                        "recv. Receive them first, or reset."
                    )
                yield
        except BaseException as error:
            self.last_error = error
            if isinstance(error, WorkerLost):
                self.close(f" {_first_line(error)} To carry on after that, pass max_restarts.")
            raise

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """The envs change, so every earlier ticket is void."""
        self._count = (self._count + 1) % 2**32
        try:
            yield
        except BaseException as error:
            self._failure, self._in_flight[:] = _first_line(error) or "They were interrupted.", False
            raise

    def _timed_step(self, ids: Sequence[int], keep_final_frames: bool) -> None:
        table, began = self._engine.table, time.perf_counter()
        table.busy_seconds[:] = table.reset_seconds[:] = 0
        self._engine.step(ids, keep_final_frames)
        busy = table.busy_seconds[table.busy_seconds > 0].tolist() or [time.perf_counter() - began]  # With no shards.
        assert self._timings is not None
        self._timings.append((sum(busy) / len(busy), max(busy), table.reset_seconds.sum().item() / len(busy)))

    def _ticket(self) -> np.ndarray:
        return np.array([self._identity, self._count], np.uint32)

    def _check_ticket(self, identity: int, count: int) -> None:
        if identity != self._identity:
            raise BridgeError(
                "This state is foreign: it comes from other envs, or from a checkpoint. A bridged env cannot be "
                "restored. Reset these envs to get a state for them."
            )
        if self._failure is not None:
            raise BridgeError(f"These envs failed earlier, and need a reset. {self._failure}")
        if count != self._count:
            raise BridgeError(
                "This state is stale: the envs have been stepped or reset since, perhaps by a warm-up call, a notebook "
                "cell that ran twice, or evaluate. A bridged env cannot be replayed. Go on from the newest state, "
                "or reset; evaluate on a second from_gym."
            )

    def _check_sendable(self, ids: list[int]) -> None:
        for i in ids:
            if not 0 <= i < len(self._in_flight):
                raise BridgeError(f"There is no instance {i}. Send to ids from 0 to {len(self._in_flight) - 1}.")
            if self._in_flight[i]:
                raise BridgeError(f"Instance {i} was sent an action already. Send only to the ids that recv gave.")
        if len(set(ids)) < len(ids):
            raise BridgeError(f"An instance appears twice in the ids {ids}. Send each one action.")

    def _write_actions(self, rows: Any, actions: Sequence[np.ndarray]) -> None:
        table = self._engine.table
        table.restarted.array[rows] = False
        for column, values in zip(table.actions, actions, strict=True):
            column.array[rows] = values


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _check_open(closing: list[str]) -> None:
    if closing:
        raise BridgeError(f"These envs are closed.{closing[0]} Make new ones with from_gym.")
    WATCH.check()


def _release(engine: Engine, pid: int, identity: int) -> None:
    if os.getpid() == pid:
        engine.close()
        _OPEN.pop(identity, None)
        if not _OPEN:
            WATCH.stop()


@atexit.register
def _close_all() -> None:
    for host in list(_OPEN.values()):
        host.close()


_OPEN: weakref.WeakValueDictionary[int, Host] = weakref.WeakValueDictionary()
