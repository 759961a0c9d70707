"""Ids such as "gymnax/Breakout-MinAtar": a suite's name, a slash and the suite's own id."""

import contextlib
import importlib
import importlib.util
import sys
from typing import Any

from jaxenv.core.env import Env
from jaxenv.core.registry import SUITES
from jaxenv.core.struct import by_value
from jaxenv.core.suggest import suggestion
from jaxenv.importers.imported import as_env

_SUITES_NAMES_FOR_A_LIMIT = {"episode_length", "max_steps", "max_steps_in_episode", "max_timesteps", "time_limit"}


def adapter_of(suite: str) -> Any:
    """The suite's subclass of Adapter. This imports the suite."""
    if suite not in SUITES:
        raise ValueError(f"No suite is called {suite!r}. {suggestion(suite, SUITES)}")
    if importlib.util.find_spec(SUITES[suite].module) is None:
        raise ImportError(f"The envs of {suite} need its package. Install it with: pip install {suite}")
    module, _, name = SUITES[suite].adapter.partition(":")
    # Importing JaxMARL replaces both streams, which would silence a notebook.
    with contextlib.redirect_stdout(sys.stdout), contextlib.redirect_stderr(sys.stderr):
        return getattr(importlib.import_module(module), name)


def ids_of(suite: str) -> list[str]:
    return sorted(f"{suite}/{name}" for name in adapter_of(suite).names())


def make_imported(id: str, /, **keywords: Any) -> Env:
    suite, _, name = id.partition("/")
    if id not in (known := ids_of(suite)):
        hint = suggestion(id, known, list_all=False)
        raise ValueError(f"{suite} has no env {name!r}. {hint} `jaxenv list {suite}` shows them all.")
    limit = {"max_episode_steps": keywords.pop("max_episode_steps")} if "max_episode_steps" in keywords else {}
    if limit and (twice := keywords.keys() & _SUITES_NAMES_FOR_A_LIMIT):
        raise TypeError(f"max_episode_steps and {min(twice)} both set the time limit. Give one of them.")
    adapter = adapter_of(suite).make(name, **keywords)
    adapter.identity = id, type(adapter.env), by_value(dict(sorted(keywords.items())))
    env = as_env(adapter)
    return env.replace(**limit) if limit else env
