"""The two places where a shard can run: a worker process, or this one."""

import collections
import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from jaxenv.bridges.host import handles, pipes
from jaxenv.bridges.host.errors import BridgeError
from jaxenv.bridges.host.shard import STARTING, Job, Reply, Shard
from jaxenv.bridges.host.worker import STEPPED, STOP, progress_view

_POLL_SECONDS = 0.05
_MOST_JOBS_IN_A_PIPE = 32  # Their replies fit in the other, so a worker need not wait for them to be read.
_SECONDS_TO_FINISH_A_JOB = 1.0  # When closing.
# Some versions of OpenCV leave their folder on the path, where their `typing` would hide Python's.
_BOOTSTRAP = "import sys, typing; sys.path[:] = sys.argv[1:]; from jaxenv.bridges.host.worker import main; main(*{})"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_FIXED_HASHES = {"PYTHONHASHSEED": "0"}  # So that all workers go through a set of strings in one order.
_NO_GPU = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}


class WorkerOptions(NamedTuple):
    timeout: float  # May be infinite, like the next.
    start_timeout: float
    environ: Mapping[str, str]
    has_own_core: bool = False


class WorkerLost(BridgeError):
    """A worker died or hung."""


class Request(NamedTuple):
    job: Job
    round: int | None  # The pool's call that wants the result, if any does.


class InProcess:
    def __init__(self, ids: range, memory: Callable[[int], Any]) -> None:
        self.ids, self._shard = ids, Shard(memory, [0])
        self.requests: collections.deque[Request] = collections.deque()

    def submit(self, *requests: Request) -> None:
        self.requests.extend(requests)

    def receive(self) -> tuple[Request, Reply]:
        request = self.requests.popleft()
        return request, self._shard.run(request.job)

    def ask_to_stop(self) -> None:
        self._shard.close()

    def stop(self) -> None:
        pass


class Worker:
    """A new Python process, not a fork and not a copy of the main script."""

    def __init__(self, number: int, ids: range, memory: handles.SharedMemory, options: WorkerOptions) -> None:
        self.number, self.ids, self._options = number, ids, options
        self.requests: collections.deque[Request] = collections.deque()  # Oldest first; the first few have been sent.
        self._num_sent, self._mid_message = 0, False
        with contextlib.closing(handles.SharedMemory()) as progress:
            self._progress = progress_view(progress)
            their_jobs, our_jobs = multiprocessing.Pipe(duplex=False)
            our_replies, their_replies = multiprocessing.Pipe(duplex=False)
            self._jobs, self._replies = pipes.pipe(our_jobs, blocking=False), pipes.pipe(our_replies, blocking=False)
            with their_jobs, their_replies:
                inherited = [their_jobs.fileno(), their_replies.fileno(), memory.handle, progress.handle]
                program = _BOOTSTRAP.format([*inherited, options.has_own_core])
                self._progress[0] = -1
                self._process = handles.launch(
                    [sys.executable, "-u", "-c", program, *map(os.path.abspath, sys.path)],
                    inherited,
                    {**_ONE_THREAD, **_FIXED_HASHES, **os.environ, **_NO_GPU, **options.environ},
                )
        self._note_life()
        _WORKERS.add(self)

    @property
    def awaited_pipes(self) -> list[pipes.Pipe]:
        return [self._replies, self._jobs] if self._jobs.has_unsent else [self._replies]

    def submit(self, *requests: Request) -> None:
        if not self.requests:
            self._note_life()
        self.requests.extend(requests)
        self._send_waiting_jobs()

    def receive(self) -> tuple[Request, Reply] | None:
        """The oldest request's reply, once all of it has come. Call it when `wait` has named this worker."""
        if self._mid_message:
            raise self._lost("was interrupted in the middle of a message")
        self._mid_message = True
        self._note_life()
        try:
            self._jobs.flush()
            message = self._replies.receive()
        except (EOFError, OSError):
            raise self._died() from None
        if message is None:
            self._mid_message = False
            return None
        request = self.requests.popleft()
        self._num_sent, self._mid_message = self._num_sent - 1, False
        self._send_waiting_jobs()
        return request, Reply([None] * len(request.job.ids)) if message == STEPPED else pickle.loads(message)

    def check_alive(self) -> None:
        """Raise if a worker that owes a reply has died or hung.

        The timeout applies to each call of an env, not to a job.
        """
        if self._progress[0] != self._last_instance:
            self._note_life()
        elif (silence := time.monotonic() - self._last_sign) > _POLL_SECONDS:
            if self._process.poll() is not None:  # A process that an env forked may keep the pipe open.
                raise self._died()
            option = "start_timeout" if self.requests[0].job.name in STARTING else "timeout"
            if silence > (limit := getattr(self._options, option)):
                raise self._lost(f"timed out after {limit:g} s", f" If the env needs longer, raise {option}.")

    def ask_to_stop(self) -> None:
        self._note_life()
        if not self._mid_message:
            self._jobs.send(STOP)

    def stop(self, *, now: bool = False) -> None:
        """After `ask_to_stop`, give the envs time to close."""
        patience = 0 if now else _SECONDS_TO_FINISH_A_JOB if self.requests else min(self._options.timeout, 60)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, self._last_sign + patience - time.monotonic()))
        handles.kill(self._process)
        self.let_go()

    def let_go(self) -> None:
        for pipe in (self._jobs, self._replies, self._process.stdin):
            if pipe is not None:
                pipe.close()

    def _send_waiting_jobs(self) -> None:
        end = min(len(self.requests), _MOST_JOBS_IN_A_PIPE)
        if self._num_sent < end and not self._mid_message:
            jobs = [tuple(self.requests[i].job) for i in range(self._num_sent, end)]
            message = pickle.dumps(jobs, pickle.HIGHEST_PROTOCOL)
            self._mid_message = True
            self._jobs.send(message)
            self._num_sent, self._mid_message = end, False

    def _note_life(self) -> None:
        self._last_sign, self._last_instance = time.monotonic(), self._progress[0]

    def _died(self) -> WorkerLost:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0.5)
        if (code := self._process.returncode) is None:
            return self._lost("closed its pipe")
        return self._lost(f"died with exit code {code}" + (f" ({signal.strsignal(-code)})" if code < 0 else ""))

    def _lost(self, fate: str, mend: str = "") -> WorkerLost:
        instance = self._progress[0]
        where = "before any env was built" if instance < 0 else f"at instance {instance}"
        return WorkerLost(
            f"Worker {self.number} (instances {self.ids[0]} to {self.ids[-1]}) {fate} "
            f"in {self.requests[0].job.activity}, {where}.{mend}"
        )


def wait(workers: Sequence[Worker]) -> list[Worker]:
    """The workers whose messages can move on, after a short wait if there are none."""
    owners = {pipe: worker for worker in workers for pipe in worker.awaited_pipes}
    return [owners[pipe] for pipe in pipes.ready(list(owners), _POLL_SECONDS)]


def _close_in_fork() -> None:
    """A fork of the parent must not keep the lifelines open."""
    for worker in _WORKERS:
        worker.let_go()


_WORKERS: weakref.WeakSet[Worker] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_fork)
