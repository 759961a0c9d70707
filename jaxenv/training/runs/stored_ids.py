"""What a run folder may have called: an env's class, or what the program or a package has registered."""

import importlib
import re

import gymnasium

from jaxenv.core.env import Env
from jaxenv.core.registry import REGISTRY
from jaxenv.training.runs.spec import RunSpec

_MODULE = re.compile(r"\w+(\.(?!__main__\b)\w+)*")  # Importing a package's __main__ would run it as a program.


def check_stored_id(spec: RunSpec) -> None:
    """For an id that came from a folder, and not from the caller. It imports the module that the id names."""
    if spec.env_id is not None:
        _check_id(spec.env_id, is_looked_up=spec.bridged)
    check_stored_parameters(spec)


def check_stored_parameters(spec: RunSpec) -> None:
    """Some of Gymnasium's ids, such as ours under "jaxenv/", make whatever their keyword `env_id` names."""
    inner = spec.parameters.get("env_id")
    if isinstance(inner, str) and (spec.bridged or spec.env_id in gymnasium.registry):
        _check_id(inner, is_looked_up=bool(re.search(r"-v\d+$", inner)))


def _check_id(env_id: str, is_looked_up: bool) -> None:
    """The part after the colon `is_looked_up` in Gym's registry, or else it is taken from the module."""
    module, colon, name = env_id.rpartition(":")
    if not colon:
        return
    if not _MODULE.fullmatch(module.replace("-", "_")):
        raise ValueError(f"The run's config.json names {env_id!r}, whose module is no place for an env. Do not use it.")
    if is_looked_up:
        return
    found = getattr(importlib.import_module(module), name, None)
    is_env = isinstance(found, type) and issubclass(found, Env)
    is_registered = any(entry.entry_point in (found, env_id) for entry in REGISTRY.values())
    if found is not None and not is_env and not is_registered:  # `make` explains a name that is missing.
        raise ValueError(
            f"The run's config.json names {env_id!r}, which is not a subclass of jaxenv.Env, so it is not called. "
            f"If it is your function that builds an env, add jaxenv.register('MyEnv-v0', {name}) to its module."
        )
