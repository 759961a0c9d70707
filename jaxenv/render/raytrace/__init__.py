"""The pictures of MuJoCo's OpenGL renderer, made by tracing rays in a kernel."""

from jaxenv.render.raytrace.pictures import draw, look
from jaxenv.render.raytrace.scene import (
    KINDS,
    Frame,
    Heightfield,
    Lens,
    Light,
    Material,
    Mesh,
    Scene,
    Shape,
    Texture,
    View,
)

__all__ = [
    "KINDS",
    "Frame",
    "Heightfield",
    "Lens",
    "Light",
    "Material",
    "Mesh",
    "Scene",
    "Shape",
    "Texture",
    "View",
    "draw",
    "look",
]
