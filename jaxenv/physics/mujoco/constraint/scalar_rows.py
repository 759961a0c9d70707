"""The rows that every state of a model has: limits, friction loss and equalities.

Which degrees of freedom each acts on is known while tracing. An active one that acts on just one adds to its armature.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, is_known, plus, times, where
from jaxenv.physics.math.space import Quaternion
from jaxenv.physics.math.vectors import clamp
from jaxenv.physics.mujoco.constraint.equalities import equality_rows
from jaxenv.physics.mujoco.constraint.impedance import RowImpedance, friction_impedance, limit_impedance, nearer_limit
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.constraint.rows import Cost, Jacobian, Review, Row, Term, sparse
from jaxenv.physics.mujoco.model import usual_solver_parameters
from jaxenv.physics.mujoco.pose import Pose
from jaxenv.physics.mujoco.smooth.kinematics import to_world_axes
from jaxenv.physics.mujoco.smooth.tree import Link, Tree


class ActiveSet(NamedTuple):
    """The state of the rows, like MuJoCo's `efc_state`."""

    limits: list[Scalar]  # For each limit: whether it is active.
    slipping: list[list[Scalar]]  # For each friction loss: whether its force is at the upper bound, and at the lower.
    equalities: list[Scalar]  # One flag for them all, if there are any.

    @classmethod
    def first(cls, tree: Tree, qvel: Sequence[Scalar]) -> "ActiveSet":
        model, speeds = tree.model, [qvel[link.dofs.start] for link in _with_friction(tree)]
        speeds += [0.0 for tendon in model.tendons if tendon.friction_loss]
        limits = [True for x in model.joints if x.limit] + [True for x in model.tendons if x.limit]
        return cls(limits, [[speed < 0, speed > 0] for speed in speeds], [True] * bool(model.equalities))

    def idle(self) -> "ActiveSet":
        """Return the state in which no row has a force. The two bounds of a friction loss cancel."""
        slipping = [[True, True] for _ in self.slipping]
        return ActiveSet([False] * len(self.limits), slipping, [False] * len(self.equalities))


class Forces(NamedTuple):
    """The force of each row. Joints come before tendons."""

    limits: list[Scalar]
    frictions: list[Scalar]
    equalities: list[Scalar]


class ScalarRows:
    """The rows in one state. Their Jacobians have spins in the world's axes."""

    def __init__(self, pose: Pose, invweight: InvWeights) -> None:
        self._pose, self._invweight = pose, invweight
        self._qvel = to_world_axes(pose.tree, pose.link_frames, pose.qvel)
        self.limits, self.frictions = list(self._limits()), list(self._frictions())
        self.equalities = list(equality_rows(pose, invweight, self._qvel))

    def added_to(
        self, diagonal: Sequence[Scalar], forces: Sequence[Scalar], active_set: ActiveSet, qacc: Sequence[Scalar]
    ) -> tuple[list[Scalar], list[Scalar], list[Term]]:
        """Return the diagonal, the forces and the terms of a step from this acceleration."""
        diagonal, forces, terms = list(diagonal), list(forces), []
        acting = [*zip(self.limits, active_set.limits, strict=True)]
        acting += [(row, active_set.equalities[0]) for row in self.equalities]
        for row, (upper, lower) in zip(self.frictions, active_set.slipping, strict=True):
            acting.append((row, ~(upper | lower)))
            forces = row.pushing(forces, where(upper, where(lower, 0.0, row.loss), where(lower, -row.loss, 0.0)))
        for row, is_active in acting:
            efc_D = where(is_active, row.efc_D, 0.0)
            if len(row.jacobian) > 1:
                terms.append(Term(row.jacobian, efc_D, row.residual(qacc)))
                continue
            for dof, entry in row.jacobian.items():
                diagonal[dof] = plus(diagonal[dof], efc_D if row.is_unit else times(efc_D, times(entry, entry)))
            forces = row.pushing(forces, times(efc_D, row.residual(qacc)))
        return diagonal, forces, terms

    def reviewed(self, active_set: ActiveSet, qacc: Sequence[Scalar], review: Review) -> tuple[ActiveSet, Review]:
        efc_Ds, residuals = [x.efc_D for x in self.limits], [x.residual(qacc) for x in self.limits]
        (review, active), slipping = review.of_rows(active_set.limits, efc_Ds, residuals), []
        for row, (upper, lower) in zip(self.frictions, active_set.slipping, strict=True):
            pull, bound = row.pull(qacc), plus(row.loss, review.tolerance)  # Sticking is the stable state.
            # Whole steps from one bound to the other would cycle.
            may_change = [review.is_searched | ~lower, review.is_searched | ~upper]
            changes = [may_change[0] & (upper ^ (pull >= bound)), may_change[1] & (lower ^ (pull <= -bound))]
            review, both = review.with_changes([upper, lower], changes)
            slipping.append(both)
        review, equalities = review.with_changes(active_set.equalities, [~x for x in active_set.equalities])
        return ActiveSet(active, slipping, equalities), review

    def along(self, start: Sequence[Scalar], way: Sequence[Scalar]) -> Callable[[Cost, Scalar], Cost]:
        bounds = [*(None for _ in self.limits), *(x.loss / x.efc_D for x in self.frictions)]
        bounds += [jnp.inf] * len(self.equalities)
        lines = [
            (x.efc_D, x.residual(start), x.rate(way), bound) for x, bound in zip(self.all_rows, bounds, strict=True)
        ]

        def added(cost: Cost, alpha: Scalar) -> Cost:
            for line in lines:
                cost = cost.with_row(alpha, *line)
            return cost

        return added

    def for_next_pose(self, active_set: ActiveSet) -> ActiveSet:
        """Mark the limits that are not reached as active, since a limit nearly always acts once it is."""
        active = [on | (limit.efc_D == 0) for on, limit in zip(active_set.limits, self.limits, strict=True)]
        return active_set._replace(limits=active)

    def forces(self, qacc: Sequence[Scalar]) -> Forces:
        return Forces(
            [x.efc_D * jnp.maximum(x.residual(qacc), 0) for x in self.limits],
            [clamp(x.pull(qacc), -x.loss, x.loss) for x in self.frictions],
            [x.pull(qacc) for x in self.equalities],
        )

    def with_forces(self, own: Forces, forces: list[Scalar]) -> list[Scalar]:
        """Add the rows' forces to those on the degrees of freedom."""
        for row, force in zip(self.all_rows, (x for kind in own for x in kind), strict=True):
            forces = row.pushing(forces, force)
        return forces

    def limit_forces(self, own: Forces) -> list[Scalar]:
        """Return what the limits of hinges and slides apply to each degree of freedom."""
        forces: list[Scalar] = [0.0] * len(self._qvel)
        for row, force in zip(self.limits, own.limits, strict=True):
            forces = row.pushing(forces, force) if row.is_unit else forces
        return forces

    @property
    def all_rows(self) -> list[Row]:
        return [*self.limits, *self.frictions, *self.equalities]

    def _limits(self) -> Iterator[Row]:
        """Yield the nearer limit of each joint and tendon, as in `mj_instantiateLimit`."""
        pose, invweight = self._pose, self._invweight
        impedance = functools.partial(limit_impedance, is_soft=pose.tree.soft_derivatives)
        for link, frame, own in zip(pose.tree.links, pose.link_frames, invweight.joints, strict=False):
            if (limit := link.joint.limit) and link.joint.kind == "ball":
                axis, angle = Quaternion.of(pose.qpos[n] for n in link.positions).axis_and_angle()
                jacobian = dict(zip(link.dofs, -frame.rotation.apply(axis), strict=True))
                yield self._row(jacobian, impedance(limit.solparam, max(limit[:2]) - angle, own))
            elif limit:
                sign, dist = nearer_limit(limit, pose.qpos[link.positions.start])
                yield self._row({link.dofs.start: sign}, impedance(limit.solparam, dist, own), is_unit=True)
        for i, tendon in enumerate(pose.model.tendons):
            if limit := tendon.limit:
                sign, dist = nearer_limit(limit, pose.tendons[i].length)
                jacobian = {dof: times(sign, x) for dof, x in self._of_tendon(i).items()}
                yield self._row(jacobian, impedance(limit.solparam, dist, invweight.at_least(invweight.tendons[i])))

    def _frictions(self) -> Iterator[Row]:
        """Yield the friction loss of each joint and tendon, as in `mj_instantiateFriction`."""
        tree, invweight = self._pose.tree, self._invweight
        for link in _with_friction(tree):
            own, dof = link.joint.friction_loss, link.dofs.start
            solparam = own.solparam if own else usual_solver_parameters(tree.model.timestep)
            row = self._row({dof: 1.0}, friction_impedance(solparam, invweight.joints[tree.links.index(link)]))
            yield row._replace(loss=tree.parameters.values.dof_frictionloss[dof])
        for i, tendon in enumerate(tree.model.tendons):
            if own := tendon.friction_loss:
                row = self._row(
                    self._of_tendon(i), friction_impedance(own.solparam, invweight.at_least(invweight.tendons[i]))
                )
                yield row._replace(loss=own.force if row.jacobian else 0.0)

    def _of_tendon(self, i: int) -> Jacobian:
        return sparse(to_world_axes(self._pose.tree, self._pose.link_frames, self._pose.tendons[i].jacobian))

    def _row(self, jacobian: Jacobian, impedance: RowImpedance, is_unit: bool = False) -> Row:
        return Row.of(jacobian, impedance, self._qvel)._replace(is_unit=is_unit)


def num_terms(tree: Tree) -> int:
    """Return a bound on the rows that act on several degrees of freedom."""
    model = tree.model
    of_tendons = sum(bool(x.limit) + bool(x.friction_loss) for x in model.tendons)
    return sum(x.kind == "ball" and bool(x.limit) for x in model.joints) + of_tendons + model.num_equality_rows()


def _with_friction(tree: Tree) -> Iterator[Link]:
    losses = tree.parameters.values.dof_frictionloss
    return (x for x in tree.links if not x.joint.has_quaternion and not is_known(losses[x.dofs.start], 0))
