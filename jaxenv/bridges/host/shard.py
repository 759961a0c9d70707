"""The instances that share one process, and the jobs that they carry out."""

import contextlib
import time
from collections.abc import Callable, MutableSequence, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenv.bridges.host.errors import Fault
from jaxenv.bridges.host.global_random import globals_put_back, swapped_in
from jaxenv.bridges.host.gym_spaces import GymSpace, members
from jaxenv.bridges.host.instance import Blueprint, Instance
from jaxenv.bridges.host.label import Label, read_label
from jaxenv.bridges.host.pettingzoo import World
from jaxenv.bridges.host.pickled import Pickled
from jaxenv.bridges.host.table import Layout, Table
from jaxenv.bridges.host.trial import Findings, try_out

STARTING = ("try_out", "build", "attach")


class Job(NamedTuple):
    """Step each instance in turn, or call the shard's method `name` with each one's argument."""

    name: str
    ids: Sequence[int]
    arguments: Sequence[Any] = ()  # A step finds its actions in the table.
    keep_final_frames: bool = False

    @property
    def activity(self) -> str:
        return "start-up" if self.name in STARTING else self.name

    def after(self, count: int) -> "Job":
        """The job that is left when `count` instances are done."""
        return self._replace(ids=self.ids[count:], arguments=self.arguments[count:])


class Reply(NamedTuple):
    values: list[Any]  # One for each instance before the fault.
    fault: Fault | None = None


class Description(NamedTuple):
    observation_space: GymSpace
    action_space: GymSpace
    time_limit: int | None
    num_agents: int | None
    label: Label


class Shard:
    """The instances of one process.

    `memory(size)` gives the table's memory. `progress[0]` is set to each instance before it is called.
    """

    def __init__(self, memory: Callable[[int], Any], progress: MutableSequence[int]) -> None:
        self._memory, self._progress = memory, progress
        self._instances: dict[int, Instance] = {}
        self._table: Table
        self._swaps = False  # Whether a step needs the instance's own global generators.

    def run(self, job: Job) -> Reply:
        if job.name == "step":
            with globals_put_back() if self._swaps else contextlib.nullcontext():
                return self._step(job)
        values: list[Any] = []
        for i, argument in zip(job.ids, job.arguments, strict=True):
            self._progress[0] = i
            try:
                with contextlib.nullcontext() if job.name in STARTING else swapped_in(self._instances[i].random):
                    values.append(getattr(self, job.name)(i, argument))
            except (Exception, SystemExit) as error:
                return Reply(values, Fault.of(error, i, job.activity))
        return Reply(values)

    def _step(self, job: Job) -> Reply:
        """Stepping has its own loop, since each call and look-up here costs a few percent of a cheap env's step."""
        table, progress, instances, began = self._table, self._progress, self._instances, time.perf_counter()
        ids, keep_final_frames, swaps = job.ids, job.keep_final_frames, self._swaps
        for i, action in zip(ids, members(table.read_actions(ids)), strict=True):
            progress[0], instance = i, instances[i]
            if swaps:
                instance.random.load()
            try:
                instance.step(table, action, keep_final_frames)
            except (Exception, SystemExit) as error:
                return Reply([None] * ids.index(i), Fault.of(error, i, job.activity))
            if swaps:
                instance.random.store()
        table.busy_seconds[ids[0]] = time.perf_counter() - began
        return Reply([None] * len(ids))

    def close(self) -> None:
        for i in list(self._instances):
            self._discard(i)

    def _discard(self, i: int) -> None:
        if i in self._instances:
            with contextlib.suppress(Exception, SystemExit):  # The others must still be closed.
                self._instances.pop(i).env.close()

    # The other jobs.

    def try_out(self, i: int, request: tuple[Blueprint, Any, Any]) -> Findings:
        return try_out(*request)

    def build(self, i: int, blueprint: Blueprint) -> Description:
        self._discard(i)
        instance = Instance(blueprint, i)
        env = instance.env
        if any(other.env.layers[-1] is env.layers[-1] for other in self._instances.values()):
            raise ValueError("The factory gave the same env twice. It must build a new one each time it is called.")
        self._instances[i], self._swaps = instance, blueprint.may_use_globals
        num_agents = len(env.env.agent_names) if isinstance(env.env, World) else None
        return Description(env.observation_space, env.action_space, env.time_limit, num_agents, read_label(env.layers))

    def attach(self, i: int, layout: Layout) -> None:
        self._table = Table(layout, self._memory(layout.num_bytes))

    def reset(self, i: int, seed: int | None) -> None:
        self._instances[i].reset(self._table, seed)

    def render(self, i: int, _: None) -> np.ndarray:
        return self._instances[i].render()

    def frames(self, i: int, _: None) -> tuple[np.ndarray, np.ndarray]:
        return self._instances[i].frames()

    def has_attr(self, i: int, name: str) -> bool:
        return self._instances[i].env.has_attr(name)

    def get_attr(self, i: int, name: str) -> Pickled:
        return Pickled(self._instances[i].env.get_attr(name))

    def set_attr(self, i: int, assignment: tuple[str, Pickled]) -> None:
        name, value = assignment
        self._instances[i].env.set_attr(name, value())

    def call(self, i: int, request: Pickled) -> Pickled:
        return Pickled(self._instances[i].env.call(*request()))
