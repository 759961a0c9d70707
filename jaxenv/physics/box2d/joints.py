"""Revolute joints with a motor and limits, as in `b2RevoluteJoint`."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.box2d.bodies import Motion, Shape
from jaxenv.physics.box2d.settings import ANGULAR_SLOP, LINEAR_SLOP, MAX_ANGULAR_CORRECTION
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import ZERO, Rotation, Symmetric2, Vec, clamp

Pair = tuple[Motion, Motion]


class Joint(NamedTuple):
    """A revolute joint, whose angle is the second body's minus the first's."""

    bodies: tuple[int, int]
    anchors: tuple[Vec, Vec]  # From each body's centre of mass.
    lower: float
    upper: float
    motor_speed: Scalar = 0.0
    max_motor_torque: Scalar = 0.0


class JointImpulse(NamedTuple):
    """The impulses that a joint has applied to its second body in this step."""

    point: Vec = ZERO
    motor: Scalar = 0.0
    limit: Scalar = 0.0


class JointConstraint:
    """A joint in one step, as in `InitVelocityConstraints`. The starting poses decide its arms and its active limit."""

    def __init__(self, joint: Joint, shapes: Sequence[Shape], poses: Sequence[Motion], dt: float) -> None:
        self.joint, self._shapes = joint, [shapes[i] for i in joint.bodies]
        first, second = (poses[i] for i in joint.bodies)
        angle = second.angular - first.angular
        self._at_lower, self._at_upper = angle <= joint.lower, angle >= joint.upper
        self._limit_bounds = jnp.where(self._at_upper, -jnp.inf, 0), jnp.where(self._at_lower, jnp.inf, 0)
        self._max_motor_impulse = dt * joint.max_motor_torque
        self._axial_mass = 1 / sum(shape.inverse_inertia for shape in self._shapes)
        self._arms = self._arms_at((first, second))
        self._point_mass = self._point_response(self._arms).inverse()
        # Box2D's 3 by 3 block for the point and the limit, with the point eliminated.
        self._spin_response = sum((arm.left() * shape.inverse_inertia for shape, arm in self._each(self._arms)), ZERO)
        self._point_per_limit = self._point_mass.apply(self._spin_response)
        self._limit_mass = 1 / (1 / self._axial_mass - self._spin_response.dot(self._point_per_limit))

    def warm_start(self, velocities: Pair, impulse: JointImpulse) -> tuple[Pair, JointImpulse]:
        impulse = impulse._replace(limit=clamp(impulse.limit, *self._limit_bounds))
        return self._apply_impulse(velocities, self._arms, impulse.point, impulse.motor + impulse.limit), impulse

    def solve_velocity(self, velocities: Pair, old: JointImpulse) -> tuple[Pair, JointImpulse]:
        """Solve the motor, and then the point and the limit together, as `SolveVelocityConstraints` does."""
        excess = velocities[1].angular - velocities[0].angular - self.joint.motor_speed
        motor = clamp(old.motor - self._axial_mass * excess, -self._max_motor_impulse, self._max_motor_impulse)
        first, second = self._apply_impulse(velocities, self._arms, ZERO, motor - old.motor)

        point = self._point_mass.apply(first.at(self._arms[0]) - second.at(self._arms[1]))
        spin = second.angular - first.angular + self._spin_response.dot(point)
        limit = clamp(old.limit - self._limit_mass * spin, *self._limit_bounds)
        point -= self._point_per_limit * (limit - old.limit)
        velocities = self._apply_impulse((first, second), self._arms, point, limit - old.limit)
        return velocities, JointImpulse(old.point + point, motor, limit)

    def solve_position(self, poses: Pair) -> tuple[Pair, Scalar]:
        """Solve the limit and then the point, as `SolvePositionConstraints` does. Say if both were within the slop."""
        angle = poses[1].angular - poses[0].angular
        beyond = jnp.where(
            self._at_lower, self.joint.lower - angle, jnp.where(self._at_upper, angle - self.joint.upper, 0)
        )
        turn = self._axial_mass * clamp(beyond - ANGULAR_SLOP, 0, MAX_ANGULAR_CORRECTION)
        poses = self._apply_impulse(poses, self._arms, ZERO, jnp.where(self._at_lower, turn, -turn))

        arms = self._arms_at(poses)
        error = (poses[0].linear - poses[1].linear) + (arms[0] - arms[1])
        poses = self._apply_impulse(poses, arms, self._point_response(arms).inverse().apply(error), 0.0)
        return poses, (error.dot(error) <= LINEAR_SLOP**2) & (beyond <= ANGULAR_SLOP)

    def _each(self, arms: Sequence[Vec]) -> list[tuple[Shape, Vec]]:
        return list(zip(self._shapes, arms, strict=True))

    def _arms_at(self, poses: Pair) -> list[Vec]:
        return [Rotation.by(pose.angular).apply(anchor) for pose, anchor in zip(poses, self.joint.anchors, strict=True)]

    def _point_response(self, arms: Sequence[Vec]) -> Symmetric2:
        """Return Box2D's K, the matrix from an impulse at the anchor to the relative velocity there."""
        return Symmetric2(
            sum(shape.inverse_mass + shape.inverse_inertia * arm.y**2 for shape, arm in self._each(arms)),
            sum(-shape.inverse_inertia * arm.x * arm.y for shape, arm in self._each(arms)),
            sum(shape.inverse_mass + shape.inverse_inertia * arm.x**2 for shape, arm in self._each(arms)),
        )

    def _apply_impulse(self, pair: Pair, arms: Sequence[Vec], impulse: Vec, torque: Scalar) -> Pair:
        first = pair[0].pushed(self._shapes[0], -impulse, -(arms[0].cross(impulse) + torque))
        return first, pair[1].pushed(self._shapes[1], impulse, arms[1].cross(impulse) + torque)
