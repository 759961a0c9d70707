"""What a task changes in its pictures."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenv.physics.mujoco.model import Numbers
from jaxenv.physics.mujoco.model.visuals import SIMPLE_KINDS, Shape

_NUM_SIZES = {"sphere": 1, "capsule": 2, "cylinder": 2, "ellipsoid": 3, "box": 3, "plane": 3}


class Marker(NamedTuple):
    """A shape that a task adds to its pictures, such as a target. Its fields are those of a geom in MJCF.

    Attributes:
        type: "sphere", "capsule", "cylinder", "box" or "ellipsoid".
        size: Up to three numbers.
        pos: Its place in the world. Only this field may be traced.
        quat: Its orientation, with w first.
        rgba: Its colour.
    """

    type: str
    size: Numbers
    pos: Any
    quat: Numbers = (1.0, 0.0, 0.0, 0.0)
    rgba: Numbers = (0.8, 0.25, 0.25, 1.0)


class Staging(NamedTuple):
    """What a task changes in the pictures of one state, for every camera. `MujocoEnv.staging` gives it.

    The mappings go by the parts' names. Places and heights may be traced, and sizes may not.

    Attributes:
        markers: Shapes to add.
        hide: The names of geoms and sites to leave out.
        geom_xpos: Other places in the world for some geoms.
        site_xpos: The same for sites.
        light_xpos: The same for lights.
        geom_size: Other sizes for some geoms, each of up to three numbers.
        site_size: The same for sites.
        hfield_data: Other heights for the height fields.
        extent: Another `stat.extent`, which scales the near and far planes and the reach of shadows.
        lookat: The point that the free camera looks at.
        lags: Whether to show the pose that `MjData` has just after `mj_step`, which is one physics step old.
    """

    markers: Sequence[Marker] = ()
    hide: Collection[str] = ()
    geom_xpos: Mapping[str, Any] = {}
    site_xpos: Mapping[str, Any] = {}
    light_xpos: Mapping[str, Any] = {}
    geom_size: Mapping[str, Numbers] = {}
    site_size: Mapping[str, Numbers] = {}
    hfield_data: Any = None
    extent: float | None = None
    lookat: Any = None
    lags: bool = False


def shape_at_origin(marker: Marker) -> Shape:
    if marker.type not in SIMPLE_KINDS or np.shape(marker.pos) != (3,):
        raise ValueError(f"A marker needs a type from {SIMPLE_KINDS} and three numbers as pos, but is {marker}.")
    quat, rgba = (tuple(map(float, x)) for x in (marker.quat, marker.rgba))
    return resized(Shape("", marker.type, 0, (0.0, 0.0, 0.0), quat=quat, rgba=rgba), marker.size)


def resized(shape: Shape, size: Numbers) -> Shape:
    """The numbers that are not given stay as they are."""
    if shape.kind not in _NUM_SIZES:
        raise ValueError(f"The {shape.kind} {shape.name!r} cannot be resized. Change it in the model's XML file.")
    count, whole = _NUM_SIZES[shape.kind], (*map(float, size), *shape.size[len(size) :])
    if len(whole) > 3 or not all(x > 0 for x in whole[: 0 if shape.kind == "plane" else count]):
        raise ValueError(f"A {shape.kind}'s size needs {count} positive numbers, and at most 3, but is {size}.")
    return shape._replace(size=whole)
