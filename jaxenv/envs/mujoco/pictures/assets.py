"""A model's materials, textures, meshes and lights, in the ray tracer's form."""

import functools

from jaxenv.envs.mujoco.pictures.patterns import generated
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.model.visuals import Cord, Light, Shape, Texture, Triangles, Visuals
from jaxenv.render import raytrace

_MOST_LIGHTS = 8  # OpenGL's, with the headlight.
_IN_THE_DARK = (0.3,) * 3, (0.0,) * 3, (0.0,) * 3  # MuJoCo adds this ambient light to a scene that has none.


def tracer_shape(model: Model, visuals: Visuals, shape: Shape) -> raytrace.Shape:
    data: raytrace.Mesh | raytrace.Heightfield | None = None
    if shape.data is not None and shape.kind == "hfield":
        field = model.heightfields[shape.data]
        data = raytrace.Heightfield(field.shape, field.size, shape.data)
    elif shape.data is not None:
        data = _mesh(visuals.meshes[shape.data])
    material = _material(visuals, shape.material)
    return raytrace.Shape(shape.kind, shape.size, visuals.color_of(shape), material, data, shape.casts_shadow)


def tracer_capsule(visuals: Visuals, cord: Cord) -> raytrace.Shape:
    return raytrace.Shape("capsule", (cord.width, 0.0, 0.0), visuals.color_of(cord), _material(visuals, cord.material))


def shining(visuals: Visuals) -> list[int]:
    """The lights that MuJoCo's renderer takes into account."""
    lights = [i for i, light in enumerate(visuals.lights) if light.kind in ("spot", "directional")]
    return lights[: _MOST_LIGHTS - bool(visuals.settings.headlight)]


def tracer_scene(visuals: Visuals, shapes: tuple[raytrace.Shape, ...]) -> raytrace.Scene:
    """Its lights are a headlight, if it has one, and then those that are `shining`."""
    own, lights = visuals.settings, [_light(visuals.lights[i]) for i in shining(visuals)]
    if own.headlight or not lights:
        ambient, diffuse, specular = own.headlight or _IN_THE_DARK
        lights.insert(0, raytrace.Light("headlight", ambient, diffuse, specular))
    return raytrace.Scene(
        shapes=shapes,
        lights=tuple(lights),
        skybox=next((_texture(x) for x in visuals.textures if x.kind == "skybox"), None),
        znear=own.znear * own.extent,
        zfar=own.zfar * own.extent,
        haze=own.haze,
        haze_rgb=own.haze_rgb,
        shadow_clip=own.shadowclip * own.extent,
        shadow_scale=own.shadowscale,
        multisample=own.multisample,
    )


def _light(light: Light) -> raytrace.Light:
    return raytrace.Light(*(getattr(light, name) for name in raytrace.Light._fields))


def _material(visuals: Visuals, number: int | None) -> raytrace.Material:
    if number is None:
        return raytrace.Material()
    own = visuals.materials[number]
    texture = None if own.texture is None else _texture(visuals.textures[own.texture])
    return raytrace.Material(*(getattr(own, name) for name in raytrace.Material._fields))._replace(texture=texture)


@functools.lru_cache(32)
def _texture(texture: Texture) -> raytrace.Texture:
    is_cube = texture.kind != "2d"
    if texture.pattern is not None:
        pixels = generated(texture.pattern, is_cube)
    elif texture.pixels is not None:
        pixels = texture.pixels.numpy()
    else:
        raise ValueError("A texture of this model is missing: it has no pixels. Load the model from its XML file.")
    width = pixels.shape[1]
    return raytrace.Texture(pixels.reshape(-1, width, width, 3) if is_cube else pixels, texture.is_srgb)


@functools.lru_cache(128)
def _mesh(mesh: Triangles) -> raytrace.Mesh:
    texcoords = mesh.texcoords.numpy()[mesh.face_texcoords.numpy()] if mesh.texcoords and mesh.face_texcoords else None
    normals = mesh.normals.numpy()[mesh.face_normals.numpy()]
    return raytrace.Mesh(mesh.vertices.numpy(), mesh.faces.numpy(), normals, texcoords)
