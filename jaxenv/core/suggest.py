"""Messages for names that do not exist."""

import difflib
import re
from collections.abc import Iterable

_NOT_OF_THE_TASK = re.compile(
    r"^(dm_?control|dmc?|ale)[/:_-]|[-_]?v\d+$|[\W_]"
)  # The suite, the version and the marks.
_NEAR = 0.85  # With less, "hopper-run" would pass for "Hopper".


def suggestion(name: str, known: Iterable[str], *, list_all: bool = True) -> str:
    """A sentence that offers the known name nearest to `name`, or else all of them, if `list_all`."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    if not list_all:
        return "None has a name like it."
    if not by_lower_case:
        return "There are none to choose from."
    return f"Choose from: {', '.join(by_lower_case.values())}."


def nearest_id(id: str, known: Iterable[str]) -> str | None:
    """The first known id of the same task, however that is written, or else one that differs only by a slip."""
    by_task = {_task_of(each): each for each in reversed(list(known))}
    return next((by_task[task] for task in difflib.get_close_matches(_task_of(id), by_task, 1, _NEAR)), None)


def _task_of(id: str) -> str:
    return re.sub("^cup", "ballincup", _NOT_OF_THE_TASK.sub("", id.lower()))  # Papers call that domain so.
