"""Ids such as "gymnax/Breakout-MinAtar": a suite's name, a slash and the suite's own id."""

import contextlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

from jaxenv.core.env import Env
from jaxenv.core.registry import SUITES
from jaxenv.core.struct import by_value
from jaxenv.core.suggest import suggestion
from jaxenv.importers.imported import as_env
from jaxenv.importers.limits import NAMES_FOR_A_LIMIT

# What pip needs beside a suite's name: Jumanji imports dm-tree without requiring it, and Brax fails on MuJoCo 4.
_ALSO_NEEDED = {"jumanji": ["dm-tree"], "brax": ['"mujoco<4"', '"mujoco-mjx<4"']}
_PACKAGE_OF_MODULE = {"tree": "dm-tree", "PIL": "pillow", "cv2": "opencv-python", "yaml": "pyyaml", "absl": "absl-py"}


def adapter_of(suite: str) -> Any:
    """The suite's subclass of Adapter. This imports the suite."""
    if suite not in SUITES:
        raise ValueError(f"No suite is called {suite!r}. {suggestion(suite, SUITES)}")
    if importlib.util.find_spec(SUITES[suite].module) is None:
        raise ImportError(f"The envs of {suite} need its package. Install it with: {_command(suite, suite)}")
    module, _, name = SUITES[suite].adapter.partition(":")
    # Importing JaxMARL replaces both streams, which would silence a notebook.
    with contextlib.redirect_stdout(sys.stdout), contextlib.redirect_stderr(sys.stderr), _explaining_imports(suite):
        return getattr(importlib.import_module(module), name)


@contextlib.contextmanager
def _explaining_imports(suite: str) -> Iterator[None]:
    """Explain a failed import in a suite that is installed. Some import a package only when an env is made."""
    try:
        yield
    except ModuleNotFoundError as error:
        top, is_inside, _ = (error.name or suite).partition(".")
        if is_inside:
            mend = f"The installed {top} does not fit it. Upgrade the suite with: {_command(suite, '--upgrade', suite)}"
        else:
            mend = f"Install that with: {_command(suite, _PACKAGE_OF_MODULE.get(top, top.replace('_', '-')))}"
        raise ModuleNotFoundError(f"{suite} is installed, but fails: {error}. {mend}", name=error.name) from error


def _command(suite: str, *arguments: str) -> str:
    return " ".join(dict.fromkeys(["pip install", *arguments, *_ALSO_NEEDED.get(suite, ())]))


def ids_of(suite: str) -> list[str]:
    return sorted(f"{suite}/{name}" for name in adapter_of(suite).names())


def make_imported(id: str, /, **keywords: Any) -> Env:
    suite, _, name = id.partition("/")
    if id not in (known := ids_of(suite)):
        hint = suggestion(id, known, list_all=False)
        raise ValueError(f"{suite} has no env {name!r}. {hint} `jaxenv list {suite}` shows them all.")
    limit = {"max_episode_steps": keywords.pop("max_episode_steps")} if "max_episode_steps" in keywords else {}
    if limit and (twice := keywords.keys() & set(NAMES_FOR_A_LIMIT)):
        raise TypeError(f"max_episode_steps and {min(twice)} both set the time limit. Give one of them.")
    ours = limit | {x: keywords.pop(x) for x in ("render_size", "camera") if x in keywords and suite == "playground"}
    with _explaining_imports(suite):
        adapter = adapter_of(suite).make(name, **keywords)
    adapter.identity = id, type(adapter.env), by_value(dict(sorted(keywords.items())))
    env = as_env(adapter)
    return env.replace(**ours) if ours else env
