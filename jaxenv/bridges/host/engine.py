"""What a bridge needs of whatever runs its envs."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

from jaxenv.bridges.host.label import Label
from jaxenv.bridges.host.table import Table


class Engine(abc.ABC):
    """An engine reads actions from its table and writes outcomes to it. `ids` are sorted and not empty.

    Attributes:
        max_episode_steps: The time limit, if one is known.
        label: What the first env says of itself.
        may_restart: Whether a step can report a lost episode.
        check_cancelled: Called while it waits, and raises if it should not go on.
    """

    table: Table
    max_episode_steps: int | None = None
    label = Label()
    may_restart = False
    check_cancelled: Callable[[], None] = staticmethod(lambda: None)

    @abc.abstractmethod
    def reset(self, ids: Sequence[int], seeds: Sequence[int] | None) -> None: ...

    @abc.abstractmethod
    def step(self, ids: Sequence[int], keep_final_frames: bool) -> None:
        """Step these instances, and reset those whose episode ends."""

    @abc.abstractmethod
    def send(self, ids: Sequence[int]) -> None:
        """Start a step."""

    @abc.abstractmethod
    def recv(self, count: int) -> list[int]:
        """The next instances to finish the step that they were sent."""

    @abc.abstractmethod
    def ask(self, name: str, ids: Sequence[int], arguments: Sequence[Any]) -> list[Any]:
        """Run one of a shard's other jobs, such as "render"."""

    @abc.abstractmethod
    def close(self) -> None: ...
