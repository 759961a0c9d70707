"""The discrete step of joined bodies, as in `b2Island::Solve`: the velocity solve, the position solve, and sleep."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.physics.box2d import settings
from jaxenv.physics.box2d.bodies import Body, Motion, Shape, integrate
from jaxenv.physics.box2d.contacts import ContactConstraint, solve_position
from jaxenv.physics.box2d.joints import Joint, JointConstraint, JointImpulse
from jaxenv.physics.box2d.lists import Items, mapped, updated
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import ZERO, choose


class Mechanism(NamedTuple):
    """The constants of a world. Its joints are in the order of solving."""

    shapes: tuple[Shape, ...]
    joints: tuple[Joint, ...]
    terrain_spacing: float
    dt: float
    velocity_iterations: int
    position_iterations: int


class Island(NamedTuple):
    """The state that the bodies share: the joints' impulses for the warm start, and their sleep."""

    joint_impulses: tuple[JointImpulse, ...]
    still_steps: Scalar = 0.0  # For how long all have been nearly at rest.
    asleep: Scalar = False


def solve(
    mechanism: Mechanism,
    bodies: Sequence[Body],
    island: Island,
    manifolds: Sequence[Items],
    impulses: Sequence[Items],
) -> tuple[list[Body], Island, list[Any]]:
    """Advance bodies whose velocities include the step's forces. Each has a list of manifolds and their impulses."""
    poses, velocities = [body.pose for body in bodies], [body.velocity for body in bodies]
    joints = [JointConstraint(joint, mechanism.shapes, poses, mechanism.dt) for joint in mechanism.joints]
    contacts = [
        mapped(functools.partial(ContactConstraint.of, shape, pose), own)
        for shape, pose, own in zip(mechanism.shapes, poses, manifolds, strict=True)
    ]
    start = _Velocities(velocities, island.joint_impulses, impulses)
    solved = _solve_velocities(mechanism, joints, contacts, start)
    moved = [integrate(*each, mechanism.dt) for each in zip(poses, solved.bodies, strict=True)]
    poses, settled = _solve_positions(mechanism, joints, manifolds, [body.pose for body in moved])
    bodies, island = _sleep(list(map(Body, poses, (body.velocity for body in moved))), island, settled, mechanism.dt)
    return bodies, island._replace(joint_impulses=solved.joints), solved.contacts


class _Velocities(NamedTuple):
    bodies: list[Motion]
    joints: tuple[JointImpulse, ...]
    contacts: Any  # For each body, the Impulses of each manifold.


def _solve_velocities(
    mechanism: Mechanism, joints: Sequence[JointConstraint], contacts: Sequence[Items], start: _Velocities
) -> _Velocities:
    """Warm-start from the last step's impulses, and run Gauss-Seidel sweeps over the joints and then the contacts."""

    def sweep(on_joint: Any, on_contact: Any, before: _Velocities) -> _Velocities:
        bodies, joint_impulses, contact_impulses = list(before.bodies), list(before.joints), list(before.contacts)
        for i, joint in enumerate(joints):
            a, b = joint.joint.bodies
            (bodies[a], bodies[b]), joint_impulses[i] = on_joint(joint, (bodies[a], bodies[b]), joint_impulses[i])
        for a, shape in enumerate(mechanism.shapes):
            bodies[a], contact_impulses[a] = _sweep(on_contact, shape, bodies[a], contacts[a], contact_impulses[a])
        return _Velocities(bodies, tuple(joint_impulses), contact_impulses)

    warm = sweep(JointConstraint.warm_start, ContactConstraint.warm_start, start)
    iterate = functools.partial(sweep, JointConstraint.solve_velocity, ContactConstraint.solve)
    # Two sweeps at a time halve the kernels that plain JAX launches.
    count = mechanism.velocity_iterations
    solved: _Velocities = jax.lax.fori_loop(0, count, lambda _, before: iterate(before), warm, unroll=2)
    return solved


def _sweep(method: Any, shape: Shape, velocity: Motion, contacts: Items, impulses: Items) -> tuple[Motion, Items]:
    return updated(lambda velocity, contact, own: method(contact, shape, velocity, own), velocity, contacts, impulses)


def _solve_positions(
    mechanism: Mechanism,
    joints: Sequence[JointConstraint],
    manifolds: Sequence[Items],
    poses: list[Motion],
) -> tuple[list[Motion], Scalar]:
    """Move the bodies until overlaps and joint errors are small. Also return whether the iterations sufficed."""

    def iterate(carry: tuple[int, list[Motion], Scalar]) -> tuple[int, list[Motion], Scalar]:
        count, poses, settled = carry[0], list(carry[1]), True
        for i, shape in enumerate(mechanism.shapes):
            poses[i], deepest = solve_position(shape, poses[i], manifolds[i], settings.BAUMGARTE)
            settled &= deepest <= 3 * settings.LINEAR_SLOP
        for joint in joints:
            a, b = joint.joint.bodies
            (poses[a], poses[b]), holds = joint.solve_position((poses[a], poses[b]))
            settled &= holds
        return count + 1, poses, settled

    def unfinished(carry: tuple[int, list[Motion], Scalar]) -> Scalar:
        return (carry[0] < mechanism.position_iterations) & ~carry[2]

    return jax.lax.while_loop(unfinished, iterate, (0, poses, False))[1:]


def _sleep(bodies: list[Body], island: Island, settled: Scalar, dt: float) -> tuple[list[Body], Island]:
    def is_still(velocity: Motion) -> Scalar:
        slow = velocity.linear.dot(velocity.linear) <= settings.LINEAR_SLEEP_SPEED**2
        return slow & (jnp.abs(velocity.angular) <= settings.ANGULAR_SLEEP_SPEED)

    still = functools.reduce(operator.and_, (is_still(body.velocity) for body in bodies))
    still_steps = jnp.where(still, island.still_steps + 1, 0)
    asleep = settled & (still_steps >= _steps_to_sleep(dt))
    bodies = [Body(body.pose, choose(asleep, Motion(ZERO, 0.0), body.velocity)) for body in bodies]
    return bodies, island._replace(still_steps=still_steps, asleep=asleep)


def _steps_to_sleep(dt: float) -> int:
    """Return how many still steps end in sleep. Box2D adds the time up in float32, whose rounding can cost one."""
    times = np.cumsum(np.full(math.ceil(settings.TIME_TO_SLEEP / dt) + 1, dt, np.float32))
    return int(np.argmax(times >= settings.TIME_TO_SLEEP)) + 1
