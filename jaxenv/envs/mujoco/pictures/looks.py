"""Other looks for a model: simple shapes in place of meshes, and a plain ground and sky."""

import dataclasses
import math

import numpy as np

from jaxenv.physics.math.space import Quaternion, Vec3
from jaxenv.physics.mujoco.model import WORLD, Geom, Model, Numbers
from jaxenv.physics.mujoco.model.visuals import (
    GREY,
    SIMPLE_KINDS,
    Array,
    Light,
    Material,
    Mount,
    Pattern,
    Settings,
    Shape,
    Texture,
    Visuals,
)

_THUMBNAIL = 48  # The side of a texture in a run that observes no pictures.
_SKY = Texture("skybox", pattern=Pattern("gradient", 64, 64, (0.45, 0.65, 0.95), (1.0, 1.0, 1.0)))
_TILES = Texture("2d", pattern=Pattern("checker", 256, 256, (0.8, 0.83, 0.87), (0.7, 0.74, 0.8)))
_HAZE = 0.76, 0.8, 0.87
_HEADLIGHT = (0.35,) * 3, (0.3,) * 3, (0.05,) * 3
_SUNSHINE = 0.25, 0.35, -1.0


def reach(shape: Shape) -> float:
    """The radius of a ball that holds it."""
    x, y, _ = shape.size
    radii = {"sphere": x, "capsule": x + y, "cylinder": math.hypot(x, y), "box": math.hypot(*shape.size)}
    return radii.get(shape.kind, max(shape.size))


def bounds(model: Model, visuals: Visuals) -> tuple[Numbers, float]:
    """The centre and the radius of a ball around all that moves and can be seen, in the reference pose."""
    moving = [x for x in visuals.geoms if visuals.is_visible(x) and model.joint_that_carries(x.body) != WORLD]
    if not moving:
        return model.joints[0].anchor, 1.0
    bodies = (model.bodies[x.body] for x in moving)
    turned = (
        Quaternion.of(body.orientation).axes().apply(Vec3(*x.pos), body.position)
        for body, x in zip(bodies, moving, strict=True)
    )
    places, radii = np.array(list(map(list, turned))), np.array([[reach(x)] for x in moving])
    center = ((places - radii).min(axis=0) + (places + radii).max(axis=0)) / 2
    return tuple(center.tolist()), float(np.max(np.linalg.norm(places - center, axis=1) + radii[:, 0]))


def shape_of(model: Model, geom: Geom) -> Shape:
    """A geom of the physics, in its own colour."""
    body = model.bodies[geom.body]
    back = Quaternion.of(body.orientation).inverse()
    pos = tuple(back.axes().apply(Vec3(*geom.position) - Vec3(*body.position)))
    quat = tuple(back.after(Quaternion.of(geom.orientation)).numbers())
    lacks_heights = geom.kind == "hfield" and geom.heightfield is None  # Stored by a release that did not keep them.
    is_shown, rgba = geom.color[3] > 0 and not lacks_heights, (*geom.color[:3], geom.color[3] or 1.0)
    return Shape(geom.name, geom.kind, geom.body, geom.size, pos, quat, rgba, None, is_shown, geom.heightfield)


def plain_visuals(model: Model) -> Visuals:
    """For a model that an earlier release has stored, which kept only its geoms' colours."""
    geoms = tuple(shape_of(model, geom) for geom in model.geoms)
    visuals = without_meshes(Visuals(Settings(1.0, (0.0, 0.0, 0.0)), geoms, is_whole=False))
    return outdoors(model, visuals)


def outdoors(model: Model, visuals: Visuals) -> Visuals:
    """With a tiled ground, a sky and a sun in place of the model's own."""
    center, radius = bounds(model, visuals)
    textures = without_skybox(visuals.textures)
    tiles = Material(specular=0.0, texture=len(textures), texrepeat=(2.0, 2.0), texuniform=True)
    ground = (x for x in visuals.geoms if x.kind in ("plane", "hfield"))
    tiled = {x: x._replace(rgba=GREY, material=len(visuals.materials)) for x in ground}
    root = model.joints[0].body
    above = Quaternion.of(model.bodies[root].orientation).axes().undo
    place, direction = above(Vec3(*_SUNSHINE) * (-4 * radius)), above(Vec3(*_SUNSHINE).direction(Vec3()))
    sun = Light("sun", "directional", Mount(root, "trackcom"), tuple(place), tuple(direction), diffuse=(0.55,) * 3)
    return dataclasses.replace(
        visuals,
        settings=Settings(2 * radius, center, headlight=_HEADLIGHT, haze_rgb=_HAZE, shadowclip=1.5),
        geoms=tuple(tiled.get(x, x) for x in visuals.geoms),
        lights=(sun,),
        materials=(*visuals.materials, tiles),
        textures=(*textures, _TILES, _SKY),
    )


def without_skybox(textures: tuple[Texture, ...]) -> tuple[Texture, ...]:
    """They keep their numbers."""
    return tuple(x._replace(kind="cube") if x.kind == "skybox" else x for x in textures)


def without_meshes(visuals: Visuals) -> Visuals:
    """A body's hidden simple geoms stand in for its meshes, in the largest one's colour. Else ellipsoids do."""
    meshes = sorted((x for x in visuals.geoms if x.kind == "mesh" and visuals.is_visible(x)), key=reach)
    largest = {x.body: x for x in meshes}
    hidden = {x for x in visuals.geoms if x.kind in SIMPLE_KINDS and x.body in largest and not visuals.is_visible(x)}

    def simple(shape: Shape) -> Shape:
        if shape in hidden:
            return shape._replace(is_shown=True, rgba=largest[shape.body].rgba, material=largest[shape.body].material)
        if shape.kind != "mesh":
            return shape
        is_needed = shape.is_shown and all(x.body != shape.body for x in hidden)
        return shape._replace(kind="ellipsoid" if is_needed else "mesh", is_shown=is_needed, data=None)

    geoms, sites = (tuple(map(simple, shapes)) for shapes in (visuals.geoms, visuals.sites))
    return dataclasses.replace(visuals, geoms=geoms, sites=sites, meshes=())


def sketched(visuals: Visuals) -> Visuals:
    """In a few kilobytes: without its meshes, and with small copies of its images."""
    return dataclasses.replace(without_meshes(visuals), textures=tuple(map(_small, visuals.textures)), is_whole=False)


def _small(texture: Texture) -> Texture:
    if texture.pixels is None:
        return texture
    height, width, _ = texture.pixels.shape
    faces = texture.pixels.numpy().reshape(1 if texture.kind == "2d" else height // width, -1, width, 3)
    rows, columns = ((np.arange(min(n, _THUMBNAIL)) + 0.5) * max(n / _THUMBNAIL, 1) for n in faces.shape[1:3])
    small = faces[:, rows.astype(int)][:, :, columns.astype(int)]
    return texture._replace(pixels=Array.of(small.reshape(-1, len(columns), 3)))
