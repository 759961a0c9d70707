"""A convex geom as the search sees it: by its furthest point in any direction, and by its vertices and faces.

Each lane may have a geom of another kind, so one formula describes them all.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import constant
from jaxenv.kernels.records import ZERO, read, repeat
from jaxenv.physics.math.scalars import Scalar, is_known, times, where
from jaxenv.physics.math.space import Axes, Vec3
from jaxenv.physics.math.vectors import choose, clamp
from jaxenv.physics.mujoco.collision.hull_table import CANDIDATE, CORNER, FACE, VERTEX, Entry, hull_table
from jaxenv.physics.mujoco.model import Geom, Model

NO_EDGES = Entry(-1)  # Of a sphere or an ellipsoid.


class Form(NamedTuple):
    """All points within `radius` of a core. That is a mesh, or a box plus an ellipsoid, either of which may be flat.

    So a cylinder is a segment plus a disc, and a capsule's core is a segment.
    """

    half_sides: Vec3
    radii: Vec3
    radius: Scalar
    vertices: Any  # These three are as in its `Entry`.
    cells: Any
    side: Any

    @classmethod
    def of(cls, model: Model, geom: Geom) -> "Form":
        return cls(*core_of(geom.kind, Vec3(*geom.size)), *entry_of(model, geom)[:3])

    @property
    def is_curved(self) -> Scalar:
        return self.radii.x > 0

    @property
    def is_cylinder(self) -> Scalar:
        return (self.radii.x > 0) & (self.half_sides.z > 0)

    @property
    def scale(self) -> Vec3:
        """The factors for its coordinates in the table."""
        return (self.half_sides + self.radii).unless(self.side > 0, Vec3(1.0, 1.0, 1.0))


def core_of(kind: str, size: Vec3) -> tuple[Vec3, Vec3, Scalar]:
    """Return the first three fields of a `Form`."""
    return {
        "sphere": (Vec3(), Vec3(), size.x),
        "capsule": (Vec3(z=size.y), Vec3(), size.x),
        "ellipsoid": (Vec3(), size, 0.0),
        "cylinder": (Vec3(z=size.y), Vec3(size.x, size.x), 0.0),
        "box": (size, Vec3(), 0.0),
        "mesh": (Vec3(), Vec3(), 0.0),
    }[kind]


def entry_of(model: Model, geom: Geom) -> Entry:
    return hull_table(model.meshes).entries.get(geom.kind if geom.mesh is None else geom.mesh, NO_EDGES)


class Hulls(NamedTuple):
    """The array of `hull_table`, and how much room the shapes at hand need."""

    numbers: Any
    most_corners: int = 0
    most_sides: int = 0

    @classmethod
    def of(cls, numbers: Any, model: Model, geoms: Iterable[Geom]) -> "Hulls":
        entries = [entry_of(model, geom) for geom in geoms]
        return cls(numbers, max(x.most_corners for x in entries), max(x.most_sides for x in entries))

    def number(self, address: Any) -> Scalar:
        return read(self.numbers, address).astype(float)

    def integer(self, address: Any) -> Any:
        return read(self.numbers, address).astype(np.int32)

    def point(self, address: Any) -> Vec3:
        return Vec3(*(self.number(address + n) for n in range(3)))


class Convex(NamedTuple):
    center: Vec3
    axes: Axes
    form: Form

    def furthest(self, hulls: Hulls, direction: Vec3, wanted: Scalar = True) -> tuple[Vec3, Any]:
        """Return the point of the core that is furthest that way, and the number of its vertex."""
        local, form = self.axes.undo(direction), self.form
        corner = Vec3(*(times(half, where(x >= 0, 1.0, -1.0)) for half, x in zip(form.half_sides, local, strict=True)))
        point, vertex = corner + self._bulge(local)[0], ZERO
        for axis, x in enumerate(corner):
            vertex += where(x > 0, ZERO + (1 << axis), ZERO)
        if not is_known(form.side, 0):
            on_mesh = _furthest_vertex(hulls, form, local, wanted & (form.side > 0))
            point, vertex = choose(form.side > 0, on_mesh, (point, vertex))
        return self.axes.apply(point, self.center), vertex

    def bulge(self, direction: Vec3) -> Vec3:
        """Return the part of the furthest point that is due to the ellipsoid."""
        return self.axes.apply(self._bulge(self.axes.undo(direction))[0])

    def bending(self, direction: Vec3, change: Vec3) -> Vec3:
        """Return the rate at which that moves as the direction changes."""
        (point, per_reach), local = self._bulge(self.axes.undo(direction)), self.axes.undo(change)
        stretched = scaled(scaled(local, self.form.radii), self.form.radii)
        return self.axes.apply((stretched - point * point.dot(local)) * per_reach)

    def vertex(self, hulls: Hulls, number: Any) -> Vec3:
        return self.placed(hulls.point(self.form.vertices + VERTEX * number))

    def corners(self, hulls: Hulls, vertex: Any) -> "Corners":
        address = self.form.vertices + VERTEX * vertex
        return Corners(hulls, hulls.integer(address + 3), hulls.integer(address + 4))

    def outline(self, hulls: Hulls, face: Any, i: Any) -> Vec3:
        """Return one of a face's vertices."""
        return self.placed(hulls.point(face + (FACE + 3 * i)))

    def carried(self, point: Vec3) -> Vec3:
        """Return the same point, with the derivative of one that is fixed to this shape."""
        return self.axes.apply(constant(self.axes.undo(point - self.center)), self.center)

    def placed(self, point: Vec3) -> Vec3:
        return self.axes.apply(scaled(point, self.form.scale), self.center)

    def _bulge(self, local: Vec3) -> tuple[Vec3, Scalar]:
        """Return the furthest point of the ellipsoid, and one over its reach. A disc that faces that way has zeros."""
        on_sphere = scaled(local, self.form.radii)
        if is_known(square := on_sphere.dot(on_sphere)):
            return Vec3(), 0.0
        per_reach = jnp.where(square > 1e-30, jax.lax.rsqrt(square), 0.0)
        return scaled(on_sphere, self.form.radii) * per_reach, per_reach


class Corners(NamedTuple):
    """The faces and the edges at a vertex."""

    hulls: Hulls
    first: Any
    size: Any

    def face(self, i: Any) -> Any:
        return self.hulls.integer(self.first + CORNER * i)

    def neighbour(self, i: Any) -> Any:
        return self.hulls.integer(self.first + (CORNER * i + 1))

    def on_a_plane(self, i: Any) -> list[Any]:
        return [self.hulls.integer(self.first + (CORNER * i + n)) for n in range(2, CORNER)]


def scaled(a: Vec3, b: Vec3) -> Vec3:
    return Vec3(*map(times, a, b))


def _furthest_vertex(hulls: Hulls, form: Form, direction: Vec3, wanted: Scalar) -> tuple[Vec3, Any]:
    address = form.cells + _cell_of(direction, jnp.asarray(form.side, float))
    first = hulls.integer(address)
    count = jnp.where(wanted, (hulls.integer(address + 1) - first) // CANDIDATE, ZERO)

    def with_candidate(i: Any, best: tuple[Scalar, Any]) -> tuple[Scalar, Any]:
        height = hulls.point(own := first + CANDIDATE * i).dot(direction)
        return choose((i < count) & (height > best[0]), (height, own), best)

    _, best = repeat(count, with_candidate, (-math.inf, first))
    return hulls.point(best), hulls.integer(best + 3)


def _cell_of(direction: Vec3, side: Scalar) -> Any:
    x, y, z = direction
    is_x, is_y = (abs(x) >= abs(y)) & (abs(x) >= abs(z)), abs(y) >= abs(z)
    face, major, *across = choose(is_x, (0.0, x, y, z), choose(is_y, (2.0, y, z, x), (4.0, z, x, y)))
    u, v = (clamp(jnp.floor((each / abs(major) + 1) * (side / 2)), 0, side - 1) for each in across)
    return (((face + (major < 0)) * side + u) * side + v).astype(np.int32)
