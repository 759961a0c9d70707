"""Drawing a model by tracing rays in a kernel. Places are from the point that the camera looks at."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.kernels import lanewise
from jaxenv.kernels.records import blank, choose_among, read, repeat, table, write
from jaxenv.physics.math.rays import SHAPES, Ray, as_shape
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Vec3, X, Z
from jaxenv.physics.math.vectors import choose, clamp
from jaxenv.physics.mujoco.model import WORLD, Geom, Model, Numbers
from jaxenv.physics.mujoco.smooth.kinematics import Frame, Placed, link_frames, placed
from jaxenv.physics.mujoco.smooth.tree import tree_of

_FIELD_OF_VIEW = math.radians(35)
_RUN = 20  # Pixels of a row that one lane draws. Its neighbours draw the rows below, and so meet the same geoms.
_TO_SUN = Vec3(0.35, -0.45, 0.82).direction(Z)
_SKY, _HAZE = Vec3(0.62, 0.76, 0.92), Vec3(0.9, 0.93, 0.97)
_LEAST_TILE = 1 / 16  # In metres. Finer ones flicker.
_TILES = Vec3(0.8, 0.83, 0.87), Vec3(0.62, 0.67, 0.74)


class Camera(NamedTuple):
    """The angles are in degrees, and mean what MuJoCo's do."""

    azimuth: float
    elevation: float
    distance: float | None  # None fits the model in.
    center: Numbers | None = None  # What it looks at. None follows the first tree, if that can travel.


class _Solid(NamedTuple):
    at: Placed
    size: Vec3
    reach: Scalar
    color: Vec3


class _Hit(NamedTuple):
    distance: Scalar
    normal: Vec3
    color: Vec3


def draw(model: Model, qpos: jax.Array, camera: Camera, size: tuple[int, int], shift: Any = None) -> jax.Array:
    """`shift` moves the model's last geom."""
    (height, width), num_runs = size, math.ceil(size[1] / _RUN)
    (scene,) = lanewise(_scene, qpos, shift, static=(model, camera.center))

    def run(first_pixel: ArrayLike) -> jax.Array:
        return lanewise(_draw_run, scene, first_pixel, static=(model, camera, size))[0].values[:, 0]

    runs = jax.vmap(run)(np.indices((num_runs, height)).reshape(2, -1).T * np.array([[_RUN, 1]]))
    packed = runs.reshape(num_runs, height, _RUN).swapaxes(0, 1).reshape(height, -1)[:, :width].astype(jnp.int32)
    return jnp.stack([packed >> 16, packed >> 8, packed], axis=-1).astype(jnp.uint8)


def _visible(model: Model) -> list[Geom]:
    """Meshes are not drawn, so the hidden geoms of a model that has any stand in for them."""
    has_meshes = any(geom.kind == "mesh" for geom in model.geoms)
    return [geom for geom in model.geoms if geom.kind in (*SHAPES, "sphere") and (geom.color[3] or has_meshes)]


def _is_floor(geom: Geom) -> bool:
    return geom.kind == "plane" and math.hypot(*geom.orientation[1:3]) < 1e-6


def _reach(geom: Geom) -> float:
    return {"sphere": geom.size[0], "capsule": sum(geom.size[:2])}.get(geom.kind, math.hypot(*geom.size))


@functools.lru_cache(32)
def _extent(model: Model) -> tuple[np.ndarray, float]:
    """The centre and the radius of a ball around all that moves, in the reference pose."""
    moving = [geom for geom in _visible(model) if model.joint_that_carries(geom.body) != WORLD]
    if not moving:
        return np.array(model.joints[0].anchor), 1.0
    corners = np.array([np.add(geom.position, sign * _reach(geom)) for geom in moving for sign in (-1, 1)])
    center = (corners.min(axis=0) + corners.max(axis=0)) / 2
    return center, max(math.dist(geom.position, center) + _reach(geom) for geom in moving)


def _scene(
    model: Model, center: Numbers | None, qpos: list[Scalar], shift: Any
) -> tuple[tuple[Vec3, tuple[Placed, ...]]]:
    """What the camera looks at, and the geoms."""
    tree, target = tree_of(model), Vec3(*(center or _extent(model)[0].tolist()))
    frames = link_frames(tree, qpos)
    geoms = [(placed(tree, frames, geom), frames[tree.link_of[geom.body]]) for geom in _visible(model)]
    if shift is not None:
        geoms[-1] = geoms[-1][0], Frame(origin=Vec3(*shift))
    if center is None and tree.links[0].moves_base:
        centers = [at.center + frame.origin for at, frame in geoms if frame.base is frames[0].base] or [Vec3()]
        target = frames[0].base + sum(centers, Vec3()) * (1 / len(centers))
    return ((target, tuple(at._replace(center=at.center + x.origin + (x.base - target)) for at, x in geoms)),)


def _draw_run(model: Model, camera: Camera, size: tuple[int, int], scene: Any, first: list[Scalar]) -> tuple[Any]:
    """Each pixel is the mean of four rays, as one float that holds its three bytes."""
    world = _World(model, *scene)
    distance = camera.distance or 1.25 * _extent(model)[1] / math.sin(_FIELD_OF_VIEW / 2)
    turn, tilt = math.radians(camera.azimuth), math.radians(camera.elevation)
    ahead = Vec3(math.cos(turn) * math.cos(tilt), math.sin(turn) * math.cos(tilt), math.sin(tilt))
    right, spacing = Vec3(math.sin(turn), -math.cos(turn)), 2 * math.tan(_FIELD_OF_VIEW / 2) / min(size)

    def pixel(i: Any, pixels: jax.Array) -> jax.Array:
        def add_ray(n: Any, total: Vec3) -> Vec3:
            x = first[0] + i + where(n & 1 == 1, 0.75, 0.25) - size[1] / 2
            y = first[1] + where(n & 2 == 2, 0.75, 0.25) - size[0] / 2
            direction = (ahead + right * (x * spacing) + ahead.cross(right) * (y * spacing)).direction(X)
            return total + world.color_along(Ray(ahead * -distance, direction), distance)

        red, green, blue = (jnp.round(clamp(x * (255 / 4), 0, 255)) for x in repeat(4, add_ray, Vec3()))
        return write(pixels, i, (red * 256 + green) * 256 + blue)

    return (list(jnp.unstack(repeat(_RUN, pixel, blank(0.0, _RUN)))),)


class _World:
    def __init__(self, model: Model, target: Vec3, places: tuple[Placed, ...]) -> None:
        by_kind: dict[str, list[_Solid]] = {}
        for geom, at in zip(_visible(model), places, strict=True):
            kind, size = as_shape(geom.kind, geom.size)
            by_kind.setdefault(kind, []).append(_Solid(at, size, _reach(geom), Vec3(*geom.color[:3])))
        self._solids = {kind: (len(solids), table(solids)) for kind, solids in by_kind.items()}
        self._floor = max((geom.position[2] for geom in model.geoms if _is_floor(geom)), default=None)
        self._target, self._tile = target, 2.0 ** round(math.log2(max(_extent(model)[1] / 2, _LEAST_TILE)))

    def color_along(self, ray: Ray, camera_distance: float) -> Vec3:
        distance, normal, color = self._first_hit(ray, self._on_floor(ray))
        normal, fog = normal.direction(Z), clamp((distance / camera_distance - 1.2) / 2.5, 0, 1)
        to_sun = Ray(ray.at(jnp.minimum(distance, 9 * camera_distance)) + normal * (1e-4 * camera_distance), _TO_SUN)
        is_lit = self._first_hit(to_sun, _Hit(math.inf, Z, Vec3())).distance == math.inf
        sunlight = where(is_lit, jnp.maximum(normal.dot(_TO_SUN), 0), 0.0)
        gleam = jnp.maximum(normal.dot((_TO_SUN - ray.direction).direction(Z)), 0) ** 32 * sunlight * 0.25
        lit = color * (0.45 + 0.12 * normal.z - 0.12 * normal.dot(ray.direction) + 0.5 * sunlight) + Vec3(*[gleam] * 3)
        sky = _mixed(_HAZE, _SKY, clamp(3 * ray.direction.z, 0, 1))
        return _mixed(lit, sky, fog * (2 - fog))

    def _on_floor(self, ray: Ray) -> _Hit:
        if self._floor is None:
            return _Hit(math.inf, Z, Vec3())
        distance = (self._floor - self._target.z - ray.start.z) / ray.direction.z
        x, y, _ = (ray.at(distance) + self._target) * (1 / self._tile)
        half = (jnp.floor(x) + jnp.floor(y)) / 2
        return _Hit(where(distance > 0, distance, math.inf), Z, _TILES[0].unless(half > jnp.floor(half), _TILES[1]))

    def _first_hit(self, ray: Ray, hit: _Hit) -> _Hit:
        for kind, (count, solids) in self._solids.items():
            hit = _nearer_among(kind, count, solids, ray, hit)
        return hit


def _nearer_among(kind: str, count: int, solids: _Solid, ray: Ray, hit: _Hit) -> _Hit:
    def passes_near(i: Any) -> Scalar:
        miss = (read(solids.at.center, i) - ray.start).cross(ray.direction)
        return miss.dot(miss) < read(solids.reach, i) ** 2

    def nearer(n: Any, hit: _Hit) -> _Hit:
        (center, axes), size, _, color = read(solids, read(near.indices, n))
        distance, normal = SHAPES[kind](Ray(axes.undo(ray.start - center), axes.undo(ray.direction)), size)
        return choose(distance < hit.distance, _Hit(distance, axes.apply(normal), color), hit)

    near = choose_among(count, passes_near)
    return repeat(near.size, nearer, hit)


def _mixed(first: Vec3, second: Vec3, share: Scalar) -> Vec3:
    return first + (second - first) * share
