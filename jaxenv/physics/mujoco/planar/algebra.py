"""Spatial algebra in the plane. Everything is in the world's axes, about a link's origin."""

import dataclasses

import jax

from jaxenv.physics.scalars import Scalar, plus, times
from jaxenv.physics.vectors import ZERO, Symmetric2, Vec


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Spatial:
    """A twist (a spin and the origin's velocity), its rate of change, or a wrench (a torque and a force)."""

    angular: Scalar = 0.0
    linear: Vec = ZERO

    def __add__(self, other: "Spatial") -> "Spatial":
        return Spatial(plus(self.angular, other.angular), self.linear + other.linear)

    def __mul__(self, factor: Scalar) -> "Spatial":
        return Spatial(times(self.angular, factor), self.linear * factor)

    def dot(self, other: "Spatial") -> Scalar:
        return plus(times(self.angular, other.angular), self.linear.dot(other.linear))

    def twist_at(self, arm: Vec) -> "Spatial":
        """The same motion, about the point at `arm` from the origin."""
        return Spatial(self.angular, self.linear + arm.left() * self.angular)

    def wrench_from(self, arm: Vec) -> "Spatial":
        """A wrench that acts at `arm`, about the origin."""
        return Spatial(plus(self.angular, arm.cross(self.linear)), self.linear)


@dataclasses.dataclass(frozen=True)
class Inertia:
    """A symmetric map from a twist's rate to a wrench."""

    angular: Scalar = 0.0
    coupling: Vec = ZERO
    linear: Symmetric2 = Symmetric2(0.0, 0.0, 0.0)  # noqa: RUF009 (a tuple)

    @classmethod
    def rigid(cls, mass: Scalar, inertia: Scalar, center: Vec) -> "Inertia":
        return cls(inertia + times(mass, center.dot(center)), center.left() * mass, Symmetric2(mass, 0.0, mass))

    @classmethod
    def outer(cls, direction: Spatial, weight: Scalar) -> "Inertia":
        """One that resists along a single direction."""
        scaled, (x, y) = direction * weight, (direction.linear.x, direction.linear.y)
        linear = Symmetric2(times(scaled.linear.x, x), times(scaled.linear.x, y), times(scaled.linear.y, y))
        return cls(times(scaled.angular, direction.angular), scaled.linear * direction.angular, linear)

    def __add__(self, other: "Inertia") -> "Inertia":
        linear = Symmetric2(*(a + b for a, b in zip(self.linear, other.linear, strict=True)))
        return Inertia(self.angular + other.angular, self.coupling + other.coupling, linear)

    def apply(self, twist: Spatial) -> Spatial:
        torque = times(self.angular, twist.angular) + self.coupling.dot(twist.linear)
        return Spatial(torque, self.coupling * twist.angular + self.linear.apply(twist.linear))

    def moved_from(self, arm: Vec) -> "Inertia":
        """An inertia about the point at `arm`, about the origin."""
        coupling = self.coupling + self.linear.apply(arm.left())
        return Inertia(self.angular + arm.left().dot(self.coupling + coupling), coupling, self.linear)
