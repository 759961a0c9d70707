"""A model as run folders store it, in MuJoCo's words. docs/formats.md describes it.

The keys never change. When a field of model.py is renamed, change its name in `FIELDS`. A new field gets a new key,
and a default that gives the physics of the models that were stored without it.
"""

import operator
import typing
from types import NoneType, UnionType
from typing import Any

import numpy as np

from jaxenv.core.stored import UnknownFormat
from jaxenv.physics.mujoco import model
from jaxenv.physics.mujoco.model import actuation, visuals

VERSION = 2


def _same(names: str) -> dict[str, str]:
    """Keys that are their fields' names."""
    return {name: name for name in names.split()}


_POSE = {"xpos": "position", "xquat": "orientation"}
# For each stored key, the field that it holds, or the several that it holds as a list.
FIELDS: dict[type, dict[str, str]] = {
    model.Model: {
        "timestep": "timestep",
        "rk4": "runge_kutta",
        "gravity": "gravity",
        "density": "density",
        "viscosity": "viscosity",
        "clampctrl": "clamps_controls",
        "eulerdamp": "implicit_dampers",
        "implicit_actuators": "implicit_servos",
        "flat_cones": "flat_cones",
        "bodies": "bodies",
        "joints": "joints",
        "geoms": "geoms",
        "surfaces": "surfaces",
        "pairs": "pairs",
        "actuators": "actuators",
        "sites": "sites",
        "tendons": "tendons",
        "sensors": "sensors",
        "keyframes": "keyframes",
        "impratio": "impratio",
        "fricmix": "fricmix",
        "early_stop": "early_stop",
        "hfields": "heightfields",
        "meshes": "meshes",
        "without_effect": "without_effect",
        "elliptic": "elliptic_cones",
        "equalities": "equalities",
        "noslip": "noslip",
        "visuals": "visuals",
    },
    model.HeightField: {"size": "size", "shape": "shape", "data": "data"},
    model.Geom: {
        "name": "name",
        "type": "kind",
        "body": "body",
        **_POSE,
        "size": "size",
        "rgba": "color",
        "friction": "friction",
        "turning_friction": "turning_friction",
        "hfield": "heightfield",
        "group": "group",
        "transparent": "is_transparent",
        "mesh": "mesh",
    },
    model.Mesh: {"vert": "vertices", "polynormal": "normals", "polyvertnum": "face_sizes", "polyvert": "face_vertices"},
    model.Actuator: {
        "joint": "joint",
        "tendon": "tendon",
        "gear": "gears",
        "ctrlrange": "lowest highest",
        "gain": "gain",
        "biasprm": "bias",
        "forcerange": "force_range",
        "act": "activation",
        "gain_slopes": "gain_slopes",
        "sites": "sites",
        "jointinparent": "in_parent",
        "period": "period",
        "simple": "on_simple_body",
    },
    actuation.Activation: {
        "dyntype": "kind",
        "timeconst": "time_constant",
        "actrange": "range",
        "actearly": "is_early",
    },
    model.Site: {"name": "name", "body": "body", "xpos": "position", "size": "size", "xquat": "orientation"},
    actuation.Waypoint: {"type": "kind", "objid": "subject", "prm": "parameter"},
    model.Tendon: {
        "joints": "joints",
        "coef": "weights",
        "sites": "sites",
        "stiffness": "stiffness",
        "springlength": "slack",
        "damping": "damping",
        "limit": "limit",
        "frictionloss": "friction_loss",
        "path": "path",
        "cable": "is_cable",
        "sidesites_of_3": "sides_by_half_plane",
        "forcerange": "force_range",
        "simple": "on_simple_body",
    },
    model.Keyframe: {"name": "name", "qpos": "qpos", "qvel": "qvel", "ctrl": "ctrl", "act": "act"},
    model.NoSlip: {"iterations": "iterations", "least_improvement": "least_improvement"},
    model.EarlyStop: {
        "iterations": "iterations",
        "ls_iterations": "ls_iterations",
        "warmstart": "has_warm_start",
        "island": "has_islands",
    },
    model.Body: {
        "name": "name",
        "parent": "parent",
        **_POSE,
        "xipos": "center",
        "xiquat": "principal_axes",
        "mass": "mass",
        "inertia": "moments",
        "only_slides": "only_slides",
        "mocap": "is_mocap",
        "gravcomp": "gravcomp",
    },
    model.Joint: {
        "name": "name",
        "type": "kind",
        "body": "body",
        "xanchor": "anchor",
        "xaxis": "axis",
        "ref": "reference",
        "armature": "armature",
        "damping": "damping",
        "stiffness": "stiffness",
        "springref": "spring_rest",
        "limit": "limit",
        "frictionloss": "friction_loss",
        "forcerange": "force_range",
        "unenforced_range": "unenforced_range",
        "actuatorgravcomp": "actuator_gravcomp",
    },
    model.Surface: {"solver": "solparam", "friction": "friction", "gap": "gap", "turning_friction": "turning_friction"},
    model.Equality: {
        "type": "kind",
        "objid": "subjects",
        "solver": "solparam",
        "polycoef": "polycoef",
        "xanchor": "anchors",
        "xquat": "orientations",
        "torquescale": "torquescale",
    },
    model.Pair: {
        "geom1": "first",
        "geom2": "second",
        "surface": "surface",
        "leader": "leader",
        "explicit": "is_explicit",
    },
    model.Sensor: {
        "name": "name",
        "type": "kind",
        "size": "size",
        "objid": "subject",
        "frame": "place",
        "ref": "reference",
        "cutoff": "cutoff",
        "refusal": "refusal",
        "data": "data",
        "contacts": "query",
    },
    model.ContactQuery: {"geoms1": "first", "geoms2": "second", "reduce": "reduce", "num": "num"},
    model.Limit: {"range": "lower upper", "solver": "solparam"},
    model.FrictionLoss: {"force": "force", "solver": "solparam"},
    model.SolverParameters: {
        "stiffness": "stiffness",
        "damping": "damping",
        "solimp": "least_impedance most_impedance width midpoint power",
        "margin": "margin",
    },
    visuals.Visuals: {
        **_same("settings geoms sites tendons cameras lights materials textures meshes"),
        "whole": "is_whole",
    },
    visuals.Settings: {
        **_same("extent center azimuth elevation fovy headlight znear zfar haze haze_rgb limit_rgb"),
        **_same("shadowclip shadowscale numslices multisample"),
        "orthographic": "is_orthographic",
    },
    visuals.Shape: {
        **_same("name body size pos quat rgba material data"),
        "type": "kind",
        "shown": "is_shown",
        "castshadow": "casts_shadow",
    },
    visuals.Cord: {**_same("width rgba material hanging_length"), "shown": "is_shown"},
    visuals.Mount: _same("body mode target"),
    visuals.Camera: {**_same("name mount pos quat fovy edges"), "orthographic": "is_orthographic"},
    visuals.Light: {
        **_same("name mount pos dir ambient diffuse specular cutoff exponent attenuation"),
        "type": "kind",
        "castshadow": "casts_shadow",
    },
    visuals.Material: _same("rgba emission specular shininess reflectance texture texrepeat texuniform"),
    visuals.Texture: {**_same("pixels pattern"), "type": "kind", "srgb": "is_srgb"},
    visuals.Pattern: _same("builtin width height rgb1 rgb2 mark markrgb random"),
    visuals.Triangles: {
        "vert": "vertices",
        "face": "faces",
        "normal": "normals",
        "facenormal": "face_normals",
        "texcoord": "texcoords",
        "facetexcoord": "face_texcoords",
    },
}


def to_stored(value: Any) -> Any:
    """A model, or a part of one, as dicts and lists. A height field, a mesh or an image becomes NumPy's arrays."""
    if isinstance(value, bytes):
        return np.frombuffer(value, np.float32)
    if isinstance(value, visuals.Array):
        return value.numpy()
    if type(value) in FIELDS:
        fields = FIELDS[type(value)]
        return {key: to_stored(operator.attrgetter(*names.split())(value)) for key, names in fields.items()}
    return list(map(to_stored, value)) if isinstance(value, tuple) else value


def from_stored(stored: Any, kind: Any = model.Model) -> Any:
    if isinstance(kind, UnionType):
        (kind,) = set(typing.get_args(kind)) - {NoneType}
    if kind is visuals.Array and stored is not None:
        return visuals.Array.of(stored)
    if kind is bytes:
        return np.asarray(stored, np.float32).tobytes()
    if isinstance(stored, list):
        return tuple(from_stored(part, typing.get_args(kind)[0]) for part in stored)
    if not isinstance(stored, dict):
        return stored
    kinds, values = model.field_types(kind), dict[str, Any]()
    for key, value in stored.items():
        if key not in FIELDS[kind]:
            raise UnknownFormat(f"a model with {key!r}, which this jaxenv does not know")
        names = FIELDS[kind][key].split()
        values.update(zip(names, value if len(names) > 1 else [value], strict=True))
    return kind(**{name: from_stored(value, kinds[name]) for name, value in values.items()})
