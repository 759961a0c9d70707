"""The entries of a dict observation that a wrapper for sensors works on."""

from collections.abc import Collection

from jaxenv.core.spaces import Dict, Space
from jaxenv.core.suggest import suggestion

ACTION_MASK = "action_mask"
PRIVILEGED_STATE = "privileged_state"


def sensed_entries(space: Dict) -> list[str]:
    """All but the legal actions, and what only a critic reads. An actor with nothing else reads that too."""
    return [name for name in space if name != ACTION_MASK and (name != PRIVILEGED_STATE or len(space) == 1)]


def check_entries(argument: str, names: Collection[str], space: Space) -> None:
    if not isinstance(space, Dict):
        raise TypeError(f"{argument} names entries, but that observation is no dict. It is {space}.")
    if not names:
        raise ValueError(f"{argument} must name at least one of the entries {list(space)}.")
    for name in names:
        if name not in space.spaces:
            raise ValueError(
                f"{argument} names {name!r}, which the observation does not have. {suggestion(str(name), list(space))}"
            )
