"""The program that a worker process runs: one reply to each job."""

import contextlib
import os
import pickle
import signal
import sys
import time
from typing import Any

from jaxenv.bridges.host.errors import Fault
from jaxenv.bridges.host.handles import SharedMemory, die_with_parent, inherited_pipe
from jaxenv.bridges.host.pipes import Pipe, pipe, ready
from jaxenv.bridges.host.shard import Job, Reply, Shard

PROGRESS_BYTES = 8
# Neither is empty, since Windows can lose an empty message.
STOP = b"stop"
STEPPED = b"stepped"  # All else that there is to say is in the table.
_SECONDS_AWAKE = 0.002


def main(jobs_handle: int, replies_handle: int, table_handle: int, progress_handle: int, has_own_core: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda *_: None)  # And SIGTERM. An env's own children would inherit SIG_IGN.
    die_with_parent()
    del sys.argv[1:]  # Some envs parse it.
    jobs = pipe(inherited_pipe(jobs_handle, readable=True), blocking=True)
    replies = pipe(inherited_pipe(replies_handle, readable=False), blocking=True)
    table_memory, progress_memory = SharedMemory(table_handle), SharedMemory(progress_handle)
    shard = Shard(table_memory.map, progress_view(progress_memory))
    with contextlib.suppress(EOFError, BrokenPipeError):  # The parent has gone.
        while (message := jobs.receive()) and message != STOP:
            for job in pickle.loads(message):
                replies.send(_answer(shard, Job(*job)))
            if has_own_core:
                _stay_awake(jobs)
    shard.close()
    table_memory.close()
    progress_memory.close()


def progress_view(memory: SharedMemory) -> Any:
    return memoryview(memory.map(PROGRESS_BYTES)).cast("q")


def _stay_awake(jobs: Pipe) -> None:
    """The next job often comes at once, and a core that has slept is slow to start. Any other process goes first."""
    deadline = time.monotonic() + _SECONDS_AWAKE
    while hasattr(os, "sched_yield") and not ready([jobs], 0) and time.monotonic() < deadline:
        os.sched_yield()


def _answer(shard: Shard, job: Job) -> bytes:
    reply = shard.run(job)
    if job.name == "step" and reply.fault is None:
        return STEPPED
    try:
        return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        return pickle.dumps(Reply([], Fault.of(error, None, job.activity)))
