"""What pictures need of a model. No kernel of the physics gets any of it.

The parts have MuJoCo's numbers, and unlike the rest of a model they are placed in their bodies' frames.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxenv.physics.mujoco.model.constraints import Numbers

GREY = 0.5, 0.5, 0.5, 1.0  # A part with this colour takes its material's.
NO_TURN = 1.0, 0.0, 0.0, 0.0
SIMPLE_KINDS = "sphere", "capsule", "ellipsoid", "cylinder", "box"
VISIBLE_GROUPS = 3


class Array(NamedTuple):
    """As bytes it keeps the model a plain value."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, array: np.ndarray) -> "Array":
        return cls(array.dtype.name, array.shape, array.tobytes())

    def numpy(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


class Pattern(NamedTuple):
    """The attributes of one of MJCF's built-in textures."""

    builtin: str  # "gradient", "checker" or "flat".
    width: int
    height: int
    rgb1: Numbers = (0.8, 0.8, 0.8)
    rgb2: Numbers = (0.5, 0.5, 0.5)
    mark: str = "none"  # Or "edge", "cross" or "random".
    markrgb: Numbers = (0.0, 0.0, 0.0)
    random: float = 0.01


class Texture(NamedTuple):
    """It has either pixels or a pattern. A cube's faces are one above the other."""

    kind: str  # "2d", "cube" or "skybox".
    pixels: Array | None = None
    pattern: Pattern | None = None
    is_srgb: bool = False


class Material(NamedTuple):
    rgba: Numbers = (1.0, 1.0, 1.0, 1.0)
    emission: float = 0.0
    specular: float = 0.5
    shininess: float = 0.5
    reflectance: float = 0.0
    texture: int | None = None
    texrepeat: Numbers = (1.0, 1.0)
    texuniform: bool = False


class Triangles(NamedTuple):
    """A mesh as it is drawn. Each triangle's corners have their own numbers in the vertices, normals and texcoords."""

    vertices: Array
    faces: Array
    normals: Array
    face_normals: Array
    texcoords: Array | None = None
    face_texcoords: Array | None = None


class Shape(NamedTuple):
    """A geom or a site."""

    name: str
    kind: str
    body: int
    size: Numbers
    pos: Numbers = (0.0, 0.0, 0.0)
    quat: Numbers = NO_TURN
    rgba: Numbers = GREY
    material: int | None = None
    is_shown: bool = True  # Whether its group is one that MuJoCo draws.
    data: int | None = None  # Its height field among the model's, or its mesh if it is shown.
    casts_shadow: bool = True


class Cord(NamedTuple):
    """How a tendon is drawn."""

    width: float
    rgba: Numbers = GREY
    material: int | None = None
    is_shown: bool = True
    hanging_length: float = 0.0  # Below this length it hangs as a catenary.


class Mount(NamedTuple):
    """How a camera or a light moves."""

    body: int = 0
    mode: str = "fixed"  # Or "track", "trackcom", "targetbody" or "targetbodycom".
    target: int | None = None


class Camera(NamedTuple):
    name: str
    mount: Mount
    pos: Numbers
    quat: Numbers
    fovy: float = 45.0
    is_orthographic: bool = False
    edges: Numbers | None = None  # From its intrinsics: the left, right, bottom and top at a distance of 1.


class Light(NamedTuple):
    name: str
    kind: str  # "spot" and "directional" shine. "point", "image" and "off" do not.
    mount: Mount
    pos: Numbers
    dir: Numbers
    ambient: Numbers = (0.0, 0.0, 0.0)
    diffuse: Numbers = (0.7, 0.7, 0.7)
    specular: Numbers = (0.3, 0.3, 0.3)
    casts_shadow: bool = True
    cutoff: float = 45.0
    exponent: float = 10.0
    attenuation: Numbers = (1.0, 0.0, 0.0)


class Settings(NamedTuple):
    """From MuJoCo's `stat` and `vis`, with its defaults."""

    extent: float
    center: Numbers
    azimuth: float = 90.0
    elevation: float = -45.0
    fovy: float = 45.0
    is_orthographic: bool = False
    headlight: tuple[Numbers, ...] = ((0.1,) * 3, (0.4,) * 3, (0.5,) * 3)  # Ambient, diffuse and specular, or empty.
    znear: float = 0.01
    zfar: float = 50.0
    haze: float = 0.3
    haze_rgb: Numbers = (1.0, 1.0, 1.0)
    limit_rgb: Numbers = (0.9, 0.0, 0.0)  # What a grey tendon turns into at its limit.
    shadowclip: float = 1.0
    shadowscale: float = 0.6
    numslices: int = 28
    multisample: bool = True


@dataclasses.dataclass(frozen=True, repr=False)  # It is one leaf of a model, and is not printed with it.
class Visuals:
    """Its textures and meshes are only those that can be seen."""

    settings: Settings
    geoms: tuple[Shape, ...]
    sites: tuple[Shape, ...] = ()
    tendons: tuple[Cord, ...] = ()
    cameras: tuple[Camera, ...] = ()
    lights: tuple[Light, ...] = ()
    materials: tuple[Material, ...] = ()
    textures: tuple[Texture, ...] = ()
    meshes: tuple[Triangles, ...] = ()
    is_whole: bool = True  # False if a run has stored it without its meshes and images.

    def color_of(self, part: Shape | Cord) -> Numbers:
        return part.rgba if part.material is None or part.rgba != GREY else self.materials[part.material].rgba

    def is_visible(self, part: Shape | Cord) -> bool:
        return part.is_shown and self.color_of(part)[3] > 0
