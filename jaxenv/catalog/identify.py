"""From envs back to the id and the keywords that make their task."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jaxenv.core.env import Env
from jaxenv.core.registry import REGISTRY, make
from jaxenv.core.struct import by_value, field_values
from jaxenv.core.vector import VectorEnv
from jaxenv.native.envs import NativeVectorEnv


class Identity(NamedTuple):
    env_id: str
    parameters: Mapping[str, Any]


def identify(envs: VectorEnv, hint: Identity | None = None) -> Identity | None:
    """None unless they are native and bare, and all run one env that `make` gives for keywords in JSON's types.

    `hint` is what the caller made them from, which is tried last. Only so is another suite's env found.
    """
    if not isinstance(envs, NativeVectorEnv) or envs.per_env or envs.template.randomize is not None:
        return None
    env = envs.template.env
    candidates = sorted(((env_id, _changes(env_id, env)) for env_id in _ids_of(env)), key=lambda each: len(each[1]))
    for env_id, parameters in [*candidates, *filter(None, [hint])]:
        try:
            identity = Identity(env_id, json.loads(json.dumps(dict(parameters))))
            if make(env_id, **identity.parameters) == env:  # An env is a value, so this proves it.
                return identity
        except Exception:  # A user's class may refuse its keywords in any way.
            continue
    return None


def _ids_of(env: Env) -> Iterator[str]:
    """An id of the user's own would mean nothing to a program that has not registered it, so its class is named."""
    name, fields = f"{type(env).__module__}:{type(env).__qualname__}", field_values(env)
    if not name.startswith("jaxenv."):
        yield name
        return
    for env_id, entry in REGISTRY.items():
        if entry.name == name and all(by_value(fields.get(each)) == by_value(x) for each, x in entry.defaults.items()):
            yield env_id


def _changes(env_id: str, env: Env) -> dict[str, Any]:
    try:
        usual = field_values(make(env_id))
    except Exception:  # It needs keywords.
        return field_values(env)
    return {
        name: x for name, x in field_values(env).items() if name not in usual or by_value(x) != by_value(usual[name])
    }
