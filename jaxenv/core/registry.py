"""Envs by id. `import jaxenv` loads this, so it leaves JAX alone until an env is made."""

from __future__ import annotations

import dataclasses
import fnmatch
import functools
import importlib
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jaxenv.core.suggest import nearest_id, suggestion

if TYPE_CHECKING:
    from jaxenv.core.env import Env


@dataclasses.dataclass(frozen=True)
class Entry:
    """All that is known of an id before its env is made, as plain data.

    Attributes:
        recipe: PPO's tuned settings, with `num_envs`, and a `max_episode_steps` if a poor policy would never finish.
            Its `info_keys` join a run's metrics, and its `parameters` and `network` are the defaults for training.
            `episodes` are those of the final score, and with `scales` False it is the same on all hardware.
            It may be a function of the env's parameters.
        keys: The usual keys for `play`. They also serve the Gym env whose name is that of the class.
        played_with: The parameters that `jaxenv play` gives by default.
        older: For each of Gymnasium's earlier ids of the task, how this version differs.
        registered_by: The modules whose code was running when a user's id was registered.
    """

    entry_point: str | Callable[..., Env]
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    recipe: Mapping[str, Any] | Callable[[Mapping[str, Any]], Mapping[str, Any]] = dataclasses.field(
        default_factory=dict
    )
    played_with: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    keys: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    older: Mapping[str, str] = dataclasses.field(default_factory=dict)
    has_agents: bool = False
    registered_by: frozenset[str] = frozenset()

    def recipe_for(self, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
        return self.recipe(parameters) if callable(self.recipe) else self.recipe

    @property
    def name(self) -> str:
        """The entry point as "module:name"."""
        if isinstance(self.entry_point, str):
            return self.entry_point
        name = getattr(self.entry_point, "__qualname__", type(self.entry_point).__name__)
        return f"{self.entry_point.__module__}:{name}"


@dataclasses.dataclass(frozen=True)
class Suite:
    """Another library of JAX envs. Its name is also that of its package, and the part of its ids before the slash."""

    module: str
    adapter: str  # As "module:name".
    recipes: Mapping[str, Mapping[str, Any]]  # By patterns for the suite's own ids.
    earlier_defaults: Mapping[str, Any]  # What a run was trained with if it has not stored these keywords.


REGISTRY: dict[str, Entry] = {}
SUITES: dict[str, Suite] = {}
# Attributes that programs assign to the originals of the built-in envs, and that an export must not take silently.
# Each family adds its own.
ORIGINAL_ATTRIBUTES = {"np_random", "state"}
_VERSIONED = re.compile(r"-v\d+$")  # Tells "package:Maze-v0", an id, from "module:Maze", a class.
_ATARI = re.compile(r"^ALE/|^\w+NoFrameskip-v\d$")  # Gymnasium has these once ale-py is imported.


def add(id: str, entry_point: str | Callable[..., Env], **details: Any) -> None:
    if not isinstance(id, str) or not id or ":" in id:
        raise ValueError(f"An id must be a string without a colon, such as 'Maze-v0', but got {id!r}.")
    if not callable(entry_point) and not (isinstance(entry_point, str) and ":" in entry_point):
        raise TypeError(f"entry_point must be a class, a function or 'module:name', but got {entry_point!r}.")
    entry = Entry(entry_point, **details)
    if id in REGISTRY and REGISTRY[id].name != entry.name:
        raise ValueError(f"The id {id!r} already means {REGISTRY[id].name}. Choose another id.")
    REGISTRY[id] = entry


def add_suite(
    name: str,
    module: str,
    adapter: str,
    recipes: Mapping[str, Mapping[str, Any]] | None = None,
    earlier_defaults: Mapping[str, Any] | None = None,
) -> None:
    SUITES[name] = Suite(module, adapter, recipes or {}, earlier_defaults or {})


def earlier_defaults(id: str) -> Mapping[str, Any]:
    """The keywords of another suite's id that a stored run keeps, with the values for a run that lacks them."""
    suite, slash, _ = id.partition("/")
    return SUITES[suite].earlier_defaults if slash and suite in SUITES and id not in REGISTRY else {}


def env_ids() -> list[str]:
    """The registered ids, sorted."""
    return sorted(REGISTRY)


def make(id: str, /, **parameters: Any) -> Env:
    """Build the env with this id. Keywords set its parameters.

    "module:Class" needs no registration, and "module:Id" imports the module that registers the id. An id such as
    "gymnax/Breakout-MinAtar" imports another suite's env, and its keywords are that suite's.

    >>> jaxenv.make("Pendulum-v1", g=9.81).g
    9.81
    """
    if (entry := find(id)) is None:
        raise unknown(id)
    try:
        return _build(id, entry, parameters)
    except (TypeError, ValueError) as error:
        if original := _id_of_original(id):
            error.add_note(
                f"For keywords or models that only the original or the bridge takes, give the id {original!r} to "
                "jaxenv.from_gym, train or a command."
            )
        raise


def _build(id: str, entry: Entry, parameters: Mapping[str, Any]) -> Env:
    from jaxenv.core.env import Env

    build = _load(entry.entry_point) if isinstance(entry.entry_point, str) else entry.entry_point
    if "render_mode" in parameters and "render_mode" not in getattr(build, "__dataclass_fields__", ["render_mode"]):
        raise TypeError(f"{id} takes no render_mode. Leave it out: env.render(state) returns a frame at any time.")
    if isinstance(build, type) and not issubclass(build, Env):
        raise TypeError(f"{id} must be a subclass of jaxenv.Env, but is not.")
    env = build(**{**entry.defaults, **parameters})
    if not isinstance(env, Env):
        raise TypeError(f"{id} must build a jaxenv.Env, but gave {type(env).__name__}.")
    return env


def find(id: str) -> Entry | None:
    """What a native id means, or None if it is not one. It imports the module that the id names."""
    if not isinstance(id, str):
        raise TypeError(f"Expected an env id, such as 'CartPole-v1', but got {id!r}.")
    module, colon, name = id.rpartition(":")
    if not colon:
        return entry_of(id)
    if hasattr(_imported(id), name):
        return Entry(id)
    # Gymnasium has the built-in ids too, and "gymnasium:CartPole-v1" means its env.
    if name in REGISTRY and not _is_built_in(name):
        return None if _names_the_original(module, name) else REGISTRY[name]
    return None if _VERSIONED.search(name) else Entry(id)


def _names_the_original(module: str, id: str) -> bool:
    """A port has its original's id, and importing the port must not change what the original's module means."""
    import gymnasium

    if id not in gymnasium.registry or module in REGISTRY[id].registered_by:
        return False
    original = gymnasium.registry[id].entry_point
    home = original.partition(":")[0] if isinstance(original, str) else getattr(original, "__module__", "")
    return module == "gymnasium" or f"{home}.".startswith(f"{module}.")


def entry_of(id: str) -> Entry | None:
    """The entry of a registered id or of another suite's id, found without importing anything."""
    suite, slash, name = id.partition("/")
    if id in REGISTRY or not slash or suite not in SUITES or _is_gyms(id):
        return REGISTRY.get(id)
    recipes = (recipe for pattern, recipe in SUITES[suite].recipes.items() if fnmatch.fnmatchcase(name, pattern))
    return Entry(functools.partial(_make_imported, id), recipe=next(recipes, {}))


def _make_imported(id: str, /, **keywords: Any) -> Env:
    return _load("jaxenv.importers.ids:make_imported")(id, **keywords)


def unknown(id: str) -> ValueError:
    if hint := older_version_hint(id):
        return ValueError(f"jaxenv has no native {id}. {hint} Or use jaxenv.from_gym({id!r}, num_envs).")
    if ":" in id or _is_gyms(id):
        users = [each for each in env_ids() if not _is_built_in(each)] if ":" in id else []
        hint = f"{suggestion(id.rpartition(':')[2], users)} " if users else ""
        return ValueError(f"jaxenv has no native {id}. {hint}Run Gym's with jaxenv.from_gym({id!r}, num_envs).")
    if (meant := meant_id(id)) and meant not in REGISTRY:
        hint = f"Did you mean {meant!r}? jaxenv has no native one, so run it with jaxenv.from_gym({meant!r}, num_envs)."
        return ValueError(f"No env has the id {id!r}. {hint}")
    hint = f"Did you mean {meant!r}?" if meant else f"Choose from: {', '.join(_without_most_games(env_ids()))}."
    return ValueError(f"No env has the id {id!r}. {hint} For a Gym env, use jaxenv.from_gym.")


def _without_most_games(ids: list[str]) -> list[str]:
    return [*(id for id in ids if not _ATARI.search(id)), "and Atari's games, such as ALE/Pong-v5"]


def meant_id(id: str) -> str | None:
    """The id that a wrong one probably means. Bridged tasks count too, so that no similar native one is offered."""
    import gymnasium

    return nearest_id(id, [*env_ids(), *filter(_is_gyms, reversed(gymnasium.registry))])


def _is_built_in(id: str) -> bool:
    return REGISTRY[id].name.startswith("jaxenv.")


def _id_of_original(id: str) -> str | None:
    """The id under which the bridge runs the env that a built-in one reproduces."""
    if id not in REGISTRY or not _is_built_in(id):
        return None
    if id.startswith("dm_control/"):
        return f"shimmy:{id}"
    return f"gymnasium:{id}" if _is_gyms(id) else None


def is_from_another_package(id: str) -> bool:
    """Whether Gymnasium has such an id only once another package is imported."""
    return "/" in id or bool(_ATARI.search(id))


def _is_gyms(id: str) -> bool:
    import gymnasium

    return bool(_ATARI.search(id)) or (id in gymnasium.registry and not id.startswith("jaxenv/"))


def older_version_hint(id: str) -> str:
    for newer, entry in REGISTRY.items():
        if id in entry.older:
            return f"It has {newer}, in which {entry.older[id]}: use that if you can."
    return ""


def _imported(id: str) -> ModuleType:
    module_name = id.rpartition(":")[0]
    if module_name.endswith(".py") or "/" in module_name or not module_name:
        raise ValueError(f"{id!r} must be 'module:Class' or 'module:Id', as in 'my_env:Maze' for the file my_env.py.")
    return importlib.import_module(module_name)


def _load(entry_point: str) -> Callable[..., Env]:
    from jaxenv.core.env import Env

    module, name = _imported(entry_point), entry_point.rpartition(":")[2]
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type) and issubclass(value, Env)]
        raise ValueError(f"The module {module.__name__!r} has no {name!r}. {suggestion(name, classes)}")
    build: Callable[..., Env] = getattr(module, name)
    return build
