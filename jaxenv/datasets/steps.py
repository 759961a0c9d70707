"""What the writer of a dataset takes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxenv.core.suggest import suggestion
from jaxenv.core.timestep import GAME_GOES_ON
from jaxenv.core.trees import PyTree

PIECE_BYTES = 16 * 2**20  # Of the steps that are handled at a time.


class Steps(NamedTuple):
    """Arrays of shape [time, instances, ...]. Either flag ends an episode, and a `status` comes with one."""

    obs: PyTree
    action: PyTree
    reward: Any
    next_obs: PyTree
    terminated: Any
    truncated: Any
    status: Any
    info: Mapping[str, PyTree]
    active: Any  # Once it is false, it stays so for the rest of the batch of episodes.


def is_terminal(step: Any) -> Any:
    """A dataset has whole games, which a lost life does not end."""
    return step.terminated & ~step.info[GAME_GOES_ON] if GAME_GOES_ON in step.info else step.terminated


def chosen_entries(info: Mapping[str, PyTree], names: Sequence[str]) -> dict[str, PyTree]:
    for name in names:
        if name not in info:
            raise ValueError(f"The env's info has no {name!r}. {suggestion(name, info) if info else 'It is empty.'}")
    return {name: info[name] for name in names}
