"""Vectors and rotations in three dimensions, as separate scalars."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import is_differentiated
from jaxenv.physics.math.scalars import Scalar, dot, is_known, minus, plus, times, where
from jaxenv.runtime.angles import sin_cos

_SLIGHT = 1e-9  # A turn by no angle has no axis, but it has a derivative. Below this angle, that is the series'.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Vec3:
    x: Scalar = 0.0
    y: Scalar = 0.0
    z: Scalar = 0.0

    @classmethod
    def tidy(cls, numbers: Iterable[float]) -> "Vec3":
        """Make a vector from a model's numbers, without the rounding noise around 0 and 1 that would cost products."""
        return cls(*(float(round(x)) if abs(x - round(x)) < 2e-15 else float(x) for x in numbers))

    def __iter__(self) -> Iterator[Scalar]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: "Vec3") -> "Vec3":
        return Vec3(*map(plus, self, other))

    def __sub__(self, other: "Vec3") -> "Vec3":
        return Vec3(*map(minus, self, other))

    def __neg__(self) -> "Vec3":
        return Vec3() - self

    def __mul__(self, factor: Scalar) -> "Vec3":
        return Vec3(*(times(each, factor) for each in self))

    def dot(self, other: "Vec3") -> Scalar:
        return dot(self, other)

    def cross(self, other: "Vec3", start: Iterable[Scalar] = (0.0, 0.0, 0.0)) -> "Vec3":
        """Return `start` plus the cross product."""
        a, b = tuple(self), tuple(other)
        return Vec3(*(dot((a[i - 2], a[i - 1]), (b[i - 1], b[i - 2]), x, (1, -1)) for i, x in enumerate(start)))

    def length(self) -> Scalar:
        square = self.dot(self)
        return math.sqrt(square) if is_known(square) else jnp.sqrt(square)

    def direction(self, otherwise: "Vec3", shortest: float = 1e-15) -> "Vec3":
        """Return the unit vector, or `otherwise` if this one is too short to have one."""
        length = self.length()
        if is_known(length):
            return self * (1 / length) if length > shortest else otherwise
        return (self * (1 / length)).unless(length <= shortest, otherwise)

    def unless(self, flag: Scalar, other: "Vec3") -> "Vec3":
        return Vec3(*(where(flag, b, a) for a, b in zip(self, other, strict=True)))


X, Y, Z = Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0), Vec3(0.0, 0.0, 1.0)


class Axes(NamedTuple):
    """A rotation matrix, as its three columns."""

    x: Vec3 = X
    y: Vec3 = Y
    z: Vec3 = Z

    def apply(self, v: Vec3, start: Iterable[Scalar] = (0.0, 0.0, 0.0)) -> Vec3:
        return Vec3(*(dot(row, v, x) for row, x in zip(zip(*self, strict=True), start, strict=True)))

    def undo(self, v: Vec3) -> Vec3:
        return Vec3(*(axis.dot(v) for axis in self))

    def after(self, other: "Axes") -> "Axes":
        return Axes(*map(self.apply, other))

    def turned_about_z(self, angle: Scalar) -> "Axes":
        sin, cos = _sin_cos(angle)
        return Axes(self.x * cos + self.y * sin, self.y * cos - self.x * sin, self.z)


class Quaternion(NamedTuple):
    w: Scalar = 1.0
    vector: Vec3 = Vec3()

    @classmethod
    def of(cls, numbers: Iterable[Scalar]) -> "Quaternion":
        """Normalise MuJoCo's four numbers, with w first. As there, four zeros mean no rotation."""
        w, *vector = numbers
        square = dot((w, *vector), (w, *vector))
        is_null = square < 1e-30
        scale = where(is_null, 0.0, square**-0.5 if is_known(square) else jax.lax.rsqrt(square))
        return cls(where(is_null, 1.0, times(w, scale)), Vec3(*vector) * scale)

    @classmethod
    def about(cls, axis: Vec3, angle: Scalar) -> "Quaternion":
        sin, cos = _sin_cos(times(angle, 0.5))
        return cls(cos, axis * sin)

    @classmethod
    def by(cls, turn: Vec3) -> "Quaternion":
        """Make one from a rotation vector."""
        w, vector = cls.about(turn.direction(X), angle := turn.length())
        return cls(w, vector.unless(angle < _SLIGHT, turn * 0.5) if is_differentiated() else vector)

    def numbers(self) -> list[Scalar]:
        return [self.w, *self.vector]

    def inverse(self) -> "Quaternion":
        return Quaternion(self.w, -self.vector)

    def after(self, other: "Quaternion") -> "Quaternion":
        w = minus(times(self.w, other.w), self.vector.dot(other.vector))
        return Quaternion(w, self.vector.cross(other.vector, other.vector * self.w + self.vector * other.w))

    def axes(self) -> Axes:
        twice = self.vector * 2.0
        return Axes(*(twice.cross(self.vector.cross(axis, axis * self.w), axis) for axis in Axes()))

    def axis_and_angle(self) -> tuple[Vec3, Scalar]:
        """Return the rotation the shorter way round, so the angle is at most pi."""
        half = jnp.arctan2(self.vector.length(), jnp.abs(self.w))
        return self.vector.direction(X) * jnp.where(self.w < 0, -1.0, 1.0), 2 * half

    def rotation_vector(self) -> tuple[Vec3, Scalar]:
        """Return it as a vector and a factor, which are the axis and the angle wherever there is an axis."""
        axis, angle = self.axis_and_angle()
        if not is_differentiated():
            return axis, angle
        return axis.unless(angle < _SLIGHT, self.vector * (2 / self.w)), where(angle < _SLIGHT, 1.0, angle)


def _sin_cos(angle: Scalar) -> tuple[Scalar, Scalar]:
    return (math.sin(angle), math.cos(angle)) if is_known(angle) else sin_cos(angle)
