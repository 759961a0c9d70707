"""What someone who has only an export of a run must know of its policy and its task."""

import dataclasses
import inspect
import math
import warnings
from typing import Any

from jaxenv.core.registry import REGISTRY
from jaxenv.core.struct import field_values
from jaxenv.training.runs.arrays import Arrays
from jaxenv.training.runs.assets import maker
from jaxenv.training.runs.spec import RunSpec, to_json


def of_policy(spec: RunSpec, arrays: Arrays, index: int) -> dict[str, Any]:
    stored = to_json(dataclasses.replace(spec, asset=None))
    steps = int(arrays["iteration"][index]) * spec.steps_per_iteration
    of_run = {name: stored[name] for name in ("env_id", "parameters", "network")}
    return of_run | {"seed": spec.seeds[index], "settings": spec.settings[index], "env_steps": steps}


def of_task(spec: RunSpec) -> tuple[dict[str, Any], str]:
    """How the policy met its env, and the env's docstring."""
    if spec.env_id not in REGISTRY or spec.bridged:  # The env may need code that is not at hand.
        return _preprocessing(spec), ""
    env = maker(spec.asset)(spec.env_id, **spec.parameters)
    return _preprocessing(spec) | _of_env(env, spec), inspect.getdoc(env) or ""


def warn_of_wrappers(spec: RunSpec) -> None:
    if spec.env_id is None and any(name.startswith("envs.envs.") for name in spec.env_fields):
        warnings.warn(
            "This run was trained on envs with wrappers, which the file does not hold. Give it observations as those "
            "wrappers did, with the statistics of any NormalizeObservation, and treat its actions as they did.",
            stacklevel=3,
        )


def _preprocessing(spec: RunSpec) -> dict[str, Any]:
    if spec.pixels is None:
        return {"action_repeat": spec.action_repeat}
    pixels = {name: getattr(spec.pixels, name) for name in ("size", "frame_stack", "camera", "grayscale")}
    return {"action_repeat": spec.action_repeat, "pixels": pixels}


def _of_env(env: Any, spec: RunSpec) -> dict[str, Any]:
    about: dict[str, Any] = {"env_fields": {name: x for name, x in field_values(env).items() if _is_plain(x)}}
    if hasattr(env, "dt"):
        about["seconds_per_action"] = float(env.dt) * spec.action_repeat
    if hasattr(env, "get_action_meanings"):
        about["action_meanings"] = env.get_action_meanings()
    if hasattr(getattr(env, "robot", None), "standing_angles"):  # A walking task, whose actions are relative to a pose.
        about["action_meanings"] = list(env.robot.joint_names)
        about["standing_angles"] = env.robot.standing_angles.tolist()
    return about


def _is_plain(value: Any) -> bool:
    """JSON has no infinity."""
    if isinstance(value, tuple | list):
        return type(value) in (tuple, list) and all(map(_is_plain, value))
    return isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
