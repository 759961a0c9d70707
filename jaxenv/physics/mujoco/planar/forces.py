"""The dynamics without constraints: inertia, gravity, fluid, springs, dampers and motors."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxenv.physics.mujoco.joints import armatures, joint_forces
from jaxenv.physics.mujoco.model import WORLD, Scales
from jaxenv.physics.mujoco.planar.algebra import Inertia, Spatial
from jaxenv.physics.mujoco.planar.kinematics import Frame
from jaxenv.physics.mujoco.planar.model import Drag, PlanarModel
from jaxenv.physics.scalars import Scalar
from jaxenv.physics.vectors import Vec


class Dynamics(NamedTuple):
    """Both sides of (mass matrix) x = (joint forces), by link."""

    inertias: list[Inertia]
    armatures: list[Scalar]
    wrenches: dict[int, Spatial]
    joint_forces: dict[int, Scalar]


def link_inertias(model: PlanarModel, scales: Scales, frames: Sequence[Frame]) -> list[Inertia]:
    inertias = [Inertia()] * len(frames)
    for body, scale in zip(model.bodies, scales.mass, strict=True):
        center = frames[body.link].rotation.apply(body.center)
        inertias[body.link] += Inertia.rigid(body.mass * scale, body.inertia * scale, center)
    return inertias


def free_dynamics(
    model: PlanarModel,
    scales: Scales,
    frames: Sequence[Frame],
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
    motors: Sequence[Scalar],
) -> Dynamics:
    wrenches = dict.fromkeys(range(WORLD, len(model.links)), Spatial())
    for body, scale in zip(model.bodies, scales.mass, strict=True):
        frame = frames[body.link]
        center, spin = frame.rotation.apply(body.center), frame.twist.angular
        bias = frame.bias - center * (spin * spin)
        wrench = Spatial(0.0, (model.gravity * scales.gravity - bias) * (body.mass * scale))
        if body.drag:
            wrench += _drag(body.drag, frame.rotation.apply(body.drag.axis), frame.twist.twist_at(center))
        wrenches[body.link] += wrench.wrench_from(center)
    forces = dict(enumerate(joint_forces(model.source, scales, qpos, qvel, motors)))
    return Dynamics(link_inertias(model, scales, frames), armatures(model.source), wrenches, forces)


def _drag(drag: Drag, axis: Vec, twist: Spatial) -> Spatial:
    along = axis * drag.along.against(axis.dot(twist.linear))
    across = axis.left() * drag.across.against(axis.cross(twist.linear))
    return Spatial(drag.spin.against(twist.angular), along + across)
