"""Envs by id. `import jaxenv` loads this, so it leaves JAX alone until an env is made."""

from __future__ import annotations

import dataclasses
import importlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jaxenv.core.suggest import suggestion

if TYPE_CHECKING:
    from jaxenv.core.env import Env


@dataclasses.dataclass(frozen=True)
class _Entry:
    entry_point: str | Callable[..., Env]
    defaults: dict[str, Any]


_REGISTRY: dict[str, _Entry] = {}
_NO_LAST_BONUS = "the step that ends an episode gets no reward for being healthy"
_V4_DIFFERENCES = {
    "HalfCheetah-v4": "only names in info differ",
    "Hopper-v4": _NO_LAST_BONUS,
    "InvertedDoublePendulum-v4": f"two constant observations are gone, and {_NO_LAST_BONUS}",
    "InvertedPendulum-v4": _NO_LAST_BONUS,
    "Reacher-v4": "a constant observation is gone, and the reward is computed after the step",
    "Swimmer-v4": "only names in info differ",
    "Walker2d-v4": f"both feet have the same friction, and {_NO_LAST_BONUS}",
}


def register(id: str, entry_point: str | Callable[..., Env], /, **defaults: Any) -> None:
    """Let `make(id)` build an env from a class, a function or a "module:name" string, with these keywords.

    An id that is taken is refused, except by an entry point of the same name, so a notebook cell can run twice.
    """
    if not isinstance(id, str) or not id or ":" in id:
        raise ValueError(f"An id must be a string without a colon, such as 'Maze-v0', but got {id!r}.")
    if not callable(entry_point) and not (isinstance(entry_point, str) and ":" in entry_point):
        raise TypeError(f"entry_point must be a class, a function or 'module:name', but got {entry_point!r}.")
    if id in _REGISTRY and _name(_REGISTRY[id].entry_point) != _name(entry_point):
        raise ValueError(f"The id {id!r} already means {_name(_REGISTRY[id].entry_point)}. Choose another id.")
    _REGISTRY[id] = _Entry(entry_point, defaults)


def env_ids() -> list[str]:
    """The registered ids, sorted."""
    return sorted(_REGISTRY)


def make(id: str, /, **parameters: Any) -> Env:
    """Build the env with this id, or the one at "module:Class". Keywords set its parameters.

    >>> make("Pendulum-v1", g=9.81).g
    9.81
    """
    from jaxenv.core.env import Env

    check_id(id)
    entry = _REGISTRY.get(id, _Entry(id, {}))
    build = _load(entry.entry_point) if isinstance(entry.entry_point, str) else entry.entry_point
    if "render_mode" in parameters and "render_mode" not in getattr(build, "__dataclass_fields__", ["render_mode"]):
        raise TypeError(f"{id} takes no render_mode. Leave it out: env.render(state) returns a frame at any time.")
    if isinstance(build, type) and not issubclass(build, Env):
        raise TypeError(f"{id} must be a subclass of jaxenv.Env, but is not.")
    env = build(**{**entry.defaults, **parameters})
    if not isinstance(env, Env):
        raise TypeError(f"{id} must build a jaxenv.Env, but gave {type(env).__name__}.")
    return env


def check_id(id: str) -> None:
    if not isinstance(id, str):
        raise TypeError(f"Expected an env id, such as 'CartPole-v1', but got {id!r}.")
    if id in _V4_DIFFERENCES and id not in _REGISTRY:
        raise ValueError(
            f"jaxenv has no native {id}. {older_version_hint(id)} Or use jaxenv.from_gym({id!r}, num_envs)."
        )
    if id in _REGISTRY:
        return
    if _is_gyms(id):
        raise ValueError(f"jaxenv has no native {id}. Run Gym's with jaxenv.from_gym({id!r}, num_envs).")
    if ":" not in id:
        raise ValueError(f"No env has the id {id!r}. {suggestion(id, env_ids())} For a Gym env, use jaxenv.from_gym.")


def _is_gyms(id: str) -> bool:
    """Whether Gymnasium has the id, or would after an import: "ALE/Pong-v5" or "package:Maze-v0"."""
    if ":" in id:
        return re.search(r"-v\d+$", id) is not None
    import gymnasium

    return id.startswith("ALE/") or (id in gymnasium.registry and not id.startswith("jaxenv/"))


def older_version_hint(id: str) -> str:
    if id not in _V4_DIFFERENCES:
        return ""
    return f"It has {id.removesuffix('4')}5, in which {_V4_DIFFERENCES[id]}: use that if you can."


def _load(entry_point: str) -> Callable[..., Env]:
    from jaxenv.core.env import Env

    module_name, _, name = entry_point.rpartition(":")
    if module_name.endswith(".py") or "/" in module_name or not module_name:
        raise ValueError(f"{entry_point!r} must be 'module:Class', as in 'my_env:Maze' for the file my_env.py.")
    module = importlib.import_module(module_name)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, Env)]
        raise ValueError(f"The module {module_name!r} has no {name!r}. {suggestion(name, classes)}")
    build: Callable[..., Env] = getattr(module, name)
    return build


def _name(entry_point: Any) -> str:
    if isinstance(entry_point, str):
        return entry_point
    return f"{entry_point.__module__}:{getattr(entry_point, '__qualname__', type(entry_point).__name__)}"
