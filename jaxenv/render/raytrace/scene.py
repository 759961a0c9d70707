"""What the ray tracer draws. The names and their meanings are those of MuJoCo's `mjvScene`.

A `Scene` and a `Lens` stay the same from frame to frame, and are compiled into the kernel. A `Frame` and a `View` are
arrays, which may be traced.
"""

import dataclasses
import functools
import hashlib
from typing import Any, Literal, NamedTuple

import numpy as np

Numbers = tuple[float, ...]
KINDS = ("plane", "hfield", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")


class _ByContent:
    """A dataclass of arrays that is equal to another with the same content."""

    @functools.cached_property
    def digest(self) -> bytes:
        found = hashlib.sha256(type(self).__name__.encode())
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            is_array = isinstance(value, np.ndarray)
            found.update(repr((value.shape, value.dtype) if is_array else value).encode())
            found.update(np.ascontiguousarray(value).data if is_array else b"")
        return found.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByContent) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.digest.hex()})"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Texture(_ByContent):
    """An image that multiplies a shape's colour.

    Attributes:
        pixels: Bytes of shape [height, width, 3]. A cube has the shape [faces, width, width, 3], with one face for all
            sides or with six, in OpenGL's order.
        is_srgb: Whether the bytes are decoded from sRGB.
    """

    pixels: np.ndarray
    is_srgb: bool = False

    @property
    def is_cube(self) -> bool:
        return self.pixels.ndim == 4


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Mesh(_ByContent):
    """Triangles in a shape's own frame. Each is seen from the side on which its corners run anticlockwise.

    Attributes:
        vertices: Of shape [vertices, 3].
        faces: The vertex at each corner, of shape [triangles, 3].
        normals: The normal at each corner, of shape [triangles, 3, 3].
        texcoords: The place in the texture of each corner, of shape [triangles, 3, 2], or None.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    texcoords: np.ndarray | None = None


class Heightfield(NamedTuple):
    """Its heights are in the frame.

    Attributes:
        shape: The numbers of rows, which follow each other along y, and of columns.
        size: Half of its extent along x and y, the height that an entry of 1 stands for, and the depth of its base.
        number: Which of the frame's `heights` it has.
    """

    shape: tuple[int, ...]
    size: Numbers
    number: int


class Material(NamedTuple):
    emission: float = 0.0
    specular: float = 0.5
    shininess: float = 0.5
    reflectance: float = 0.0  # Only the first plane or box that has any is a mirror.
    texture: Texture | None = None
    texrepeat: Numbers = (1.0, 1.0)
    texuniform: bool = False


class Shape(NamedTuple):
    """A geom, a site or a piece of a tendon.

    Attributes:
        kind: One of `KINDS`.
        size: Three numbers, as in MuJoCo's `geom_size`. So a capsule has its radius and then half of its length.
        rgba: With an alpha of 0 it is not drawn, and casts no shadow.
        data: The mesh or the height field, for those kinds.
        casts_shadow: False for what MuJoCo counts as decoration.
    """

    kind: str
    size: Numbers
    rgba: Numbers
    material: Material = Material()
    data: Mesh | Heightfield | None = None
    casts_shadow: bool = True


class Light(NamedTuple):
    """A headlight is always directional, casts no shadow and shines where the camera looks, whatever the frame says."""

    kind: Literal["headlight", "directional", "spot"]
    ambient: Numbers = (0.0, 0.0, 0.0)
    diffuse: Numbers = (0.7, 0.7, 0.7)
    specular: Numbers = (0.3, 0.3, 0.3)
    casts_shadow: bool = False
    cutoff: float = 45.0  # In degrees.
    exponent: float = 10.0
    attenuation: Numbers = (1.0, 0.0, 0.0)


class Scene(NamedTuple):
    """All lengths are in metres, where MuJoCo's model has them as multiples of its extent."""

    shapes: tuple[Shape, ...]
    lights: tuple[Light, ...]
    skybox: Texture | None = None
    znear: float = 0.01
    zfar: float = 50.0
    haze: float = 0.3
    haze_rgb: Numbers = (1.0, 1.0, 1.0)
    shadow_clip: float = 1.0  # Half of the width in which a directional light casts shadows.
    shadow_scale: float = 0.6  # The share of a spotlight's cone in which it does.
    multisample: bool = True  # Whether MuJoCo's `offsamples` is above 0.


class Frame(NamedTuple):
    """Where the shapes and the lights are, in the world. A field that is None is as the scene has it.

    Attributes:
        pos: Each shape's centre, of shape [shapes, 3].
        mat: Its rotation matrix, whose columns are its own axes, of shape [shapes, 3, 3].
        light_pos: Of shape [lights, 3].
        light_dir: Of shape [lights, 3].
        size: Of shape [shapes, 3]. Planes, height fields and meshes keep their own.
        rgba: Of shape [shapes, 4].
        light_ambient: Of shape [lights, 3], like `light_diffuse` and `light_specular`.
        heights: The entries of each height field, from 0 to 1 and row by row, as a flat array.
    """

    pos: Any
    mat: Any
    light_pos: Any
    light_dir: Any
    size: Any = None
    rgba: Any = None
    light_ambient: Any = None
    light_diffuse: Any = None
    light_specular: Any = None
    heights: tuple[Any, ...] = ()


class View(NamedTuple):
    """A camera's place and rotation matrix. It looks along its own -z, and its y points up in the picture."""

    pos: Any
    mat: Any


class Lens(NamedTuple):
    """A picture's height and width in pixels, and its edges from the camera's axis.

    The edges are at a distance of 1, and so they are the tangents of angles. For an orthographic camera they are in
    metres.
    """

    size: tuple[int, int]
    left: float
    right: float
    bottom: float
    top: float
    is_orthographic: bool = False

    @classmethod
    def from_fovy(cls, size: tuple[int, int], fovy: float, is_orthographic: bool = False) -> "Lens":
        """`fovy` is the field of view from the bottom to the top, in degrees or else in metres."""
        top = fovy / 2 if is_orthographic else float(np.tan(np.radians(fovy) / 2))
        right = top * size[1] / size[0]
        return cls(size, -right, right, -top, top, is_orthographic)
