"""How runs keep MuJoCo tasks. A run holds the user's own model, and needs neither its file nor MuJoCo again."""

import contextlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxenv.core import registry
from jaxenv.core.env import Env
from jaxenv.core.stored import Family, family_of
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.envs.mujoco.pictures.arrays import VISUAL_ARRAYS
from jaxenv.envs.mujoco.pictures.env import STEERING_FIELDS, CameraEnv
from jaxenv.envs.mujoco.pictures.looks import sketched
from jaxenv.physics.mujoco import schema, schema_1
from jaxenv.physics.mujoco.model import Geom, Model
from jaxenv.physics.mujoco.sensors.kinds import INERTIAL


class MujocoFamily(Family[Model]):
    package = "jaxenv.envs.mujoco"
    keyword = "xml_file"
    noun = "model"
    format_version = schema.VERSION
    picture_keywords = frozenset({"visual_file"})
    own_keywords = frozenset(
        {"camera", *STEERING_FIELDS, "visual_file", *VISUAL_ARRAYS, "readings", "max_contacts", "soft_derivatives"}
    )

    def asset_of(self, env: Any) -> Model | None:
        is_default = type(env).__module__.startswith("jaxenv.") and env.xml_file == getattr(type(env), "xml_file", None)
        return None if is_default and env.visual_file is None else env._source

    def without_pictures(self, asset: Model) -> Model:
        return asset._replace(visuals=asset.visuals and sketched(asset.visuals))

    def to_stored(self, asset: Model) -> Any:
        return schema.to_stored(asset)

    def from_stored(self, stored: Any, format_version: int) -> Model:
        model: Model = schema.from_stored(schema_1.as_version_2(stored) if format_version == 1 else stored)
        return model

    def is_same(self, a: Model, b: Model) -> bool:
        """Models are the same up to the rounding by which two builds of MuJoCo may differ.

        Their visuals count only in a run that observes pictures, which stores them whole.
        """
        if not (_has_whole_visuals(a) and _has_whole_visuals(b)):
            a, b = (x._replace(visuals=None) for x in (a, b))
        if any(site.orientation is None for site in a.sites + b.sites):
            a, b = map(_as_before_site_orientations, (a, b))
        a, b = map(_with_fixed_sensors, (a, b))
        ours, theirs = schema_1.comparable(schema.to_stored(a), schema.to_stored(b))
        forms: list[object] = [jax.tree.structure(ours), jax.tree.structure(theirs)]
        return forms[0] == forms[1] and jax.tree.all(jax.tree.map(_is_same_value, ours, theirs))

    def make(self, asset: Model, env_id: str, /, **parameters: Any) -> Env:
        """A model that was stored without its meshes gets them from the run's files, if those still hold that model."""
        if not _has_whole_visuals(asset):
            with contextlib.suppress(ImportError, OSError, TypeError, ValueError):
                env: Any = registry.make(env_id, **parameters)
                if family_of(env) == "mujoco" and self.is_same(asset, env._source):
                    asset = asset._replace(visuals=env._source.visuals)
        if parameters.pop("visual_file", None) is not None:  # The asset has its geoms.
            with contextlib.suppress(ImportError, OSError, TypeError, ValueError):
                env = registry.make(env_id, **parameters, visual_file=asset.visuals)
                if isinstance(env.xml_file, BuiltIn) and self.is_same(asset, env._source):  # That sets its engine.
                    return env  # type: ignore[no-any-return]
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

    def draws_as_stored(self, env: Any, env_fields: Mapping[str, str]) -> bool:
        """Pictures became MuJoCo's when envs gained `geom_rgba`. Flat ones and a class's own have stayed."""
        is_recent = any(path.endswith(".geom_rgba") for path in env_fields)
        return is_recent or env._is_drawn_flat or type(env).render is not CameraEnv.render

    def current_fields(self, env_fields: Mapping[str, str]) -> dict[str, str]:
        """Before envs had `geom_rgba`, each task had numbers of its own in the free camera's fields."""

        def is_outdated(holder: str, _: str, name: str) -> bool:
            return name in STEERING_FIELDS and f"{holder}.geom_rgba" not in env_fields

        return {path: text for path, text in env_fields.items() if not is_outdated(*path.rpartition("."))}


def _has_whole_visuals(model: Model) -> bool:
    return model.visuals is not None and model.visuals.is_whole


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
