"""Vectors in the plane as pairs of scalars, and choices between pytrees of scalars."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.kernels import is_differentiated
from jaxenv.physics.math.scalars import Scalar, dot, minus, plus, times
from jaxenv.runtime.angles import sin_cos

T = TypeVar("T")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Vec:
    x: Scalar
    y: Scalar

    def __add__(self, other: "Vec") -> "Vec":
        return Vec(plus(self.x, other.x), plus(self.y, other.y))

    def __sub__(self, other: "Vec") -> "Vec":
        return Vec(minus(self.x, other.x), minus(self.y, other.y))

    def __neg__(self) -> "Vec":
        return Vec(-self.x, -self.y)

    def __mul__(self, factor: Scalar) -> "Vec":
        return Vec(times(self.x, factor), times(self.y, factor))

    def dot(self, other: "Vec") -> Scalar:
        return dot((self.x, self.y), (other.x, other.y))

    def cross(self, other: "Vec") -> Scalar:
        return dot((self.x, self.y), (other.y, other.x), signs=(1, -1))

    def left(self) -> "Vec":
        """Return it turned a quarter anticlockwise, which is this point's velocity on a body that spins at 1 rad/s."""
        return Vec(-self.y, self.x)

    def right(self) -> "Vec":
        return Vec(self.y, -self.x)

    def length(self) -> Scalar:
        return jnp.sqrt(self.dot(self))


ZERO = Vec(0.0, 0.0)


class Rotation(NamedTuple):
    sin: Scalar
    cos: Scalar

    @classmethod
    def by(cls, angle: Scalar) -> "Rotation":
        return cls(*sin_cos(angle))

    def apply(self, v: Vec) -> Vec:
        return Vec(Vec(self.cos, self.sin).cross(Vec(v.y, v.x)), Vec(self.sin, self.cos).dot(v))

    def undo(self, v: Vec) -> Vec:
        return Vec(Vec(self.cos, self.sin).dot(v), Vec(self.cos, self.sin).cross(v))


class Symmetric2(NamedTuple):
    """A symmetric 2 by 2 matrix."""

    xx: Scalar
    xy: Scalar
    yy: Scalar

    def determinant(self) -> Scalar:
        return self.xx * self.yy - self.xy * self.xy

    def inverse(self) -> "Symmetric2":
        scale = 1 / self.determinant()
        return Symmetric2(self.yy * scale, -self.xy * scale, self.xx * scale)

    def apply(self, v: Vec) -> Vec:
        return Vec(Vec(self.xx, self.xy).dot(v), Vec(self.xy, self.yy).dot(v))


def choose(condition: Scalar, if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def least(candidates: Iterable[tuple[Scalar, T]]) -> tuple[Scalar, T]:
    """Return the first of the (score, item) pairs with the lowest score."""
    best, *others = candidates
    for other in others:
        best = choose(other[0] < best[0], other, best)
    return best


def clamp(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """On a bound it has the slope of the inside, which a saturated control needs. Bounds that meet keep their own."""
    if is_differentiated():
        return jnp.where(x < low, low, jnp.where(x > high, high, x))
    return jnp.minimum(jnp.maximum(x, low), high)
