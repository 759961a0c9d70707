"""The entry point of a dataset's env, if Gymnasium has no such task. Stored datasets name it, so it must stay here."""

from typing import Any

from jaxenv.core.registry import make
from jaxenv.core.struct import with_fields
from jaxenv.exports.functions import to_gymnasium


def make_env(env_id: str, render_mode: str | None = None, **parameters: Any) -> Any:
    """It has no time limit, since Gymnasium applies that of the dataset's spec."""
    return to_gymnasium(with_fields(make(env_id, **parameters), {"max_episode_steps": None}), render_mode=render_mode)
