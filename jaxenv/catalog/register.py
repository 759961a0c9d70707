"""A user's own ids."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any

from jaxenv.core import registry
from jaxenv.core.env import Env
from jaxenv.exports.gymnasium_ids import give_to_gymnasium


def register(id: str, entry_point: str | Callable[..., Env], /, **defaults: Any) -> None:
    """Let `make(id)` build an env from a class, a function or a "module:name" string, with these keywords.

    Gymnasium gets it as "jaxenv/<id>". An id that is taken is refused, except by an entry point of the same name, so a
    notebook cell can run twice.
    """
    has_agents = getattr(entry_point, "num_agents", None) is not None
    stack = traceback.walk_stack(inspect.currentframe())
    callers = frozenset(frame.f_globals.get("__name__", "") for frame, _ in stack)
    registry.add(id, entry_point, defaults=defaults, has_agents=has_agents, registered_by=callers)
    give_to_gymnasium(id)
