"""Hands jobs to the shards, gathers their replies, and replaces what is lost."""

import bisect
import collections
import functools
import logging
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxenv.bridges.host import runners
from jaxenv.bridges.host.engine import Engine
from jaxenv.bridges.host.errors import BridgeError
from jaxenv.bridges.host.guesses import named_only
from jaxenv.bridges.host.gym_spaces import GymSpace, covers
from jaxenv.bridges.host.handles import SharedMemory
from jaxenv.bridges.host.instance import Blueprint
from jaxenv.bridges.host.runners import InProcess, Request, Worker, WorkerLost, WorkerOptions
from jaxenv.bridges.host.shard import Description, Job, Reply
from jaxenv.bridges.host.signature import Signature, Wanted
from jaxenv.bridges.host.table import Layout, Table

Runner = InProcess | Worker
_RESTARTABLE = ("reset", "step")


class Pool(Engine):
    """The engine that runs shards. Call `start` first, and `close` even if that fails."""

    def __init__(self, blueprints: Sequence[Blueprint], options: WorkerOptions, max_restarts: int) -> None:
        self._blueprints, self._options = blueprints, options
        self.may_restart, self._max_restarts = max_restarts > 0, max_restarts
        self._restarts = 0
        self._runners: list[Runner] = []
        self._memory: SharedMemory | None = None
        self._round = 0  # Counts the calls, so that late replies to one that failed are known as such.
        self._finished: collections.deque[tuple[int, Any]] = collections.deque()
        self._seeds = [0] * len(blueprints)
        self._assignments: dict[tuple[int, str], Any] = {}  # What `set_attr` did, to do again after a restart.

    def start(self, num_workers: int, info_keys: Wanted, info_to_obs: Wanted, x64: bool) -> None:
        everyone = range(len(self._blueprints))
        allocate = self._launch(num_workers)
        (found,) = self._run(Job("try_out", [0], [(self._blueprints[0], info_keys, info_to_obs)]))
        descriptions = self._run(Job("build", everyone, self._blueprints))
        spaces, guessed = _settled(_common_spaces(descriptions), found.spaces), named_only(info_keys, info_to_obs)
        signature = Signature(*spaces, found.info, found.info_in_obs, descriptions[0].num_agents, guessed)
        layout = Layout(signature, len(everyone), x64)
        self.table = Table(layout, allocate(layout.num_bytes))
        self._run(Job("attach", [runner.ids[0] for runner in self._runners], [layout] * len(self._runners)))
        self.label = descriptions[0].label
        self.max_episode_steps = _longest_episode(descriptions, self._blueprints[0].max_episode_steps)

    def reset(self, ids: Sequence[int], seeds: Sequence[int] | None) -> None:
        for i, seed in zip(ids, seeds or (), strict=False):
            self._seeds[i] = seed
        self._run(Job("reset", ids, seeds or [None] * len(ids)))

    def step(self, ids: Sequence[int], keep_final_frames: bool) -> None:
        self._complete(Job("step", ids, (), keep_final_frames))
        self._finished.clear()

    def send(self, ids: Sequence[int]) -> None:
        for runner in self._runners:  # A job each, so that none waits for the one after it.
            runner.submit(*(Request(Job("step", [i]), self._round) for i in ids if i in runner.ids))

    def recv(self, count: int) -> list[int]:
        while len(self._finished) < count:
            self._collect()
        return [self._finished.popleft()[0] for _ in range(count)]

    def ask(self, name: str, ids: Sequence[int], arguments: Sequence[Any]) -> list[Any]:
        if self._memory is not None:
            for argument in arguments:  # What cannot be sent is refused before any of it is.
                pickle.dumps(argument)
        values = self._run(Job(name, ids, arguments))
        if name == "set_attr" and self.may_restart:
            self._assignments |= {(i, each[0]): each for i, each in zip(ids, arguments, strict=True)}
        return values

    def close(self) -> None:
        stopping, self._runners = self._runners, []
        for runner in stopping:
            runner.ask_to_stop()
        for runner in stopping:
            runner.stop()
        if self._memory is not None:
            self._memory.close()
        vars(self).pop("table", None)  # The last hold on the memory.

    def _launch(self, num_workers: int) -> Callable[[int], Any]:
        """Start the runners, and return the function that gives the table's memory."""
        num_envs = len(self._blueprints)
        if num_workers == 0:
            allocate = functools.cache(bytearray)
            self._runners.append(InProcess(range(num_envs), allocate))
            return allocate
        pickle.dumps(self._blueprints)  # What cannot be sent is refused before any process starts.
        self._memory = SharedMemory()
        for number in range(num_workers):
            ids = range(number * num_envs // num_workers, (number + 1) * num_envs // num_workers)
            self._runners.append(Worker(number, ids, self._memory, self._options))
        return self._memory.map

    def _complete(self, job: Job) -> None:
        self._round += 1
        self._finished.clear()
        self._submit(job)
        while len(self._finished) < len(job.ids):
            self._collect()

    def _run(self, job: Job) -> list[Any]:
        self._complete(job)
        values = dict(self._finished)
        self._finished.clear()
        return [values[i] for i in job.ids]

    def _submit(self, job: Job) -> None:
        """Send one message to each runner that has a part in the job."""
        for runner in self._runners:
            part = slice(bisect.bisect_left(job.ids, runner.ids.start), bisect.bisect_left(job.ids, runner.ids.stop))
            if part.start < part.stop:
                own = Job(job.name, job.ids[part], job.arguments[part], job.keep_final_frames)
                runner.submit(Request(own, self._round))

    def _collect(self) -> None:
        """Take the replies that have come, after a short wait if none has."""
        self.check_cancelled()
        if isinstance(only := self._runners[0], InProcess):
            return self._settle(only, *only.receive())
        busy = [runner for runner in self._runners if runner.requests and isinstance(runner, Worker)]
        ready = runners.wait(busy)
        for worker in busy:
            try:
                if worker not in ready:
                    worker.check_alive()
                elif received := worker.receive():
                    self._settle(worker, *received)
            except WorkerLost as loss:
                self._replace(worker, loss)

    def _settle(self, runner: Runner, request: Request, reply: Reply) -> None:
        job, wanted = request.job, request.round == self._round
        if wanted:
            self._finished.extend(zip(job.ids, reply.values, strict=False))
        if reply.fault is None or not (wanted or request.round is None):
            return
        error = reply.fault.error()
        if request.round is None:  # A restart has failed, so an instance is missing.
            raise WorkerLost(str(error))
        if job.name not in _RESTARTABLE or not self._spend_restart(error):
            raise error
        rest = job.after(len(reply.values))
        self._rebuild(runner, rest.ids[:1])
        runner.submit(request._replace(job=rest))

    def _replace(self, worker: Worker, loss: WorkerLost) -> None:
        worker.stop(now=True)
        if self._memory is None or not hasattr(self, "table") or not self._spend_restart(loss):
            raise loss
        successor = self._runners[worker.number] = Worker(worker.number, worker.ids, self._memory, self._options)
        successor.submit(Request(Job("attach", worker.ids[:1], [self.table.layout]), None))
        self._rebuild(successor, worker.ids)
        for request in worker.requests:
            if request.round == self._round:
                if request.job.name not in _RESTARTABLE:
                    raise BridgeError(f"{loss} It was restarted, but the call was not made again.") from None
                successor.submit(request)

    def _spend_restart(self, cause: BridgeError) -> bool:
        if self._restarts == self._max_restarts:
            if self.may_restart:
                cause.args = (f"All {self._max_restarts} restarts (max_restarts) are used up. {cause}",)
            return False
        self._restarts += 1
        logging.getLogger("jaxenv").warning("Restart %d of %d. %s", self._restarts, self._max_restarts, cause)
        return True

    def _rebuild(self, runner: Runner, ids: Sequence[int]) -> None:
        """New instances, whose first step reports the loss of the old ones' episodes."""
        for i in ids:  # A new seed, or the episodes so far would come again.
            self._seeds[i] = int(np.random.SeedSequence(self._seeds[i]).generate_state(1)[0] >> 1)
        blueprints = [self._blueprints[i]._replace(restart_seed=self._seeds[i]) for i in ids]
        runner.submit(Request(Job("build", ids, blueprints), None))
        for (i, _), assignment in self._assignments.items():
            if i in ids:
                runner.submit(Request(Job("set_attr", [i], [assignment]), None))


def _common_spaces(descriptions: Sequence[Description]) -> tuple[Any, Any]:
    first = descriptions[0]
    for i, description in enumerate(descriptions):
        for name in ("observation_space", "action_space"):
            if getattr(description, name) != getattr(first, name):
                raise ValueError(
                    f"Instance {i} has the {name} {getattr(description, name)}, but instance 0 has "
                    f"{getattr(first, name)}. Wrap the envs to give them the same spaces."
                )
    return first.observation_space, first.action_space


def _settled(built: tuple[GymSpace, GymSpace], reset: tuple[GymSpace, GymSpace] | None) -> tuple[GymSpace, GymSpace]:
    """The spaces after a reset. Bounds on the observation that it only narrows may be those of one episode."""
    if reset is None:
        return built
    return built[0] if covers(built[0], reset[0]) else reset[0], reset[1]


def _longest_episode(descriptions: Sequence[Description], added_limit: int | None) -> int | None:
    limits = [description.time_limit for description in descriptions]
    own_limit = None if None in limits else max(filter(None, limits))
    return min(filter(None, [own_limit, added_limit]), default=None)
