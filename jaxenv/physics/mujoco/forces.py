"""The dynamics without constraints: inertia, gravity, fluid, springs, dampers and motors."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.mujoco.kinematics import Frame
from jaxenv.physics.mujoco.model import WORLD, Drag, Model, Scales
from jaxenv.physics.mujoco.spatial import Inertia, Spatial
from jaxenv.physics.vectors import Scalar, Vec, clamp, times

_LARGEST_CONTROL = 1e10


class Dynamics(NamedTuple):
    """Both sides of (mass matrix) x = (joint forces), by link."""

    inertias: list[Inertia]
    armatures: list[Scalar]
    wrenches: dict[int, Spatial]
    joint_forces: dict[int, Scalar]


def link_inertias(model: Model, scales: Scales, frames: Sequence[Frame]) -> list[Inertia]:
    inertias = [Inertia()] * len(frames)
    for body, scale in zip(model.bodies, scales.mass, strict=True):
        center = frames[body.link].rotation.apply(body.center)
        inertias[body.link] += Inertia.rigid(body.mass * scale, body.inertia * scale, center)
    return inertias


def dampings(model: Model, scales: Scales) -> list[Scalar]:
    return [times(link.damping, scale) for link, scale in zip(model.links, scales.damping, strict=True)]


def motor_forces(model: Model, scales: Scales, controls: Sequence[Scalar]) -> list[Scalar]:
    """As in MuJoCo, one control that is NaN or absurdly large turns all the motors off."""
    controls = [clamp(x, motor.lowest, motor.highest) for motor, x in zip(model.motors, controls, strict=True)]
    are_sound = functools.reduce(operator.and_, (jnp.abs(x) <= _LARGEST_CONTROL for x in controls), True)
    forces = [0.0] * len(model.links)
    for motor, scale, control in zip(model.motors, scales.gear, controls, strict=True):
        forces[motor.link] += motor.gear * scale * jnp.where(are_sound, control, 0)
    return forces


def free_dynamics(
    model: Model,
    scales: Scales,
    frames: Sequence[Frame],
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
    motors: Sequence[Scalar],
) -> Dynamics:
    joint_forces = {
        i: motors[i] - times(link.stiffness, qpos[i] - link.spring_rest) - times(damping, qvel[i])
        for i, (link, damping) in enumerate(zip(model.links, dampings(model, scales), strict=True))
    }
    wrenches = dict.fromkeys(range(WORLD, len(model.links)), Spatial())
    for body, scale in zip(model.bodies, scales.mass, strict=True):
        frame = frames[body.link]
        center, spin = frame.rotation.apply(body.center), frame.twist.angular
        bias = frame.bias - center * (spin * spin)
        wrench = Spatial(0.0, (model.gravity * scales.gravity - bias) * (body.mass * scale))
        if body.drag:
            wrench += _drag(body.drag, frame.rotation.apply(body.drag.axis), frame.twist.twist_at(center))
        wrenches[body.link] += wrench.wrench_from(center)
    armatures = [link.armature for link in model.links]
    return Dynamics(link_inertias(model, scales, frames), armatures, wrenches, joint_forces)


def _drag(drag: Drag, axis: Vec, twist: Spatial) -> Spatial:
    def resistance(speed: Scalar, linear: float, quadratic: float) -> Scalar:
        return -speed * (linear + quadratic * jnp.abs(speed))

    along = axis * resistance(axis.dot(twist.linear), drag.viscous, drag.along)
    across = axis.left() * resistance(axis.cross(twist.linear), drag.viscous, drag.across)
    return Spatial(resistance(twist.angular, drag.viscous_spin, drag.spin), along + across)
