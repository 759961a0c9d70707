"""Where rays meet each kind of shape, in its own frame."""

import functools
from typing import Any

import jax.numpy as jnp

from jaxenv.physics.math.rays import SHAPES, Ray
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3, Z
from jaxenv.physics.math.vectors import choose
from jaxenv.render.tracer import heightfields, meshes
from jaxenv.render.tracer.arithmetic import one_of, row_of
from jaxenv.render.tracer.plan import Beam, Hit, Look, Sight, Stage

MESH_ERROR = 0.5  # In pixels.


def nearest_hits(
    stage: Stage, number: Scalar, look: Look, sight: Sight, root: Any, beam: Beam, hits: list[Hit]
) -> list[Hit]:
    """The hits, with those replaced that this shape hides. `root` is that of a mesh's tree."""

    def on_kind(kind: str) -> list[Hit]:
        if kind == "mesh":
            return meshes.nearest_hits(stage.assets, root, number, beam, hits)
        found = []
        for ray, hit in zip(beam.rays, hits, strict=True):
            depth, normal = _meet(stage, kind, look, sight.size, ray, (beam.near, hit.depth))
            is_nearer = (beam.near < depth) & (depth < hit.depth)
            hit = hit._replace(**choose(is_nearer, {"depth": depth, "number": number}, _where(hit)))
            keeps_normal = hit.normal is None or kind == "plane"
            found.append(hit if keeps_normal else hit._replace(normal=choose(is_nearer, normal, hit.normal)))
        return found

    return one_of(look.kind, [functools.partial(on_kind, kind) for kind in stage.plan.kinds])


def _where(hit: Hit) -> dict[str, Scalar]:
    return {"depth": hit.depth, "number": hit.number}


def _meet(stage: Stage, kind: str, look: Look, size: Vec3, ray: Ray, span: tuple[Scalar, Scalar]) -> tuple[Any, Vec3]:
    if kind == "plane":
        return _meet_plane(ray, size), Z
    if kind == "hfield":
        return heightfields.meet(stage.tables.heights, look.grid, ray, *span)
    return SHAPES[kind](ray, size)


def _meet_plane(ray: Ray, size: Vec3) -> Scalar:
    depth = -ray.start.z / ray.direction.z
    x, y, _ = ray.at(depth)
    half_x, half_y = (jnp.where(half > 0, half, jnp.inf) for half in (size.x, size.y))
    return jnp.where((abs(x) <= half_x) & (abs(y) <= half_y), depth, jnp.inf)


def root_for(stage: Stage, look: Look, shape: Any) -> Any:
    """That of the tree with as much detail as the camera can see. All eyes use it, so that shadows fit their shapes."""
    plan, assets, tables = stage
    if "mesh" not in plan.kinds:
        return None
    depth = 1.0 if plan.lens.is_orthographic else row_of(tables.sights, shape).nearest
    return meshes.root_of(assets, look.levels, MESH_ERROR * min(plan.pitch) * depth)
