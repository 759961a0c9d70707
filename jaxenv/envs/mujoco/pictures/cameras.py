"""Which camera takes a picture, and through what lens."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxenv.core.arguments import checked_count
from jaxenv.envs.mujoco.pictures.looks import bounds
from jaxenv.physics.math.space import Quaternion, X, Z
from jaxenv.physics.mujoco.model import Model, Numbers
from jaxenv.physics.mujoco.model.visuals import Camera, Mount, Visuals
from jaxenv.physics.mujoco.smooth.tree import tree_of
from jaxenv.physics.mujoco.visualization.poses import FREE
from jaxenv.render import raytrace

FREE_CAMERA = -1
_FROM_THE_SIDE = 115.0, -14.0  # The azimuth and the elevation from which a robot is followed.
_MARGIN = 1.15  # Around a model that is fitted in.


class Steering(NamedTuple):
    """What is set of the free camera, with None for the rest. The angles are in degrees."""

    azimuth: Any
    elevation: Any
    distance: Any
    lookat: Any


def camera_id(visuals: Visuals, camera: Any) -> int:
    names = [x.name for x in visuals.cameras]
    if isinstance(camera, str) and camera and camera in names:
        return names.index(camera)
    if (
        isinstance(camera, numbers.Integral)
        and not isinstance(camera, bool)
        and FREE_CAMERA <= int(camera) < len(names)
    ):
        return int(camera)
    listed = "".join(f"{i} or {name!r}, " if name else f"{i}, " for i, name in enumerate(names))
    raise ValueError(
        f"The model has no camera {camera!r}. Its cameras are: {listed}-1 for the free camera. "
        "A <camera> in the model's XML file adds one."
    )


def has_camera(visuals: Visuals, camera: str | int) -> bool:
    return any(camera in (i, x.name) for i, x in enumerate(visuals.cameras))


def free_camera(
    model: Model, visuals: Visuals, steering: Steering, config: Mapping[str, Any] | None
) -> tuple[Camera, Any]:
    """That of `mjv_defaultFreeCamera`, or that which Gymnasium makes of a config, with what it looks at."""
    own = visuals.settings
    usual = Steering(own.azimuth, own.elevation, 1.5 * own.extent, own.center)
    if config is not None:
        if unknown := set(config) - set(Steering._fields):
            raise ValueError(f"free_camera takes the keys {Steering._fields}, but has {sorted(unknown)}.")
        usual = Steering(90.0, -45.0, own.extent, np.median([x.position for x in model.geoms], axis=0))._replace(
            **config
        )
    return _steered(visuals, steering, usual, 0)


def following_camera(model: Model, visuals: Visuals, steering: Steering) -> tuple[Camera, Any]:
    """A free camera that fits the model in. If the first tree can travel, it looks at that and at no fixed point."""
    center, radius = bounds(model, visuals)
    distance = _MARGIN * radius / math.sin(math.radians(visuals.settings.fovy) / 2)
    usual = Steering(*_FROM_THE_SIDE, distance, None if tree_of(model).links[0].moves_base else center)
    return _steered(visuals, steering, usual, model.joints[0].body)


def _steered(visuals: Visuals, steering: Steering, usual: Steering, body: int) -> tuple[Camera, Any]:
    azimuth, elevation, distance, lookat = (b if a is None else a for a, b in zip(steering, usual, strict=True))
    turn = Quaternion.about(Z, math.radians(azimuth - 90)).after(Quaternion.about(X, math.radians(elevation + 90)))
    offset: Numbers = tuple(turn.axes().z * float(distance))
    own = visuals.settings
    return Camera("", Mount(body, FREE), offset, tuple(turn.numbers()), own.fovy, own.is_orthographic), lookat


def lens_of(camera: Camera, size: Any) -> raytrace.Lens:
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise TypeError(f"A picture's size must be its height and width in pixels, such as (84, 84), but is {size!r}.")
    size = checked_count("A picture's height", size[0]), checked_count("A picture's width", size[1])
    if camera.edges is None:
        return raytrace.Lens.from_fovy(size, camera.fovy, camera.is_orthographic)
    left, right, bottom, top = camera.edges
    return raytrace.Lens(size, left, right, bottom, top)
