"""Messages for names that do not exist."""

import difflib
from collections.abc import Iterable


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
