"""The forward dynamics, from positions and velocities to accelerations, as in `mj_forward`.

The solver finds what `mj_fwdConstraint` converges to. For a set of active rows, that is the solution of

    (M + J' efc_D J) qacc = qfrc_smooth + J' efc_D aref

So each iteration is one pass of the articulated-body algorithm, and then a correction of the set.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import any_lane
from jaxenv.kernels.records import ZERO, blank
from jaxenv.physics.math.scalars import Scalar, is_known, minus, plus, times
from jaxenv.physics.mujoco.collision.shapes import ContactForce
from jaxenv.physics.mujoco.constraint.active_set import Pivoting
from jaxenv.physics.mujoco.constraint.floor_rows import FloorRows, FloorState
from jaxenv.physics.mujoco.constraint.general_rows import GeneralRows, GeneralState
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.constraint.joint_rows import ActiveSet, JointRows
from jaxenv.physics.mujoco.integration import Joints
from jaxenv.physics.mujoco.model import Scales
from jaxenv.physics.mujoco.smooth.actuators import Actuators, usable_controls
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric
from jaxenv.physics.mujoco.smooth.articulated import ArticulatedTree
from jaxenv.physics.mujoco.smooth.forces import Dynamics, link_masses, smooth_dynamics
from jaxenv.physics.mujoco.smooth.joints import armatures, dampings, with_passive_forces
from jaxenv.physics.mujoco.smooth.kinematics import Frame, link_frames, to_body_axes, to_world_axes
from jaxenv.physics.mujoco.smooth.tendons import tendon_transmissions, with_tendon_forces
from jaxenv.physics.mujoco.smooth.tree import Tree

_MOST_ITERATIONS = 60


class _Rows(NamedTuple):
    """The state of each kind of row, with which of them are active."""

    joints: ActiveSet
    floor: FloorState
    general: GeneralState


class Evaluation(NamedTuple):
    """The result of one evaluation of the dynamics. The next one starts from its active set."""

    qpos: Joints
    qvel: Joints
    qacc: Joints
    limit_forces: Joints
    rows: _Rows
    gave_up: Scalar = False  # Whether this solve or an earlier one ran out of iterations.


class Solver:
    """The forward dynamics for one instance's scales and controls.

    `capacity` is the number of slots for contacts between bodies and for two-body limits. It is 0 if there can be none.
    """

    def __init__(self, tree: Tree, capacity: int, scales: Scales, invweight: InvWeights, controls: Joints) -> None:
        self._tree, self._scales, self._invweight = tree, scales, invweight
        self._controls, self._masses = usable_controls(tree.model, controls), link_masses(tree, scales)
        self._floor = FloorRows(tree, scales, invweight) if tree.model.floor_pairs() else None
        self._general = GeneralRows(tree, scales, invweight, capacity) if capacity else None

    def start(self, qpos: Joints, qvel: Joints) -> Evaluation:
        floor, general = (part.start() if part else None for part in (self._floor, self._general))
        rows, zeros = _Rows(ActiveSet.first(self._tree, qvel), floor, general), [0.0] * len(qvel)  # type: ignore[arg-type]
        return Evaluation(qpos, qvel, zeros, zeros, rows)

    def accelerate(self, qpos: Joints, qvel: Joints, last: Evaluation) -> tuple[Joints, Evaluation]:
        """Return the acceleration to integrate, which includes implicit damping, and the evaluation."""
        tree, rows = self._tree, last.rows
        frames = link_frames(tree, qpos, qvel)
        actuators, dynamics = self._smooth(frames, qpos, qvel)
        if self._floor:
            rows = rows._replace(floor=self._floor.detect(frames, rows.floor))
        if self._general:
            speeds = to_world_axes(tree, frames, qvel)
            rows = rows._replace(general=self._general.detect(frames, qpos, speeds, rows.general))
        joints = JointRows(tree, self._invweight, qpos, qvel)
        gave_up, qacc, rows = self._find_active_set(frames, dynamics, joints, rows)
        rows, forces = rows._replace(joints=joints.for_next_pose(rows.joints)), joints.limit_forces(qacc)
        evaluation = Evaluation(qpos, qvel, to_body_axes(tree, frames, qacc), forces, rows, last.gave_up | gave_up)
        return to_body_axes(tree, frames, self._with_implicit_damping(frames, dynamics, actuators, qacc)), evaluation

    def contact_wrenches(self, last: Evaluation) -> list[Spatial]:
        """Return the wrench that contacts and tendon limits apply to each body, about its link's origin."""
        wrenches, frames = blank(Spatial(), len(self._tree.model.bodies)), link_frames(self._tree, last.qpos)
        if self._floor:
            wrenches = self._floor.add_wrenches(last.rows.floor, frames, wrenches)
        if self._general:
            wrenches = self._general.add_wrenches(last.rows.general, frames, wrenches)
        return [Spatial(), *map(Spatial.of, zip(*(jnp.unstack(column[1:]) for column in wrenches), strict=True))]

    def overflowed(self, last: Evaluation) -> Scalar:
        return last.rows.general.overflowed if self._general else False

    def sum_over_contacts(self, last: Evaluation, term: Callable[[ContactForce], Scalar]) -> Scalar:
        frames = link_frames(self._tree, last.qpos)
        on_floor = self._floor.sum_over_contacts(last.rows.floor, frames, term) if self._floor else 0.0
        return plus(on_floor, self._general.sum_over_contacts(last.rows.general, term) if self._general else 0.0)

    def _smooth(self, frames: Sequence[Frame], qpos: Joints, qvel: Joints) -> tuple[Actuators, Dynamics]:
        """Return the actuators, and the equation of motion without constraints, whose forces are `qfrc_smooth`."""
        tree, model, scales = self._tree, self._tree.model, self._scales
        tendons = tendon_transmissions(tree, frames, qpos, qvel)
        actuators = Actuators(tree, scales, tendons, qpos, qvel, self._controls)
        forces = with_passive_forces(model, scales, qpos, qvel, actuators.on_joints())
        forces = with_tendon_forces(model.tendons, tendons, forces)
        at_joints = Dynamics([], armatures(model), to_world_axes(tree, frames, forces))
        return actuators, smooth_dynamics(tree, scales, self._masses, frames, at_joints)

    def _find_active_set(
        self, frames: Sequence[Frame], dynamics: Dynamics, joints: JointRows, rows: _Rows
    ) -> tuple[Scalar, Joints, _Rows]:
        """Iterate until no lane has a violated row. Return whether this lane still has one, qacc, and the rows.

        A lane that has converged computes the same again while it waits for the others.
        """

        def iterate(count: Any, rows: _Rows) -> tuple[Any, Scalar, Scalar, Joints, _Rows]:
            loaded = joints.added_to(dynamics, rows.joints)
            qacc, cacc, (active_set, floor, general) = self._solve(frames, loaded, rows)
            active_set, pivoting = joints.pivoted(active_set, qacc, Pivoting.of_iteration(count))
            if self._floor:
                floor, pivoting = self._floor.pivoted(floor, cacc, pivoting)
            if self._general:
                general, pivoting = self._general.pivoted(general, qacc, pivoting)
            goes_on = any_lane(pivoting.found_violation) & (count + 1 < _MOST_ITERATIONS)
            return count + 1, goes_on, pivoting.found_violation, qacc, _Rows(active_set, floor, general)

        start = ZERO, True, False, [0.0] * len(dynamics.forces), rows
        return jax.lax.while_loop(lambda carry: carry[1], lambda carry: iterate(carry[0], carry[-1]), start)[2:]

    def _solve(self, frames: Sequence[Frame], dynamics: Dynamics, rows: _Rows) -> tuple[Joints, list[Spatial], _Rows]:
        """Return the joints' and the links' accelerations if just the active rows act, whether they push or pull."""
        floor, general = self._floor.with_loads(rows.floor) if self._floor else rows.floor, rows.general

        def inertia_of(link: int) -> Symmetric:
            own = dynamics.inertias[link]
            return own + self._floor.inertia_on(floor, link) if self._floor else own

        def wrench_on(link: int) -> Spatial:
            return self._floor.wrench_on(floor, link) if self._floor else Spatial()

        tree = ArticulatedTree(self._tree, frames, inertia_of, dynamics.armatures)
        joint_forces = tree.inward(dynamics.forces, wrench_on)
        if self._general:
            general, joint_forces = self._general.added_to(general, tree, joint_forces)
        return *tree.outward(joint_forces), _Rows(rows.joints, floor, general)

    def _with_implicit_damping(
        self, frames: Sequence[Frame], dynamics: Dynamics, actuators: Actuators, qacc: Joints
    ) -> Joints:
        """Make the dampers resist the velocity at the end of the step, as `mj_Euler` and `mj_implicit` do.

        With the timestep h and the diagonal matrix B of dampings, this returns `(M + h B)^-1 M qacc`.
        """
        model, own = self._tree.model, dampings(self._tree.model, self._scales)
        extra = [times(model.timestep, x) for x in (actuators.with_dampings(own) if model.implicit_servos else own)]
        if model.runge_kutta or not model.implicit_dampers or all(is_known(each, 0) for each in extra):
            return qacc
        diagonal = list(map(plus, dynamics.armatures, extra))
        tree = ArticulatedTree(self._tree, frames, dynamics.inertias.__getitem__, diagonal)
        return list(map(minus, qacc, tree.outward(tree.inward(list(map(times, extra, qacc))))[0]))
