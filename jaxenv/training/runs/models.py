"""The MuJoCo model that a run holds, since the file that it came from may change or go."""

import functools
import json
import math
import zlib
from collections.abc import Callable
from typing import Any

import jax

from jaxenv.core.env import Env
from jaxenv.core.registry import make
from jaxenv.core.vector import VectorEnv
from jaxenv.physics.mujoco.model import Model, from_json, to_json

__all__ = ["Model"]  # So that no other file here imports physics.

KEYWORD = "xml_file"
MODEL_VERSION = 1


def own_model(envs: Env | VectorEnv) -> Model | None:
    """The model of the MuJoCo task in `envs`, unless there is none, or it is a built-in task's default."""
    env: Any = next(filter(_has_model, jax.tree.leaves(envs, _has_model)), None)
    is_built_in = type(env).__module__.startswith("jaxenv.")
    if env is None or (is_built_in and env.xml_file == getattr(type(env), KEYWORD, None)):
        return None
    model: Model = env._model
    return model


def maker(model: Model | None) -> Callable[..., Env]:
    """A function like `make`, in whose envs the model takes the place of the file."""
    return make if model is None else functools.partial(_make_with_model, model)


def _make_with_model(model: Model, env_id: str, /, **parameters: Any) -> Env:
    try:
        return make(env_id, **{**parameters, KEYWORD: model})
    except TypeError:  # The id is that of a function which finds the file itself.
        env = make(env_id, **parameters)
        return env.replace(**{KEYWORD: model}) if _has_model(env) else env


def same_model(a: Model | None, b: Model | None) -> bool:
    """Up to the rounding by which two builds of MuJoCo may differ, and to the fields that an older run lacks."""
    if a and b and any(geom.friction is None for geom in (*a.geoms, *b.geoms)):
        a, b = _without_later_fields(a), _without_later_fields(b)
    (ours, our_form), (theirs, their_form) = jax.tree.flatten(a), jax.tree.flatten(b)
    forms: list[object] = [our_form, their_form]
    return forms[0] == forms[1] and all(map(_same_value, ours, theirs))


def model_to_json(model: Model | None) -> dict[str, Any] | None:
    if model is None:
        return None
    # A motor without limits has infinite ones, which strict JSON has no number for.
    fields = json.loads(json.dumps(to_json(model)), parse_constant=lambda text: {"float": text})
    return {"format_version": MODEL_VERSION, "fields": fields}


def checksum(model: Model | None) -> str | None:
    return model and f"{zlib.crc32(json.dumps(model_to_json(model)).encode()):08x}"


def model_from_json(stored: dict[str, Any] | None) -> Model | None:
    if stored is None:
        return None
    fields = json.loads(json.dumps(stored["fields"]), object_hook=lambda x: float(x["float"]) if "float" in x else x)
    model: Model = from_json(dict(fields))
    return model


def _without_later_fields(model: Model) -> Model:
    geoms = tuple(geom._replace(friction=None) for geom in model.geoms)
    joints = tuple(joint._replace(unenforced_range=None) for joint in model.joints)
    return model._replace(geoms=geoms, joints=joints, sites=tuple(site._replace(size=None) for site in model.sites))


def _has_model(node: Any) -> bool:
    return isinstance(node, Env) and KEYWORD in node.__dataclass_fields__ and hasattr(type(node), "_model")


def _same_value(a: Any, b: Any) -> bool:
    return math.isclose(a, b, abs_tol=1e-12) if isinstance(a, float) and isinstance(b, float) else bool(a == b)
