"""The rows that act on one hinge or slide: its limits, and its friction loss. Each is extra armature."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, minus, plus, times, where
from jaxenv.physics.mujoco.constraint.active_set import Review
from jaxenv.physics.mujoco.constraint.impedance import friction_spring, limit_spring
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.smooth.forces import Dynamics
from jaxenv.physics.mujoco.smooth.tree import Tree


class Guesses(NamedTuple):
    pushing: list[Scalar]  # For each limit.
    slipping: list[list[Scalar]]  # For each friction loss: whether its force is at the upper bound, or at the lower.

    @classmethod
    def first(cls, tree: Tree, qvel: Sequence[Scalar]) -> "Guesses":
        speeds = [qvel[link.dofs.start] for link in tree.links if link.joint.friction_loss]
        limited = [link for link in tree.links if link.joint.limit and not link.joint.has_quaternion]
        return cls([True] * len(limited), [[speed < 0, speed > 0] for speed in speeds])


class _Limit(NamedTuple):
    dof: int
    sign: Scalar
    weight: Scalar
    target: Scalar

    def shortfall(self, qacc: Sequence[Scalar]) -> Scalar:
        return minus(self.target, times(self.sign, qacc[self.dof]))


class _Friction(NamedTuple):
    dof: int
    most: float
    weight: Scalar
    target: Scalar


class JointRows:
    """In one pose."""

    def __init__(self, tree: Tree, mobility: InvWeights, qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> None:
        self._limits: list[_Limit] = []
        self._frictions: list[_Friction] = []
        for link, own in zip(tree.links, mobility.joints, strict=True):
            joint, dof = link.joint, link.dofs.start
            if joint.limit and not joint.has_quaternion:
                sign, spring = limit_spring(joint.limit, qpos[link.positions.start], own)
                self._limits.append(_Limit(dof, sign, spring.weight, spring.target(times(sign, qvel[dof]))))
            if loss := joint.friction_loss:
                spring = friction_spring(loss.softness, own)
                self._frictions.append(_Friction(dof, loss.force, spring.weight, spring.target(qvel[dof])))

    def added_to(self, dynamics: Dynamics, guesses: Guesses) -> Dynamics:
        diagonal, forces = list(dynamics.armatures), list(dynamics.forces)
        for limit, pushes in zip(self._limits, guesses.pushing, strict=True):
            weight = where(pushes, limit.weight, 0.0)
            diagonal[limit.dof] = plus(diagonal[limit.dof], weight)
            forces[limit.dof] = plus(forces[limit.dof], times(weight, times(limit.sign, limit.target)))
        for (dof, most, weight, target), (upper, lower) in zip(self._frictions, guesses.slipping, strict=True):
            diagonal[dof] = plus(diagonal[dof], where(upper | lower, 0.0, weight))
            forces[dof] = plus(forces[dof], where(upper, most, where(lower, -most, weight * target)))
        return Dynamics(dynamics.inertias, diagonal, forces)

    def reviewed(self, guesses: Guesses, qacc: Sequence[Scalar], review: Review) -> tuple[Guesses, Review]:
        weights, shortfalls = [x.weight for x in self._limits], [x.shortfall(qacc) for x in self._limits]
        (review, pushing), slipping = review.of_rows(guesses.pushing, weights, shortfalls), []
        for (dof, most, weight, target), (upper, lower) in zip(self._frictions, guesses.slipping, strict=True):
            force = weight * (target - qacc[dof])
            may_change = [where(lower, 0.0, 1.0), where(upper, 0.0, 1.0)]  # From one bound to the other would cycle.
            bound = most + 2 * review.slack  # Here it is sticking that holds, so the slack must go the other way.
            review, both = review.of_rows([upper, lower], may_change, [force - bound, -force - bound])
            slipping.append(both)
        return Guesses(pushing, slipping), review

    def for_next_pose(self, guesses: Guesses) -> Guesses:
        """A limit nearly always pushes when it is reached."""
        pushing = [on | (limit.weight == 0) for on, limit in zip(guesses.pushing, self._limits, strict=True)]
        return guesses._replace(pushing=pushing)

    def limit_forces(self, qacc: Sequence[Scalar]) -> list[Scalar]:
        forces: list[Scalar] = [0.0] * len(qacc)
        for limit in self._limits:
            forces[limit.dof] = limit.sign * limit.weight * jnp.maximum(limit.shortfall(qacc), 0)
        return forces
