"""What a run folder may have imported and called. It may come from anyone, and may hold Python files itself."""

import importlib
import re
import shlex
import sys

import gymnasium

from jaxenv.core.env import Env
from jaxenv.core.registry import REGISTRY, SUITES
from jaxenv.training.runs.spec import RunSpec

_OURS = re.compile(r"jaxenv(\.(?!__main__\b)\w+)*")  # Importing a package's __main__ would run it as a program.
_GYM_SUITES = ("gymnasium", "ale_py", "shimmy")


def stored_ids(spec: RunSpec) -> list[str]:
    """The run's id, and the one among its keywords, if it has those."""
    return [each for each in (spec.env_id, _inner_id(spec)) if each is not None]


def check_stored_ids(spec: RunSpec, named: str | None) -> None:
    """Refuse to import a module or to call a function on a folder's word. `named` is an id that the caller gave."""
    if (run_dir := spec.folder) is None:
        return
    if spec.env_id is not None and spec.env_id != named:
        _check_id(spec.env_id, spec.bridged, _ways_to_name(spec.env_id, run_dir, resuming=[spec.env_id]))
    if (inner := _inner_id(spec)) is not None and inner != named:
        keywords = [word for name, x in spec.parameters.items() for word in ("--set", f"{name}={x!r}")]
        _check_id(inner, bool(re.search(r"-v\d+$", inner)), _ways_to_name(inner, run_dir, [spec.env_id, *keywords]))


def _inner_id(spec: RunSpec) -> str | None:
    """Some of Gymnasium's ids, such as ours under "jaxenv/", make whatever their keyword `env_id` names."""
    inner = spec.parameters.get("env_id")
    return inner if isinstance(inner, str) and (spec.bridged or spec.env_id in gymnasium.registry) else None


def _check_id(env_id: str, is_looked_up: bool, remedy: str) -> None:
    """The part after the colon `is_looked_up` in Gym's registry, or else it is taken from the module."""
    module, colon, name = env_id.rpartition(":")
    if not colon:
        return
    if not _is_trusted(module):
        raise ValueError(f"The run's config.json names {env_id!r}, whose module is not imported on its word. {remedy}")
    if is_looked_up:
        return
    found = vars(importlib.import_module(module)).get(name)  # `getattr` could make a module import another.
    is_env = isinstance(found, type) and issubclass(found, Env)
    is_registered = (
        name in REGISTRY if found is None else any(x.entry_point in (found, env_id) for x in REGISTRY.values())
    )
    if not is_env and not is_registered:
        raise ValueError(
            f"The run's config.json names {env_id!r}, which is not a subclass of jaxenv.Env, so it is not called. "
            f"{remedy}"
        )


def _is_trusted(module: str) -> bool:
    """A module that the program has imported already runs no code now."""
    suites = (*_GYM_SUITES, *(suite.module for suite in SUITES.values()))
    return module in sys.modules or module in suites or bool(_OURS.fullmatch(module))


def _ways_to_name(env_id: str, run_dir: str, resuming: list[str | None]) -> str:
    score = shlex.join(["jaxenv", "eval", run_dir, "--env", env_id])
    resume = shlex.join(["jaxenv", "train", *map(str, resuming), "--resume", run_dir])
    return f"If you trust that code, name the env yourself: `{score}`, `{resume}` or load({run_dir!r}, {env_id!r})."
