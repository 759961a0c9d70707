"""A MuJoCo model and its pose, as the shapes and the camera of the ray tracer."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.lax import stop_gradient

from jaxenv.physics.kernel import as_floats, physics_kernel
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.model import WORLD, Geom, Model, Numbers
from jaxenv.physics.mujoco.smooth.kinematics import Frame, link_frames, placed
from jaxenv.physics.mujoco.smooth.tree import tree_of
from jaxenv.render import raytrace

_LEAST_TILE = 1 / 16  # In metres. Finer ones flicker.


class Camera(NamedTuple):
    """The angles are in degrees, and mean what MuJoCo's do."""

    azimuth: float
    elevation: float
    distance: float | None  # None fits the model in.
    center: Numbers | None = None  # What it looks at. None follows the first tree, if that can travel.


def draw(model: Model, qpos: jax.Array, camera: Camera, size: tuple[int, int], shift: Any = None) -> jax.Array:
    """The model in this pose. `shift` moves its last geom."""
    radius = _extent(model)[1]
    distance = camera.distance or 1.25 * radius / math.sin(raytrace.FIELD_OF_VIEW / 2)
    floor = max((geom.position[2] for geom in model.geoms if _is_floor(geom)), default=None)
    tile = 2.0 ** round(math.log2(max(radius / 2, _LEAST_TILE)))
    scene = raytrace.Scene(tuple(map(_shape, _visible(model))), floor, tile)
    poses = raytrace.Poses(*physics_kernel(_poses, model, camera.center)(*as_floats(stop_gradient((qpos, shift)))))
    return raytrace.draw(scene, poses, raytrace.Camera(camera.azimuth, camera.elevation, distance), size)


def _visible(model: Model) -> list[Geom]:
    """Meshes are not drawn, so the hidden geoms of a model that has any stand in for them."""
    has_meshes = any(geom.kind == "mesh" for geom in model.geoms)
    return [geom for geom in model.geoms if geom.kind in raytrace.KINDS and (geom.color[3] or has_meshes)]


def _is_floor(geom: Geom) -> bool:
    return geom.kind == "plane" and math.hypot(*geom.orientation[1:3]) < 1e-6


def _shape(geom: Geom) -> raytrace.Shape:
    return raytrace.Shape(geom.kind, geom.size, geom.color[:3])


@functools.lru_cache(32)
def _extent(model: Model) -> tuple[np.ndarray, float]:
    """The centre and the radius of a ball around all that moves, in the reference pose."""
    moving = [geom for geom in _visible(model) if model.joint_that_carries(geom.body) != WORLD]
    if not moving:
        return np.array(model.joints[0].anchor), 1.0
    corners = np.array([np.add(geom.position, sign * _shape(geom).reach) for geom in moving for sign in (-1, 1)])
    center = (corners.min(axis=0) + corners.max(axis=0)) / 2
    return center, max(math.dist(geom.position, center) + _shape(geom).reach for geom in moving)


def _poses(model: Model, center: Numbers | None, qpos: list[Scalar], shift: Any) -> tuple[list[Any], ...]:
    """The fields of `raytrace.Poses`."""
    tree, target = tree_of(model), Vec3(*(center or _extent(model)[0].tolist()))
    frames = link_frames(tree, qpos)
    geoms = [(placed(tree, frames, geom), frames[tree.link_of[geom.body]]) for geom in _visible(model)]
    if shift is not None:
        geoms[-1] = geoms[-1][0], Frame(origin=Vec3(*shift))
    if center is None and tree.links[0].moves_base:
        centers = [at.center + frame.origin for at, frame in geoms if frame.base is frames[0].base] or [Vec3()]
        target = frames[0].base + sum(centers, Vec3()) * (1 / len(centers))
    offsets = [list(at.center + frame.origin + (frame.base - target)) for at, frame in geoms]
    return list(target), offsets, [list(map(list, at.axes)) for at, _ in geoms]
