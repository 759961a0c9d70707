"""The entry point of a dataset's env, if Gymnasium has no such task. Stored datasets name it, so it must stay here."""

from collections.abc import Mapping, Sequence
from typing import Any

import jaxenv.wrappers
from jaxenv.core.registry import make
from jaxenv.core.struct import with_fields
from jaxenv.exports.functions import to_gymnasium
from jaxenv.native.vectorize import make_vec

Layers = Sequence[tuple[str, Mapping[str, Any]]]  # The names and the fields of built-in wrappers, from the inside out.


def make_env(env_id: str, wrappers: Layers = (), render_mode: str | None = None, **parameters: Any) -> Any:
    """A bare env has no time limit, since Gymnasium applies that of the dataset's spec. Wrappers need it inside."""
    if not wrappers:
        env = with_fields(make(env_id, **parameters), {"max_episode_steps": None})
        return to_gymnasium(env, render_mode=render_mode)
    envs = make_vec(env_id, 1, **parameters)
    for name, fields in wrappers:
        envs = getattr(jaxenv.wrappers, name)(envs, **fields)
    return to_gymnasium(envs, render_mode=render_mode, single=True)
