"""The springs and dampers of joints, as in `mj_passive`. Each list has an entry for each degree of freedom."""

from collections.abc import Sequence

from jaxenv.physics.math.scalars import Scalar, minus, times
from jaxenv.physics.math.space import Quaternion
from jaxenv.physics.mujoco.model import Model, Scales


def armatures(model: Model) -> list[Scalar]:
    return _for_each_dof(model, [joint.armature for joint in model.joints])


def dampings(model: Model, scales: Scales) -> list[Scalar]:
    return _for_each_dof(
        model, [times(x.damping, scale) for x, scale in zip(model.joints, scales.damping, strict=True)]
    )


def with_passive_forces(
    model: Model, scales: Scales, qpos: Sequence[Scalar], qvel: Sequence[Scalar], qfrc_actuator: Sequence[Scalar]
) -> list[Scalar]:
    """Return `qfrc_actuator - stiffness (qpos - qpos_spring) - damping qvel`."""
    springs: list[Scalar] = []
    for joint, positions, dofs in zip(model.joints, model.position_ranges(), model.speed_ranges(), strict=True):
        if not joint.stiffness:
            springs += [0.0] * len(dofs)
        elif joint.has_quaternion:
            axis, angle = Quaternion.of(qpos[i] for i in positions).axis_and_angle()
            springs += axis * (joint.stiffness * angle)
        else:
            springs.append(times(joint.stiffness, minus(qpos[positions.start], joint.spring_rest)))
    dampers = map(times, dampings(model, scales), qvel)
    return [minus(minus(x, spring), damper) for x, spring, damper in zip(qfrc_actuator, springs, dampers, strict=True)]


def _for_each_dof(model: Model, by_joint: Sequence[Scalar]) -> list[Scalar]:
    return [value for value, dofs in zip(by_joint, model.speed_ranges(), strict=True) for _ in dofs]
