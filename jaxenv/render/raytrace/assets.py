"""From a scene to the plan of its kernel, and to the tables that all its frames share."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxenv.physics.math.space import Vec3
from jaxenv.render.raytrace import textures
from jaxenv.render.raytrace.arithmetic import table_of
from jaxenv.render.raytrace.plan import OPAQUE, Assets, Atlas, Grid, Lattice, Levels, Look, Plan
from jaxenv.render.raytrace.scene import KINDS, Heightfield, Lens, Material, Mesh, Scene, Shape, Texture
from jaxenv.render.raytrace.trees import forest_of

MOST_PIXELS_A_SIDE, MOST_TRIANGLES, MOST_TEXELS = 4096, 2**22, 2**25
_MOST_CORNERS = 16  # Along a side of a plane, that are lit.
_MOST_LIGHTS = 8  # OpenGL's. MuJoCo leaves out the others.
_MOST_QUADS = 200  # Along a side of a plane.


@functools.lru_cache(16)
def prepared(scene: Scene, lens: Lens, in_color: bool) -> tuple[Plan, Assets]:
    _check(scene, lens)
    plan = Plan(lens, len(scene.shapes), tuple(sorted(set(map(_kind, scene.shapes)))), scene.znear, scene.zfar)
    plan = _with_colors(plan, scene) if in_color else plan
    shapes = [x if in_color else x._replace(material=Material()) for x in scene.shapes]
    atlases, texels = _atlases([x.material.texture for x in shapes if x.material.texture])
    meshes = [(x.data, _mapping(x) == "given") for x in shapes if isinstance(x.data, Mesh)]
    levels, *trees = forest_of(meshes, plan.is_exact) if meshes else ({}, None, None, None)
    looks = [_look(plan, scene, x, atlases, levels, y) for x, y in zip(shapes, _lattices(scene), strict=True)]
    sky = None
    if in_color and scene.skybox is not None:
        sky = textures.sky_texels(scene.skybox, 0.0 if lens.is_orthographic else max(plan.pitch))
        plan, sky = plan._replace(sky_width=sky.shape[1] - 2, haze=_haze(scene)), sky.ravel()
    return plan, Assets(table_of(looks), texels, sky, *trees)


def _check(scene: Scene, lens: Lens) -> None:
    if not all(0 < side <= MOST_PIXELS_A_SIDE for side in lens.size):
        raise ValueError(f"A picture's sides must be from 1 to {MOST_PIXELS_A_SIDE:,} pixels, but are {lens.size}.")
    if unknown := {shape.kind for shape in scene.shapes} - set(KINDS):
        raise ValueError(f"A shape's kind must be one of {KINDS}, but is {unknown.pop()!r}.")
    meshes = {x.data for x in scene.shapes if isinstance(x.data, Mesh)}
    if (count := sum(len(mesh.faces) for mesh in meshes)) > MOST_TRIANGLES:
        raise ValueError(
            f"The meshes have {count:,} triangles, but at most {MOST_TRIANGLES:,} can be drawn. Simplify them."
        )
    images = {scene.skybox, *(x.material.texture for x in scene.shapes)}
    if (count := sum(image.pixels.size // 3 for image in images if image)) > MOST_TEXELS:
        raise ValueError(f"The textures have {count:,} pixels, but at most {MOST_TEXELS:,} can be drawn. Shrink them.")


def _with_colors(plan: Plan, scene: Scene) -> Plan:
    def reflects(shape: Shape) -> bool:
        return shape.kind in ("plane", "box") and shape.material.reflectance > 0 and shape.rgba[3] >= OPAQUE

    return plan._replace(
        is_exact=False,
        mappings=tuple(sorted(set(map(_mapping, scene.shapes)) - {""})),
        # The lights' colours are in the tables.
        lights=tuple(x._replace(ambient=(), diffuse=(), specular=()) for x in scene.lights[:_MOST_LIGHTS]),
        mirror=next((i for i, shape in enumerate(scene.shapes) if reflects(shape)), None),
        multisample=scene.multisample,
        shadow_clip=scene.shadow_clip,
        shadow_scale=scene.shadow_scale,
    )


def _haze(scene: Scene) -> Any:
    endless = (i for i, x in enumerate(scene.shapes) if x.kind == "plane" and not any(x.size[:2]))
    return next(((i, scene.haze, scene.haze_rgb) for i in endless if scene.haze > 0), None)


def _kind(shape: Shape) -> str:
    return "capsule" if shape.kind == "sphere" else shape.kind


def _mapping(shape: Shape) -> str:
    if (texture := shape.material.texture) is None:
        return ""
    if texture.is_cube:
        return "cube"
    if isinstance(shape.data, Mesh) and shape.data.texcoords is not None:
        return "given"
    return "projected" if shape.kind in ("plane", "hfield", "mesh") else "wrapped"


def _atlases(images: list[Texture]) -> tuple[dict[Texture, Atlas], np.ndarray | None]:
    atlases, parts, page = {}, [], 0
    for image in dict.fromkeys(images):
        atlas, texels = textures.atlas_of(image)
        atlases[image], page = atlas._replace(page=page), page + len(texels) // textures.PAGE
        parts.append(texels)
    return atlases, np.concatenate(parts) if parts else None


def _look(
    plan: Plan, scene: Scene, shape: Shape, atlases: dict[Any, Atlas], levels: dict[Any, Levels], lattice: Lattice
) -> Look:
    material, mapping = shape.material, _mapping(shape)
    return Look(
        kind=plan.kinds.index(_kind(shape)),
        mapping=plan.mappings.index(mapping) if mapping else -1,
        emission=material.emission,
        specular=material.specular,
        shininess=128 * material.shininess,
        texture=atlases.get(material.texture, Atlas()),
        texrepeat=(material.texrepeat[0], material.texrepeat[1]),
        texuniform=float(material.texuniform),
        levels=levels.get((shape.data, mapping == "given"), Levels()),
        grid=_grid(scene, shape.data) if isinstance(shape.data, Heightfield) else Grid(),
        lattice=lattice,
        casts_shadow=float(shape.casts_shadow),
    )


def heightfields_of(scene: Scene) -> list[Heightfield]:
    """In the order of their pages."""
    return list(dict.fromkeys(x.data for x in scene.shapes if isinstance(x.data, Heightfield)))


def _grid(scene: Scene, field: Heightfield) -> Grid:
    fields = heightfields_of(scene)
    page = sum(-(-x.shape[0] * x.shape[1] // textures.PAGE) for x in fields[: fields.index(field)])
    return Grid(page, field.shape[0], field.shape[1], Vec3(*field.size[:3]), field.size[3])


def _lattices(scene: Scene) -> Iterator[Lattice]:
    first = 0
    for shape in scene.shapes:
        if shape.kind != "plane":
            yield Lattice()
            continue
        quad = _quad(scene, shape, 0), _quad(scene, shape, 1)
        counts = [
            min(2 * math.ceil(x / y) + 1, _MOST_CORNERS) if x else _MOST_CORNERS
            for x, y in zip(shape.size, quad, strict=False)
        ]
        yield Lattice(first, quad, tuple(counts))
        first += counts[0] * counts[1]


def _quad(scene: Scene, shape: Shape, axis: int) -> float:
    """The side of the quads into which MuJoCo cuts a plane."""
    if shape.size[axis] > 0:
        return 2 * max(shape.size[2], shape.size[axis] / (_MOST_QUADS - 2))
    repeats = shape.material.texrepeat[axis]
    return (2.1 * scene.zfar + 4 / repeats if repeats > 0 else 2.1 * scene.zfar) / _MOST_QUADS
