"""The rows of one hinge or slide, as in `mj_instantiateLimit` and `mj_instantiateFriction`.

Such a row's Jacobian is 1 or -1 on one degree of freedom, so an active one adds `efc_D` to the joint's armature.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, minus, plus, times, where
from jaxenv.physics.mujoco.constraint.active_set import Pivoting
from jaxenv.physics.mujoco.constraint.impedance import friction_impedance, limit_impedance
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.smooth.forces import Dynamics
from jaxenv.physics.mujoco.smooth.tree import Tree


class ActiveSet(NamedTuple):
    """The state of the joints' rows, like MuJoCo's `efc_state`."""

    limits: list[Scalar]  # For each limit: whether it is active.
    slipping: list[list[Scalar]]  # For each friction loss: whether its force is at the upper bound, or at the lower.

    @classmethod
    def first(cls, tree: Tree, qvel: Sequence[Scalar]) -> "ActiveSet":
        speeds = [qvel[link.dofs.start] for link in tree.links if link.joint.friction_loss]
        limited = [link for link in tree.links if link.joint.limit and not link.joint.has_quaternion]
        return cls([True] * len(limited), [[speed < 0, speed > 0] for speed in speeds])


class _Limit(NamedTuple):
    dof: int
    sign: Scalar
    efc_D: Scalar
    aref: Scalar

    def residual(self, qacc: Sequence[Scalar]) -> Scalar:
        return minus(self.aref, times(self.sign, qacc[self.dof]))


class _Friction(NamedTuple):
    dof: int
    loss: float
    efc_D: Scalar
    aref: Scalar


class JointRows:
    """The rows of the joints' limits and friction loss in one state."""

    def __init__(self, tree: Tree, invweight: InvWeights, qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> None:
        self._limits: list[_Limit] = []
        self._frictions: list[_Friction] = []
        for link, own in zip(tree.links, invweight.joints, strict=True):
            joint, dof = link.joint, link.dofs.start
            if joint.limit and not joint.has_quaternion:
                sign, impedance = limit_impedance(joint.limit, qpos[link.positions.start], own)
                self._limits.append(_Limit(dof, sign, impedance.efc_D, impedance.aref(times(sign, qvel[dof]))))
            if friction := joint.friction_loss:
                impedance = friction_impedance(friction.solparam, own)
                self._frictions.append(_Friction(dof, friction.force, impedance.efc_D, impedance.aref(qvel[dof])))

    def added_to(self, dynamics: Dynamics, active_set: ActiveSet) -> Dynamics:
        diagonal, forces = list(dynamics.armatures), list(dynamics.forces)
        for limit, is_active in zip(self._limits, active_set.limits, strict=True):
            efc_D = where(is_active, limit.efc_D, 0.0)
            diagonal[limit.dof] = plus(diagonal[limit.dof], efc_D)
            forces[limit.dof] = plus(forces[limit.dof], times(efc_D, times(limit.sign, limit.aref)))
        for (dof, loss, efc_D, aref), (upper, lower) in zip(self._frictions, active_set.slipping, strict=True):
            diagonal[dof] = plus(diagonal[dof], where(upper | lower, 0.0, efc_D))
            forces[dof] = plus(forces[dof], where(upper, loss, where(lower, -loss, efc_D * aref)))
        return Dynamics(dynamics.inertias, diagonal, forces)

    def pivoted(self, active_set: ActiveSet, qacc: Sequence[Scalar], pivoting: Pivoting) -> tuple[ActiveSet, Pivoting]:
        efc_Ds, residuals = [x.efc_D for x in self._limits], [x.residual(qacc) for x in self._limits]
        (pivoting, active), slipping = pivoting.of_rows(active_set.limits, efc_Ds, residuals), []
        for (dof, loss, efc_D, aref), (upper, lower) in zip(self._frictions, active_set.slipping, strict=True):
            force = efc_D * (aref - qacc[dof])
            may_change = [where(lower, 0.0, 1.0), where(upper, 0.0, 1.0)]  # From one bound to the other would cycle.
            bound = loss + 2 * pivoting.tolerance  # Sticking is the stable state here, so it gets the tolerance.
            pivoting, both = pivoting.of_rows([upper, lower], may_change, [force - bound, -force - bound])
            slipping.append(both)
        return ActiveSet(active, slipping), pivoting

    def for_next_pose(self, active_set: ActiveSet) -> ActiveSet:
        """Mark the limits that are not reached as active, since a limit nearly always acts once it is."""
        active = [on | (limit.efc_D == 0) for on, limit in zip(active_set.limits, self._limits, strict=True)]
        return active_set._replace(limits=active)

    def limit_forces(self, qacc: Sequence[Scalar]) -> list[Scalar]:
        forces: list[Scalar] = [0.0] * len(qacc)
        for limit in self._limits:
            forces[limit.dof] = limit.sign * limit.efc_D * jnp.maximum(limit.residual(qacc), 0)
        return forces
