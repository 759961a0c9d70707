"""The springs and dampers of joints, as in `mj_passive`. Each list has an entry for each degree of freedom."""

from collections.abc import Sequence

from jaxenv.physics.math.scalars import Scalar, is_known, minus, times
from jaxenv.physics.math.space import Quaternion
from jaxenv.physics.mujoco.smooth.tree import Tree


def with_passive_forces(
    tree: Tree, qpos: Sequence[Scalar], qvel: Sequence[Scalar], qfrc_actuator: Sequence[Scalar]
) -> list[Scalar]:
    """Return `qfrc_actuator - stiffness (qpos - qpos_spring) - damping qvel`."""
    springs: list[Scalar] = []
    for (joint, _, positions, dofs, *_), stiffness in zip(
        tree.links, tree.parameters.values.jnt_stiffness, strict=True
    ):
        if is_known(stiffness, 0) or joint.kind == "free":
            springs += [0.0] * len(dofs)
        elif joint.has_quaternion:
            axis, angle = Quaternion.of(qpos[i] for i in positions).rotation_vector()
            springs += axis * (stiffness * angle)
        else:
            springs.append(times(stiffness, minus(qpos[positions.start], joint.spring_rest)))
    dampers = map(times, tree.parameters.dampings(), qvel)
    return [minus(minus(x, spring), damper) for x, spring, damper in zip(qfrc_actuator, springs, dampers, strict=True)]
