"""How runs keep MuJoCo tasks. A run holds the user's own model, and needs neither its file nor MuJoCo again."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxenv.core import registry
from jaxenv.core.env import Env
from jaxenv.core.stored import Family, family_of
from jaxenv.envs.mujoco.models import model_for
from jaxenv.physics.mujoco import schema, schema_1
from jaxenv.physics.mujoco.model import Geom, Model
from jaxenv.physics.mujoco.sensors.kinds import INERTIAL


class MujocoFamily(Family[Model]):
    package = "jaxenv.envs.mujoco"
    keyword = "xml_file"
    noun = "model"
    format_version = schema.VERSION
    own_keywords = frozenset(
        {"camera_azimuth", "camera_elevation", "camera_distance", "readings", "max_contacts", "soft_derivatives"}
    )

    def asset_of(self, env: Any) -> Model | None:
        is_default = type(env).__module__.startswith("jaxenv.") and env.xml_file == getattr(type(env), "xml_file", None)
        return None if is_default else model_for(env.xml_file)

    def to_stored(self, asset: Model) -> Any:
        return schema.to_stored(asset)

    def from_stored(self, stored: Any, format_version: int) -> Model:
        model: Model = schema.from_stored(schema_1.as_version_2(stored) if format_version == 1 else stored)
        return model

    def is_same(self, a: Model, b: Model) -> bool:
        """Models are the same up to the rounding by which two builds of MuJoCo may differ."""
        if any(site.orientation is None for site in a.sites + b.sites):
            a, b = map(_as_before_site_orientations, (a, b))
        a, b = map(_with_fixed_sensors, (a, b))
        ours, theirs = schema_1.comparable(schema.to_stored(a), schema.to_stored(b))
        forms: list[object] = [jax.tree.structure(ours), jax.tree.structure(theirs)]
        return forms[0] == forms[1] and jax.tree.all(jax.tree.map(_is_same_value, ours, theirs))

    def make(self, asset: Model, env_id: str, /, **parameters: Any) -> Env:
        try:
            return registry.make(env_id, **{**parameters, "xml_file": asset})
        except TypeError:  # The id is that of a function which finds the file itself.
            env = registry.make(env_id, **parameters)
            return env.replace(xml_file=asset) if family_of(env) == "mujoco" else env

    def current_parameters(
        self, env_id: str, parameters: Mapping[str, Any], env_fields: Mapping[str, str], asset: Model | None
    ) -> dict[str, Any]:
        current = dict(parameters)
        if env_id == "HumanoidStandup-v5" and current.get("uph_cost_weight", 1) != 1:  # It had no effect.
            del current["uph_cost_weight"]
        if not env_id.startswith("dm_control/"):
            return current
        if "frame_skip" in current:
            current["physics_steps"] = current.pop("frame_skip")
        elif asset and "env.frame_skip" in env_fields and "env.physics_steps" not in env_fields:
            usual: Any = registry.make(env_id)
            if asset.timestep != usual._model.timestep:  # Its number of physics steps did not follow the timestep.
                current["physics_steps"] = int(env_fields["env.frame_skip"])
        return current


def _as_before_site_orientations(model: Model) -> Model:
    sites = (x._replace(orientation=None, size=x.size if x.name == "target" else None) for x in model.sites)
    return model._replace(sites=tuple(sites))


def _with_fixed_sensors(model: Model) -> Model:
    """An older run's model does not tell which sensors follow a centre of mass."""

    def fixed(frame: Geom | None) -> Geom | None:
        return frame._replace(kind="sphere") if frame and frame.kind == INERTIAL else frame

    sensors = (x._replace(place=fixed(x.place), reference=fixed(x.reference)) for x in model.sensors)
    return model._replace(sensors=tuple(sensors))


def _is_same_value(a: Any, b: Any) -> bool:
    if isinstance(a, float | np.ndarray) and isinstance(b, float | np.ndarray):
        return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-9, atol=1e-12)
    return bool(a == b)
