"""Featherstone's spatial algebra: twists, wrenches and inertias, with the angular part first."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import jax

from jaxenv.physics.math.scalars import Scalar, dot, minus, plus, plus_times, times
from jaxenv.physics.math.space import Axes, Vec3


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Spatial:
    """A twist (a spin and a point's velocity), its rate of change, or a wrench (a torque and a force)."""

    angular: Vec3 = Vec3()  # noqa: RUF009 (frozen)
    linear: Vec3 = Vec3()  # noqa: RUF009

    @classmethod
    def of(cls, numbers: Sequence[Scalar]) -> "Spatial":
        return cls(Vec3(*numbers[:3]), Vec3(*numbers[3:]))

    @classmethod
    def force(cls, force: Vec3, point: Vec3) -> "Spatial":
        return cls(point.cross(force), force)

    def __iter__(self) -> Iterator[Scalar]:
        return itertools.chain(self.angular, self.linear)

    def __add__(self, other: "Spatial") -> "Spatial":
        return Spatial(self.angular + other.angular, self.linear + other.linear)

    def __sub__(self, other: "Spatial") -> "Spatial":
        return Spatial(self.angular - other.angular, self.linear - other.linear)

    def __mul__(self, factor: Scalar) -> "Spatial":
        return Spatial(self.angular * factor, self.linear * factor)

    def velocity_at(self, point: Vec3) -> Vec3:
        return self.angular.cross(point, self.linear)

    def twist_at(self, point: Vec3) -> "Spatial":
        """Return the same motion about another point, as `mju_transformSpatial` does."""
        return Spatial(self.angular, self.velocity_at(point))

    def wrench_at(self, point: Vec3) -> "Spatial":
        """Return the same wrench about another point."""
        return Spatial(self.linear.cross(point, self.angular), self.linear)

    def applied_at(self, point: Vec3) -> "Spatial":
        """Take this wrench to be about `point`, and return it about the origin."""
        return Spatial(point.cross(self.linear, self.angular), self.linear)

    def cross_motion(self, twist: "Spatial", start: "Spatial") -> "Spatial":
        """Return `start` plus the rate at which this motion changes a twist that it carries (`mju_crossMotion`)."""
        linear = self.linear.cross(twist.angular, self.angular.cross(twist.linear, start.linear))
        return Spatial(self.angular.cross(twist.angular, start.angular), linear)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Symmetric:
    """A symmetric matrix, such as an inertia. Each row is stored up to the diagonal."""

    lower: list[list[Scalar]]

    @classmethod
    def diagonal(cls, entries: Iterable[Scalar]) -> "Symmetric":
        return cls([[*[0.0] * i, entry] for i, entry in enumerate(entries)])

    @classmethod
    def zero(cls, size: int) -> "Symmetric":
        return cls.diagonal([0.0] * size)

    def rows(self) -> list[list[Scalar]]:
        return [row + [later[i] for later in self.lower[i + 1 :]] for i, row in enumerate(self.lower)]

    def __add__(self, other: "Symmetric") -> "Symmetric":
        return Symmetric([list(map(plus, *rows)) for rows in zip(self.lower, other.lower, strict=True)])

    def __mul__(self, factor: Scalar) -> "Symmetric":
        return Symmetric([[times(x, factor) for x in row] for row in self.lower])

    def apply(self, vector: Iterable[Scalar]) -> list[Scalar]:
        return [dot(row, vector) for row in self.rows()]

    def plus_outer(self, a: Iterable[Scalar], b: Iterable[Scalar]) -> "Symmetric":
        """Return this matrix plus `a b'`. Only the lower half is added, so the whole sum must be symmetric."""
        return Symmetric([plus_times(row, list(b)[: len(row)], x) for row, x in zip(self.lower, a, strict=True)])

    def rotated(self, rotation: Axes) -> "Symmetric":
        result = Symmetric.zero(3)
        for axis, row in zip(rotation, self.rows(), strict=True):
            result = result.plus_outer(axis, rotation.apply(Vec3(*row)))
        return result


def point_inertia(mass: Symmetric, point: Vec3, start: Symmetric) -> Symmetric:
    """Return `start` plus the spatial inertia of a point whose mass may depend on the direction."""
    coupling = [point.cross(Vec3(*row)) for row in mass.rows()]
    rows = start.rows()
    angular = [
        point.cross(Vec3(*column), row[:3]) for column, row in zip(zip(*coupling, strict=True), rows, strict=False)
    ]
    linear = [map(plus, [*left, *right], row) for left, right, row in zip(coupling, mass.lower, rows[3:], strict=True)]
    return Symmetric([row[: i + 1] for i, row in enumerate([*map(list, angular), *map(list, linear)])])


def inertia_from(point: Vec3, inertia: Symmetric) -> Symmetric:
    """Take an inertia to be about `point`, and return it about the origin."""
    columns = [list(Spatial.of(row).applied_at(point)) for row in inertia.rows()]
    rows = [list(Spatial.of(row).applied_at(point)) for row in list(zip(*columns, strict=True))[:3]]
    return Symmetric([row[: i + 1] for i, row in enumerate(rows + columns[3:])])


def rigid_inertia(mass: Scalar, center: Vec3, about_center: Symmetric) -> Symmetric:
    padded = Symmetric(about_center.lower + Symmetric.zero(6).lower[3:])
    return point_inertia(Symmetric.diagonal([mass] * 3), center, padded)


def articulate(inertia: Symmetric, axis: Spatial, armature: Scalar) -> tuple[Symmetric, Spatial, Scalar]:
    """Put an inertia I behind a joint with the axis S. Return the articulated inertia, U / D and 1 / D.

    In Featherstone's notation, U = I S, D = S' U + armature, and the articulated inertia is I - U U' / D.
    """
    u = Spatial.of(inertia.apply(axis))
    inverse_d = 1 / dot(axis, u, armature)
    u_over_d = u * inverse_d
    return inertia.plus_outer([minus(0.0, x) for x in u], u_over_d), u_over_d, inverse_d
