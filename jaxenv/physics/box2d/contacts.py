"""Contacts between a body and the terrain, as in `b2Contact` and `b2ContactSolver`."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import traced_once
from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.collision import NO_FEATURE, Manifold
from jaxenv.physics.box2d.lists import Items, folded
from jaxenv.physics.box2d.settings import LINEAR_SLOP, MAX_LINEAR_CORRECTION, SKIN
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import Symmetric2, Vec, choose, clamp

_MAX_CONDITION_NUMBER = 1000


class Impulse(NamedTuple):
    """The impulses that one contact point has applied in this step."""

    normal: Scalar = 0.0
    tangent: Scalar = 0.0


Impulses = tuple[Impulse, ...]


class Contact(NamedTuple):
    """The features and the impulses of a body's contact with one obstacle, which warm-start the next solve."""

    features: tuple[Scalar, ...] = (NO_FEATURE, NO_FEATURE)
    impulses: Impulses = (Impulse(), Impulse())

    @property
    def touching(self) -> Scalar:
        return (self.features[0] != NO_FEATURE) | (self.features[1] != NO_FEATURE)

    def updated(self, manifold: Manifold) -> "Contact":
        """Match a new manifold as `b2Contact::Update` does: a point with a known feature keeps its impulse."""

        def inherited(feature: Scalar) -> Impulse:
            second = choose(feature == self.features[1], self.impulses[1], Impulse())
            return choose(feature == self.features[0], self.impulses[0], second)

        features = tuple(point.feature for point in manifold.points)
        return Contact(features, tuple(map(inherited, features)))


class ContactCache(NamedTuple):
    """A body's contacts with its two nearest edges, and what a contact listener has heard of them.

    Attributes:
        grounded: Whether the last event was the beginning of a contact. The end of one clears it, even if the other
            edge still touches.
        has_touched: Whether any contact has ever begun.
    """

    contacts: tuple[Contact, ...] = (Contact(), Contact())
    grounded: Scalar = False
    has_touched: Scalar = False

    def with_contacts(self, contacts: Sequence[Contact]) -> "ContactCache":
        began = ended = False
        for old, new in zip(self.contacts, contacts, strict=True):
            began |= new.touching & ~old.touching
            ended |= old.touching & ~new.touching
        # Box2D reports the newest contact first, so when a body slides on to the next edge, the end comes last.
        return ContactCache(tuple(contacts), (self.grounded | began) & ~ended, self.has_touched | began)


class _Row(NamedTuple):
    """One point's constraint in one direction."""

    lever: Scalar  # The torque of a unit impulse.
    mass: Scalar  # The impulse that changes the point's speed by one, or zero for a point that does not count.


class ContactConstraint(NamedTuple):
    """A manifold in the velocity solve, as in `b2ContactSolver::InitializeVelocityConstraints`."""

    normal: Vec
    normal_rows: tuple[_Row, ...]
    tangent_rows: tuple[_Row, ...]
    k: Symmetric2  # The matrix from the two normal impulses to the two normal speeds.
    block_mass: Symmetric2  # Its inverse, for the points that count.

    @classmethod
    @traced_once
    def of(cls, shape: Shape, pose: Motion, manifold: Manifold) -> "ContactConstraint":
        arms = []
        for point in manifold.points:
            normal, arm, separation = manifold.measure(pose, point)
            arms.append(arm + normal * jnp.where(manifold.face_is_bodys, separation / 2, -separation / 2))  # Midway.

        def coupling(lever: Scalar, other: Scalar) -> Scalar:
            return shape.inverse_mass + shape.inverse_inertia * lever * other

        first, second = (arm.cross(normal) for arm in arms)
        k = Symmetric2(coupling(first, first), coupling(first, second), coupling(second, second))
        distinct = k.xx**2 < _MAX_CONDITION_NUMBER * k.determinant()
        counts = [manifold.points[0].exists, manifold.points[1].exists & (distinct | ~manifold.points[0].exists)]

        def rows(direction: Vec) -> tuple[_Row, ...]:
            levers = [arm.cross(direction) for arm in arms]
            return tuple(_Row(x, jnp.where(on, 1 / coupling(x, x), 0)) for x, on in zip(levers, counts, strict=True))

        normal_rows = rows(normal)
        alone = Symmetric2(normal_rows[0].mass, 0.0, normal_rows[1].mass)
        block_mass = choose(counts[0] & counts[1], k.inverse(), alone)
        return cls(normal, normal_rows, rows(normal.right()), k, block_mass)

    def warm_start(self, shape: Shape, velocity: Motion, impulses: Impulses) -> tuple[Motion, Impulses]:
        impulses = tuple(choose(row.mass > 0, x, Impulse()) for row, x in zip(self.normal_rows, impulses, strict=True))
        velocity = _apply(shape, velocity, self.normal, self.normal_rows, [each.normal for each in impulses])
        return _apply(shape, velocity, self.normal.right(), self.tangent_rows, [x.tangent for x in impulses]), impulses

    @traced_once
    def solve(self, shape: Shape, velocity: Motion, impulses: Impulses) -> tuple[Motion, Impulses]:
        """Take one iteration of `b2ContactSolver::SolveVelocityConstraints`.

        It solves the friction at each point in turn, and then both normal impulses at once.
        """
        tangent, frictions = self.normal.right(), []
        for row, old in zip(self.tangent_rows, impulses, strict=True):
            most = shape.friction * old.normal
            frictions.append(clamp(old.tangent - row.mass * _speed(velocity, tangent, row), -most, most))
            velocity = _apply(shape, velocity, tangent, [row], [frictions[-1] - old.tangent])

        before = Vec(*(each.normal for each in impulses))
        speeds = Vec(*(_speed(velocity, self.normal, row) for row in self.normal_rows))
        after = self._normal_impulses(speeds - self.k.apply(before))
        velocity = _apply(shape, velocity, self.normal, self.normal_rows, [after.x - before.x, after.y - before.y])
        return velocity, (Impulse(after.x, frictions[0]), Impulse(after.y, frictions[1]))

    def _normal_impulses(self, free_speeds: Vec) -> Vec:
        """Solve `K x + free_speeds >= 0` with `x >= 0`, as Box2D's block solver does.

        Either both points push, or only the first, or only the second, or neither.
        """
        both = -self.block_mass.apply(free_speeds)
        first = -self.normal_rows[0].mass * free_speeds.x
        second = jnp.maximum(-self.normal_rows[1].mass * free_speeds.y, 0)
        first_suffices = (first >= 0) & (self.k.xy * first + free_speeds.y >= 0)
        one = choose(first_suffices, Vec(first, 0.0), Vec(0.0, second))
        return choose(jnp.minimum(both.x, both.y) >= 0, both, one)


def _apply(shape: Shape, velocity: Motion, direction: Vec, rows: Sequence[_Row], amounts: Sequence[Scalar]) -> Motion:
    torque = sum(row.lever * amount for row, amount in zip(rows, amounts, strict=True))
    return velocity.pushed(shape, direction * sum(amounts), torque)


def _speed(velocity: Motion, direction: Vec, row: _Row) -> Scalar:
    return direction.dot(velocity.linear) + row.lever * velocity.angular


def solve_position(shape: Shape, pose: Motion, manifolds: Items, baumgarte: float) -> tuple[Motion, Scalar]:
    """Take one iteration of `b2ContactSolver::SolvePositionConstraints`. Also return the deepest overlap of skins."""
    return folded(lambda carry, manifold: _solve_position(shape, *carry, manifold, baumgarte), (pose, 0.0), manifolds)


@traced_once
def _solve_position(
    shape: Shape, pose: Motion, deepest: Scalar, manifold: Manifold, baumgarte: float
) -> tuple[Motion, Scalar]:
    for point in manifold.points:
        normal, arm, separation = manifold.measure(pose, point)
        overlap, lever = jnp.where(point.exists, SKIN - separation, 0), arm.cross(normal)
        correction = clamp(baumgarte * (overlap - LINEAR_SLOP), 0, MAX_LINEAR_CORRECTION)
        impulse = correction / (shape.inverse_mass + shape.inverse_inertia * lever**2)
        pose, deepest = pose.pushed(shape, normal * impulse, lever * impulse), jnp.maximum(overlap, deepest)
    return pose, deepest
