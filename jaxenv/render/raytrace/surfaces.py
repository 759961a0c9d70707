"""Where rays meet each kind of shape, in its own frame."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxenv.kernels.records import ZERO
from jaxenv.physics.math.rays import SHAPES, Ray
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.math.vectors import choose
from jaxenv.render.raytrace import heightfields, meshes
from jaxenv.render.raytrace.arithmetic import between, larger, row_of, unit
from jaxenv.render.raytrace.plan import Beam, Hit, Pixel, Sight, Subject
from jaxenv.render.raytrace.tile import Tile, by_name

MESH_ERROR = 0.2  # In pixels.


def claim(tile: Tile, subject: Subject, pixels: Pixel) -> Pixel:
    """The shape takes each sample in which it is the nearest so far."""
    blocks = tile.blocks_in(subject.sight.outline)

    def as_kind(kind: str, pixels: Pixel) -> Pixel:
        def beam(x: Scalar, pixel: Pixel) -> Beam:
            return _beam(tile, subject.sight, x, pixel.near)

        def take(x: Scalar, pixel: Pixel) -> Pixel:
            return pixel._replace(hits=nearest_hits(tile, kind, subject, beam(x, pixel), pixel.hits))

        if kind != "capsule":
            return tile.update(blocks, take, pixels)
        # A slanted one fills little of its outline.
        return tile.update(tile.choose(blocks, lambda *x: _passes_near(beam(*x), subject.sight), pixels), take, pixels)

    return by_name(tile.plan.kinds, subject.look.kind, as_kind, pixels)


def _beam(tile: Tile, sight: Sight, x: Scalar, near: Scalar) -> Beam:
    offsets, is_orthographic = tile.plan.offsets, tile.plan.lens.is_orthographic
    start, direction = middle = sight.eye.ray(x, tile.y, is_orthographic)
    shifts = [sight.eye.axes.apply(Vec3(*offset)) for offset in offsets]
    rays = [Ray(start + shift, direction) if is_orthographic else Ray(start, direction + shift) for shift in shifts]
    spread = max(math.hypot(*offset) for offset in offsets) * (1.0 if is_orthographic else sight.farthest)
    return Beam(rays, middle, spread, near)


def _passes_near(beam: Beam, sight: Sight) -> Scalar:
    """Whether a ray may meet the endless tube of a capsule."""
    (x, y, _), (dx, dy, _) = beam.middle
    return (x * dy - y * dx) ** 2 <= (sight.size.x + beam.spread) ** 2 * (dx * dx + dy * dy)


def nearest_hits(tile: Tile, kind: str, subject: Subject, beam: Beam, hits: list[Hit]) -> list[Hit]:
    """The hits, with those replaced that this shape hides. A field that is None stays so."""
    if kind == "mesh":
        so_far = [meshes.Meeting(hit.depth, ZERO) for hit in hits]
        meetings = meshes.meet(tile.assets, _root(tile, subject), beam, so_far)
        others = [Hit(depth, triangle=triangle) for depth, triangle in meetings]
    else:
        others = [_meet(tile, kind, subject, ray, beam.near, x.depth) for ray, x in zip(beam.rays, hits, strict=True)]
    return [
        _nearer(a, b._replace(number=subject.shape.astype(np.float32)), beam.near)
        for a, b in zip(hits, others, strict=True)
    ]


def _nearer(old: Hit, new: Hit, near: Scalar) -> Hit:
    is_nearer = (near < new.depth) & (new.depth < old.depth)
    return Hit(*(a if a is None or b is None else choose(is_nearer, b, a) for a, b in zip(old, new, strict=True)))


def _meet(tile: Tile, kind: str, subject: Subject, ray: Ray, near: Scalar, far: Scalar) -> Hit:
    if kind == "plane":
        return Hit(_meet_plane(ray, subject.sight.size))
    if kind == "capsule":
        depth, normal = _meet_capsule(subject.sight.nearest, ray, subject.sight.size)
        return Hit(depth, normal=normal)
    if kind == "hfield":
        depth, normal = heightfields.meet(tile.tables.heights, subject.look.grid, ray, near, far)
    else:
        depth, normal = SHAPES[kind](ray, subject.sight.size)
    return Hit(depth, normal=unit(normal))  # Their sides' normals differ in length, and a pixel takes the mean.


def _meet_plane(ray: Ray, size: Vec3) -> Scalar:
    depth = -ray.start.z / ray.direction.z
    x, y, _ = ray.at(depth)
    half_x, half_y = (jnp.where(half > 0, half, jnp.inf) for half in (size.x, size.y))
    return jnp.where((abs(x) <= half_x) & (abs(y) <= half_y), depth, jnp.inf)


def _meet_capsule(nearest: Scalar, ray: Ray, size: Vec3) -> tuple[Scalar, Vec3]:
    """The ray first meets the ball that is level with where it enters the endless tube. A miss gives NaN.

    It starts anew close to the capsule, where the squares keep their precision.
    """
    (x, y, z), (dx, dy, dz) = ray.at(nearest), ray.direction
    a, b, c = larger(dx * dx + dy * dy, 1e-12), x * dx + y * dy, x * x + y * y - size.x * size.x
    z -= between(z - dz * (b + jnp.sqrt(larger(b * b - a * c, 0.0))) / a, -size.y, size.y)
    a, b, c = a + dz * dz, b + z * dz, c + z * z
    back = (b + jnp.sqrt(b * b - a * c)) / a
    return nearest - back, Vec3(x, y, z) - ray.direction * back


def _root(tile: Tile, subject: Subject) -> Any:
    """That of the tree with as much detail as the camera can see. All eyes use it, so that shadows fit their shapes."""
    depth = 1.0 if tile.plan.lens.is_orthographic else row_of(tile.tables.sights, subject.shape).nearest
    return meshes.root_of(tile.assets, subject.look.levels, MESH_ERROR * min(tile.plan.pitch) * depth)
