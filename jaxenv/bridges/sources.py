"""From an id, a factory or a list of factories to a factory for each instance."""

import contextlib
import copy
import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import gymnasium

from jaxenv.core.arguments import checked_count
from jaxenv.core.suggest import nearest_id

Factory: TypeAlias = Callable[..., Any]
Source: TypeAlias = str | Factory | Sequence[Factory]
_CHEAP_FAMILIES = ("gymnasium.envs.classic_control", "gymnasium.envs.toy_text")


def factories(
    source: Source, num_envs: int | None, limit: int | EllipsisType | None, keywords: Mapping[str, Any]
) -> list[Factory]:
    """A factory for each instance, which takes no arguments. For an id, `limit` replaces the registered one."""
    if isinstance(source, str):
        source, keywords = _maker(source, limit, keywords), {}
    if isinstance(source, list | tuple):
        if num_envs not in (None, len(source)):
            raise ValueError(f"There are {len(source)} factories, but num_envs={num_envs}. Leave num_envs out.")
        checked_count("The number of factories", len(source))
        return [_with_keywords(each, keywords) for each in source]
    factory = _with_keywords(source, keywords)
    if num_envs is None:
        raise TypeError("from_gym needs num_envs, unless it gets a list of factories.")
    return [factory] * checked_count("num_envs", num_envs)


def is_cheap(source: Source) -> bool:
    """Whether the source is one of Gymnasium's own envs whose step takes less time than a message to a worker."""
    return isinstance(source, str) and str(_spec(source).entry_point).startswith(_CHEAP_FAMILIES)


def may_use_globals(source: Source) -> bool:
    """Whether the source could draw from `np.random` or `random`.

    The cheap envs, which would notice the swaps, never do.
    """
    return not (isinstance(source, str) and is_cheap(source)) or bool(getattr(_spec(source), "additional_wrappers", ()))


def check_gym_has(env_id: str, also_known: Sequence[str]) -> None:
    _spec(env_id, also_known)


def _import_provider(env_id: str) -> None:
    """Importing a package registers its ids. Atari's need not begin with "ALE/"."""
    if env_id not in _registered():
        with contextlib.suppress(ImportError):
            importlib.import_module("shimmy" if env_id.startswith("dm_control/") else "ale_py")


def _with_keywords(factory: Any, keywords: Mapping[str, Any]) -> Factory:
    if hasattr(factory, "single_action_space"):
        raise TypeError("from_gym builds its own envs. For a vector env that exists already, use from_gym_vector.")
    if not callable(factory):
        raise TypeError(
            f"from_gym takes an id, a class, a function that builds an env, or a list of those, but got {factory!r}. "
            "For a Gym env that is built already, pass a function that builds it."
        )
    return functools.partial(factory, **keywords) if keywords else factory


def _maker(env_id: str, limit: int | EllipsisType | None, keywords: Mapping[str, Any]) -> Factory:
    """The spec travels to the workers, where the id may not be registered."""
    spec = copy.copy(_spec(env_id))
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):  # Nor is the main module there.
        spec.entry_point = gymnasium.envs.registration.load_env_creator(spec.entry_point)
    if limit is not ...:
        spec.max_episode_steps = limit
    make = gymnasium.make if isinstance(spec, gymnasium.envs.registration.EnvSpec) else sys.modules["gym"].make
    # The bridge makes its own checks. Gym's would refuse some envs that it can serve, and fails with NumPy 2.
    return functools.partial(make, spec, **{"disable_env_checker": True, **keywords})


def _spec(env_id: str, also_known: Sequence[str] = ()) -> Any:
    module, _, name = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    _import_provider(name)
    if name in (registered := _registered()):
        return registered[name]
    if name.startswith("ALE/") and "ale_py" not in sys.modules:
        raise ValueError(f"{name} needs the Atari games. Install them with `pip install ale-py`.")
    if name.startswith("dm_control/") and not any(each.startswith("dm_control/") for each in registered):
        hint = f"{name} is not a native task. {_hint(name, also_known)} " if also_known else ""
        raise ValueError(f'{hint}The bridge needs dm_control for {name}: `pip install "shimmy[dm-control]"`.')
    nearest = _hint(name, [*also_known, *reversed(registered)])
    raise ValueError(
        f"No env has the id {name!r}. {nearest} If a package registers it, import that first, "
        f"or write 'package:{name}'."
    )


def _hint(name: str, known: Sequence[str]) -> str:
    return f"Did you mean {meant!r}?" if (meant := nearest_id(name, known)) else "None has a name like it."


def _registered() -> dict[str, Any]:
    """Old Gym's ids count if the program has imported it."""
    old = getattr(sys.modules.get("gym.envs.registration"), "registry", None)
    return {**(old if isinstance(old, dict) else {}), **gymnasium.registry}
