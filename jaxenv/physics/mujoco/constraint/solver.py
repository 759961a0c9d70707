"""One evaluation of the dynamics: from positions and velocities to accelerations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import any_lane
from jaxenv.kernels.records import ZERO, blank
from jaxenv.physics.math.scalars import Scalar, is_known, minus, plus, times
from jaxenv.physics.mujoco.collision.colliders import Push
from jaxenv.physics.mujoco.constraint.active_set import Review
from jaxenv.physics.mujoco.constraint.floor import Floor, FloorState
from jaxenv.physics.mujoco.constraint.general_rows import Couplings, CouplingState
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.constraint.joint_rows import Guesses, JointRows
from jaxenv.physics.mujoco.integration import Joints
from jaxenv.physics.mujoco.model import Scales
from jaxenv.physics.mujoco.smooth.actuators import Motors, usable_controls
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric
from jaxenv.physics.mujoco.smooth.articulated import ArticulatedTree
from jaxenv.physics.mujoco.smooth.forces import Dynamics, free_dynamics, link_masses
from jaxenv.physics.mujoco.smooth.joints import armatures, dampings, joint_forces
from jaxenv.physics.mujoco.smooth.kinematics import Frame, link_frames, to_body_axes, to_world_axes
from jaxenv.physics.mujoco.smooth.tendons import tendon_paths, with_tendon_forces
from jaxenv.physics.mujoco.smooth.tree import Tree

_MOST_ITERATIONS = 60


class _Rows(NamedTuple):
    """With which of them are thought to push."""

    joints: Guesses
    floor: FloorState
    couplings: CouplingState


class Evaluation(NamedTuple):
    """What is kept of the last one."""

    qpos: Joints
    qvel: Joints
    qacc: Joints
    limit_forces: Joints
    rows: _Rows
    gave_up: Scalar = False  # Whether this search or an earlier one ran out of iterations.


class Solver:
    """For one instance's scales and controls. `capacity` is the number of slots for couplings, if there can be any."""

    def __init__(self, tree: Tree, capacity: int, scales: Scales, mobility: InvWeights, controls: Joints) -> None:
        self._tree, self._scales, self._mobility = tree, scales, mobility
        self._controls, self._masses = usable_controls(tree.model, controls), link_masses(tree, scales)
        self._floor = Floor(tree, scales, mobility) if tree.model.floor_pairs() else None
        self._couplings = Couplings(tree, scales, mobility, capacity) if capacity else None

    def start(self, qpos: Joints, qvel: Joints) -> Evaluation:
        floor, couplings = (part.start() if part else None for part in (self._floor, self._couplings))
        rows, zeros = _Rows(Guesses.first(self._tree, qvel), floor, couplings), [0.0] * len(qvel)  # type: ignore[arg-type]
        return Evaluation(qpos, qvel, zeros, zeros, rows)

    def accelerate(self, qpos: Joints, qvel: Joints, last: Evaluation) -> tuple[Joints, Evaluation]:
        tree, rows = self._tree, last.rows
        frames = link_frames(tree, qpos, qvel)
        motors, dynamics = self._unconstrained(frames, qpos, qvel)
        if self._floor:
            rows = rows._replace(floor=self._floor.detect(frames, rows.floor))
        if self._couplings:
            speeds = to_world_axes(tree, frames, qvel)
            rows = rows._replace(couplings=self._couplings.detect(frames, qpos, speeds, rows.couplings))
        joints = JointRows(tree, self._mobility, qpos, qvel)
        gave_up, qacc, rows = self._search(frames, dynamics, joints, rows)
        rows, forces = rows._replace(joints=joints.for_next_pose(rows.joints)), joints.limit_forces(qacc)
        evaluation = Evaluation(qpos, qvel, to_body_axes(tree, frames, qacc), forces, rows, last.gave_up | gave_up)
        return to_body_axes(tree, frames, self._with_implicit_damping(frames, dynamics, motors, qacc)), evaluation

    def contact_wrenches(self, last: Evaluation) -> list[Spatial]:
        """On each body, about its link's origin."""
        wrenches, frames = blank(Spatial(), len(self._tree.model.bodies)), link_frames(self._tree, last.qpos)
        if self._floor:
            wrenches = self._floor.add_wrenches(last.rows.floor, frames, wrenches)
        if self._couplings:
            wrenches = self._couplings.add_wrenches(last.rows.couplings, frames, wrenches)
        return [Spatial(), *map(Spatial.of, zip(*(jnp.unstack(column[1:]) for column in wrenches), strict=True))]

    def overflowed(self, last: Evaluation) -> Scalar:
        return last.rows.couplings.overflowed if self._couplings else False

    def sum_over_pushes(self, last: Evaluation, term: Callable[[Push], Scalar]) -> Scalar:
        frames = link_frames(self._tree, last.qpos)
        on_floor = self._floor.sum_over_pushes(last.rows.floor, frames, term) if self._floor else 0.0
        return plus(on_floor, self._couplings.sum_over_pushes(last.rows.couplings, term) if self._couplings else 0.0)

    def _unconstrained(self, frames: Sequence[Frame], qpos: Joints, qvel: Joints) -> tuple[Motors, Dynamics]:
        tree, model, scales = self._tree, self._tree.model, self._scales
        tendons = tendon_paths(tree, frames, qpos, qvel)
        motors = Motors(tree, scales, tendons, qpos, qvel, self._controls)
        forces = with_tendon_forces(model.tendons, tendons, joint_forces(model, scales, qpos, qvel, motors.on_joints()))
        at_joints = Dynamics([], armatures(model), to_world_axes(tree, frames, forces))
        return motors, free_dynamics(tree, scales, self._masses, frames, at_joints)

    def _search(
        self, frames: Sequence[Frame], dynamics: Dynamics, joints: JointRows, rows: _Rows
    ) -> tuple[Scalar, Joints, _Rows]:
        """A lane whose guess holds gets the same again, until those of all do. First comes whether its own did not."""

        def iterate(count: Any, rows: _Rows) -> tuple[Any, Scalar, Scalar, Joints, _Rows]:
            loaded = joints.added_to(dynamics, rows.joints)
            qacc, of_links, (guesses, floor, couplings) = self._solve(frames, loaded, rows)
            guesses, review = joints.reviewed(guesses, qacc, Review.of_iteration(count))
            if self._floor:
                floor, review = self._floor.reviewed(floor, of_links, review)
            if self._couplings:
                couplings, review = self._couplings.reviewed(couplings, qacc, review)
            goes_on = any_lane(review.found_wrong) & (count + 1 < _MOST_ITERATIONS)
            return count + 1, goes_on, review.found_wrong, qacc, _Rows(guesses, floor, couplings)

        start = ZERO, True, False, [0.0] * len(dynamics.forces), rows
        return jax.lax.while_loop(lambda carry: carry[1], lambda carry: iterate(carry[0], carry[-1]), start)[2:]

    def _solve(self, frames: Sequence[Frame], dynamics: Dynamics, rows: _Rows) -> tuple[Joints, list[Spatial], _Rows]:
        """The joints' and the links' accelerations, if the rows that are thought to push act, pushing or pulling."""
        floor, couplings = self._floor.with_loads(rows.floor) if self._floor else rows.floor, rows.couplings

        def inertia_of(link: int) -> Symmetric:
            own = dynamics.inertias[link]
            return own + self._floor.inertia_on(floor, link) if self._floor else own

        tree = ArticulatedTree(self._tree, frames, inertia_of, dynamics.armatures)
        felt = tree.inward(dynamics.forces, lambda i: self._floor.wrench_on(floor, i) if self._floor else Spatial())
        if self._couplings:
            couplings, felt = self._couplings.pushed(couplings, tree, felt)
        return *tree.outward(felt), _Rows(rows.joints, floor, couplings)

    def _with_implicit_damping(
        self, frames: Sequence[Frame], dynamics: Dynamics, motors: Motors, qacc: Joints
    ) -> Joints:
        """The dampers resist the velocity at the end of the step, not that at its start."""
        model, own = self._tree.model, dampings(self._tree.model, self._scales)
        extra = [times(model.timestep, x) for x in (motors.with_dampings(own) if model.implicit_servos else own)]
        if model.runge_kutta or not model.implicit_dampers or all(is_known(each, 0) for each in extra):
            return qacc
        diagonal = list(map(plus, dynamics.armatures, extra))
        tree = ArticulatedTree(self._tree, frames, dynamics.inertias.__getitem__, diagonal)
        return list(map(minus, qacc, tree.outward(tree.inward(list(map(times, extra, qacc))))[0]))
