"""The little of a scene that decides a kernel's code, and the records of its tables.

A kernel works in an *eye's* coordinates, in which x points right, y down and z ahead. The camera is an eye, and so are
its image in the mirror and each light that casts shadows. A *layer* is what the camera or its image sees.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import Packed
from jaxenv.physics.math.rays import Ray
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.physics.math.vectors import choose
from jaxenv.render.raytrace.arithmetic import larger, smaller
from jaxenv.render.raytrace.scene import Lens, Light, Numbers

BLOCK = 4  # Neighbouring lanes draw a square of pixels with this side.
OPAQUE = 0.995  # The least alpha that counts as opaque.
# OpenGL's four places in a pixel, from its middle.
SAMPLES = (-0.125, 0.375), (0.375, 0.125), (-0.375, -0.125), (0.125, -0.375)


class Plan(NamedTuple):
    lens: Lens
    num_shapes: int
    kinds: tuple[str, ...]  # Those of the shapes, without repeats.
    znear: float
    zfar: float
    # The rest is for pictures in colour.
    is_exact: bool = True  # Whether meshes keep all their triangles.
    mappings: tuple[str, ...] = ()  # The ways in which the shapes wear textures.
    lights: tuple[Light, ...] = ()
    mirror: int | None = None  # Its shape.
    multisample: bool = False
    shadow_clip: float = 0.0
    shadow_scale: float = 0.0
    sky_width: int | None = None
    haze: tuple[int, float, Numbers] | None = None  # The plane that it lies on, its width and its colour.

    @property
    def num_layers(self) -> int:
        return 1 if self.mirror is None else 2

    @property
    def pitch(self) -> tuple[float, float]:
        """A pixel's width and height, in the units of the lens."""
        (height, width), left, right, bottom, top, _ = self.lens
        return (right - left) / width, (top - bottom) / height

    @property
    def offsets(self) -> list[tuple[float, float]]:
        """Those of a pixel's samples."""
        across, down = self.pitch
        return [(x * across, y * down) for x, y in SAMPLES] if self.multisample else [(0.0, 0.0)]

    @property
    def shadow_lights(self) -> list[int]:
        return [i for i, light in enumerate(self.lights) if light.casts_shadow and light.kind != "headlight"]


class Look(NamedTuple):
    """What stays the same of a shape."""

    kind: Scalar  # Its place in the plan's `kinds`.
    mapping: Scalar  # The same for `mappings`, or -1 without a texture.
    emission: Scalar
    specular: Scalar
    shininess: Scalar  # As an exponent.
    texture: "Atlas"
    texrepeat: tuple[Scalar, Scalar]
    texuniform: Scalar
    levels: "Levels"
    grid: "Grid"
    lattice: "Lattice"
    casts_shadow: Scalar


class Lattice(NamedTuple):
    """Where a plane's corners are among those that are lit."""

    first: Scalar = 0.0
    quad: tuple[Scalar, ...] = (1.0, 1.0)  # The distances between them, along x and y.
    counts: tuple[Scalar, ...] = (2.0, 2.0)


class Atlas(NamedTuple):
    """Where a texture is among the texels."""

    page: Scalar = 0.0
    width: Scalar = 1.0
    height: Scalar = 1.0
    rows_a_sheet: Scalar = 0.0
    sheets_a_face: Scalar = 0.0  # Zero if all faces are one.
    blends: Scalar = 1.0  # The sheets of each face.
    last_level: Scalar = 0.0


class Levels(NamedTuple):
    """A mesh's levels of detail among the roots. Each after the first two may be twice as far off as the last."""

    first: Scalar = 0.0
    count: Scalar = 1.0
    least_error: Scalar = 1.0  # That of the second.


class Grid(NamedTuple):
    """Where a height field is among the heights, and its `size`."""

    page: Scalar = 0.0
    rows: Scalar = 2.0
    columns: Scalar = 2.0
    size: Vec3 = Vec3(1.0, 1.0, 1.0)
    base: Scalar = 0.0


class Rectangle(NamedTuple):
    left: Scalar
    right: Scalar
    top: Scalar
    bottom: Scalar

    @classmethod
    def nowhere(cls) -> "Rectangle":
        return cls(math.inf, -math.inf, math.inf, -math.inf)

    def unless(self, flag: Scalar) -> "Rectangle":
        return choose(flag, self.nowhere(), self)

    def around(self, other: "Rectangle") -> "Rectangle":
        return Rectangle(*(pick(a, b) for pick, a, b in zip((smaller, larger) * 2, self, other, strict=True)))

    def within(self, other: "Rectangle") -> "Rectangle":
        return Rectangle(*(pick(a, b) for pick, a, b in zip((larger, smaller) * 2, self, other, strict=True)))

    def overlaps(self, other: "Rectangle") -> Scalar:
        return (
            (self.left < other.right)
            & (other.left < self.right)
            & (self.top < other.bottom)
            & (other.top < self.bottom)
        )

    def holds(self, x: Scalar, y: Scalar) -> Scalar:
        return (self.left < x) & (x < self.right) & (self.top < y) & (y < self.bottom)


class Eye(NamedTuple):
    """Its place and its axes, in the world or in a shape's own frame."""

    origin: Vec3
    axes: Axes

    def ray(self, x: Scalar, y: Scalar, is_orthographic: bool) -> Ray:
        """A distance along it is a depth."""
        if is_orthographic:
            return Ray(self.axes.apply(Vec3(x, y), self.origin), self.axes.z)
        return Ray(self.origin, self.axes.apply(Vec3(x, y), self.axes.z))


class Sight(NamedTuple):
    """A shape, as an eye sees it."""

    eye: Eye
    size: Vec3
    outline: Rectangle  # Its left is past its right if the shape is out of sight.
    nearest: Scalar  # A depth that is no more than the shape's.
    farthest: Scalar


class Lamp(NamedTuple):
    """A light, in a layer's coordinates."""

    pos: Vec3
    direction: Vec3
    ambient: Vec3
    diffuse: Vec3
    specular: Vec3


class Layer(NamedTuple):
    clip: tuple[Vec3, Scalar]  # It shows the points whose product with the vector exceeds the number.
    lamps: tuple[Lamp, ...]
    axes: Axes  # The eye's, in the world.
    brightness: Scalar


class Assets(NamedTuple):
    """The tables that all frames share. Those that a scene has no use for are None."""

    looks: Packed[Look]
    texels: Any = None
    sky: Any = None
    roots: Any = None
    nodes: Any = None
    triangles: Any = None


class Tables(NamedTuple):
    """Those of one frame."""

    sights: Packed[Sight]  # Of each shape, for each layer and then for each light that casts shadows.
    layers: Any = None
    rgba: Any = None
    corners: Any = None  # The light on the corners of the planes' quads.
    first_corners: Any = None  # For each shape that is a plane, where those start.
    glasses: Any = None  # The number of transparent shapes, and then those shapes from the nearest on.
    heights: Any = None


class Hit(NamedTuple):
    """The nearest surface that a ray has met so far."""

    depth: Scalar
    number: Scalar = -1.0  # Of its shape.
    normal: Any = None  # Of any length. A plane leaves it as it is.
    triangle: Any = None  # Of a mesh, whose normal is found only when it is painted.


class Beam(NamedTuple):
    """The rays of one pixel."""

    rays: Sequence[Ray]
    middle: Ray
    spread: Scalar  # How far the others may be from the middle one, within the shape.
    near: Scalar  # Surfaces before this depth are cut away.
    is_light: bool = False  # Light is also stopped by the back of a triangle.


class Subject(NamedTuple):
    """A shape and the eye that it is drawn for, by their numbers and their records."""

    eye: Any
    shape: Any
    look: Look
    sight: Sight

    def is_a(self, plan: Plan, *kinds: str) -> Scalar:
        flags = (self.look.kind == plan.kinds.index(kind) for kind in kinds if kind in plan.kinds)
        return functools.reduce(jnp.logical_or, flags, jnp.bool(False))


class Patch(NamedTuple):
    """What a pixel shows of one shape, in that shape's frame."""

    point: Vec3
    depth: Scalar
    normal: Vec3
    texcoord: Any  # `u`, `v` and their change in a metre, if any mesh has them.


class Cell(NamedTuple):
    """A place between four entries of a table: the first of them, and the shares of the way to the others."""

    first: Any
    across: Scalar
    down: Scalar


class Pixel(NamedTuple):
    """A lane's record of one pixel. From `share` on, it is of the shape that is being painted."""

    hits: list[Hit]  # One for each sample.
    near: Scalar  # Surfaces before this depth are cut away.
    behind: Any = None  # The samples' depths without the transparent shapes.
    color: Any = None
    reflection: Any = None  # The colour of the layer before.
    share: Any = None  # Of the samples.
    patch: Any = None
    from_lights: Any = None  # The patch's x, y and depth for each light that casts shadows.
    shade: Any = None  # The patch's colour. Its red is negative until it is lit.
    cell: Any = None  # Where the patch is among a plane's corners, or among texels.
