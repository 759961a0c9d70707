"""The eyes of a frame: the camera, its image in the mirror, and the lights that cast shadows."""

import math
from typing import Any

from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3, X, Y, Z
from jaxenv.render.raytrace.arithmetic import unit
from jaxenv.render.raytrace.plan import Eye, Lamp, Layer, Plan, Rectangle
from jaxenv.render.raytrace.scene import Light
from jaxenv.render.raytrace.sights import Viewer

_WIDEST_SHADOWS = 80.0  # Degrees from a spotlight's axis.


def eyes_of(plan: Plan, mat: Any, lights: Any, mirror: Any) -> tuple[list[Viewer], list[Layer]]:
    """The world's origin is at the camera.

    Each light has the fields of a `Lamp`. The mirror is a point on it, its normal and its reflectance.
    """
    camera, lamps = Eye(Vec3(), axes_of(mat)), []
    for light, fields in zip(plan.lights, lights, strict=True):
        lamp = Lamp(*(Vec3(*each) for each in fields))
        lamps.append(lamp._replace(direction=camera.axes.z if light.kind == "headlight" else unit(lamp.direction)))
    eyes, layers = [camera], [_layer(camera, (Z, plan.znear), lamps, 1.0)]
    if mirror is not None:
        point, normal = Vec3(*mirror[0]), Vec3(*mirror[1])
        image = Eye(normal * (2 * normal.dot(point)), Axes(*(x - normal * (2 * normal.dot(x)) for x in camera.axes)))
        eyes.append(image)
        layers.append(_layer(image, (image.axes.undo(normal), normal.dot(point - image.origin)), lamps, mirror[2]))
    _, left, right_edge, bottom, top, is_orthographic = plan.lens
    window = Rectangle(left, right_edge, -top, -bottom)
    viewers = [Viewer(eye, window, float(is_orthographic), plan.znear, plan.zfar) for eye in eyes]
    casting = [_viewer_at(plan, plan.lights[i], lamps[i]) for i in plan.shadow_lights]
    return viewers + casting, layers


def axes_of(mat: Any) -> Axes:
    """Those of a camera's eye, from the rows of its rotation matrix."""
    right, up, back = (Vec3(*column) for column in zip(*mat, strict=True))
    return Axes(right, -up, -back)


def _layer(eye: Eye, clip: tuple[Vec3, Scalar], lamps: list[Lamp], brightness: Scalar) -> Layer:
    seen = (x._replace(pos=eye.axes.undo(x.pos - eye.origin), direction=eye.axes.undo(x.direction)) for x in lamps)
    return Layer(clip, tuple(seen), eye.axes, brightness)


def _viewer_at(plan: Plan, light: Light, lamp: Lamp) -> Viewer:
    """Its window is the square that MuJoCo's shadow map covers. Nothing outside it is in shadow."""
    ahead = lamp.direction
    side = ahead.cross(X)
    side = unit(side.unless(side.dot(side) <= 0.01, ahead.cross(Y)))
    spread = math.tan(math.radians(min(light.cutoff * plan.shadow_scale, _WIDEST_SHADOWS)))
    half = plan.shadow_clip if light.kind == "directional" else spread
    eye = Eye(lamp.pos, Axes(side, ahead.cross(side), ahead))
    return Viewer(eye, Rectangle(-half, half, -half, half), float(light.kind == "directional"), plan.znear, plan.zfar)
