"""One evaluation of the dynamics: from positions and velocities to accelerations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import any_lane
from jaxenv.kernels.records import ZERO, blank
from jaxenv.physics.mujoco.engine.algebra import Spatial, Symmetric
from jaxenv.physics.mujoco.engine.articulated import ArticulatedTree
from jaxenv.physics.mujoco.engine.couplings import Couplings, CouplingState
from jaxenv.physics.mujoco.engine.floor import Floor, FloorState
from jaxenv.physics.mujoco.engine.forces import Dynamics, free_dynamics, link_masses
from jaxenv.physics.mujoco.engine.integration import Joints
from jaxenv.physics.mujoco.engine.joints import armatures, dampings, joint_forces, motor_forces
from jaxenv.physics.mujoco.engine.kinematics import Frame, link_frames, to_body_axes, to_world_axes
from jaxenv.physics.mujoco.engine.mobility import Mobilities
from jaxenv.physics.mujoco.engine.search import Review
from jaxenv.physics.mujoco.engine.softness import limit_spring
from jaxenv.physics.mujoco.engine.tree import Tree
from jaxenv.physics.mujoco.model import Scales
from jaxenv.physics.scalars import Scalar, is_known, minus, plus, times, where

_BOLD_ITERATIONS, _MOST_ITERATIONS = 8, 60


class _Limit(NamedTuple):
    dof: int
    sign: Scalar
    weight: Scalar
    target: Scalar

    def shortfall(self, qacc: Joints) -> Scalar:
        return minus(self.target, times(self.sign, qacc[self.dof]))


class _Rows(NamedTuple):
    """With which of them are thought to push."""

    limits: list[Scalar]
    floor: FloorState
    couplings: CouplingState


class Evaluation(NamedTuple):
    """What is kept of the last one."""

    qpos: Joints
    qvel: Joints
    limit_forces: Joints
    rows: _Rows


class Solver:
    """For one instance's scales and controls. `capacity` is the number of slots for couplings, if there can be any."""

    def __init__(self, tree: Tree, capacity: int, scales: Scales, mobility: Mobilities, controls: Joints) -> None:
        self._tree, self._scales, self._mobility = tree, scales, mobility
        self._motors, self._masses = motor_forces(tree.model, scales, controls), link_masses(tree, scales)
        self._limited = [i for i, x in enumerate(tree.model.joints) if x.limit and not x.has_quaternion]
        self._floor = Floor(tree, scales, mobility) if tree.model.floor_pairs() else None
        self._couplings = Couplings(tree, scales, mobility, capacity) if capacity else None

    def start(self, qpos: Joints, qvel: Joints) -> Evaluation:
        floor, couplings = (part.start() if part else None for part in (self._floor, self._couplings))
        return Evaluation(qpos, qvel, [0.0] * len(qvel), _Rows([True] * len(self._limited), floor, couplings))  # type: ignore[arg-type]

    def accelerate(self, qpos: Joints, qvel: Joints, last: Evaluation) -> tuple[Joints, Evaluation]:
        tree, rows = self._tree, last.rows
        frames = link_frames(tree, qpos, qvel)
        forces = to_world_axes(tree, frames, joint_forces(tree.model, self._scales, qpos, qvel, self._motors))
        dynamics = free_dynamics(tree, self._scales, self._masses, frames, Dynamics([], armatures(tree.model), forces))
        if self._floor:
            rows = rows._replace(floor=self._floor.detect(frames, rows.floor))
        if self._couplings:
            speeds = to_world_axes(tree, frames, qvel)
            rows = rows._replace(couplings=self._couplings.detect(frames, qpos, speeds, rows.couplings))
        limits = [self._limit(i, qpos, qvel) for i in self._limited]
        qacc, rows = self._search(frames, dynamics, limits, rows)

        limit_forces: Joints = [0.0] * len(qvel)
        for limit in limits:
            limit_forces[limit.dof] = limit.sign * limit.weight * jnp.maximum(limit.shortfall(qacc), 0)
        # A limit nearly always pushes when it is reached.
        rows = rows._replace(limits=[on | (x.weight == 0) for on, x in zip(rows.limits, limits, strict=True)])
        qacc = qacc if tree.model.runge_kutta else self._with_implicit_damping(frames, dynamics, qacc)
        return to_body_axes(tree, frames, qacc), Evaluation(qpos, qvel, limit_forces, rows)

    def contact_wrenches(self, last: Evaluation) -> list[Spatial]:
        """On each body, about its link's origin."""
        wrenches = blank(Spatial(), len(self._tree.model.bodies))
        if self._floor:
            wrenches = self._floor.add_wrenches(last.rows.floor, wrenches)
        if self._couplings:
            wrenches = self._couplings.add_wrenches(last.rows.couplings, link_frames(self._tree, last.qpos), wrenches)
        return [Spatial(), *map(Spatial.of, zip(*(jnp.unstack(column[1:]) for column in wrenches), strict=True))]

    def overflowed(self, last: Evaluation) -> Scalar:
        return last.rows.couplings.overflowed if self._couplings else False

    def _limit(self, i: int, qpos: Joints, qvel: Joints) -> _Limit:
        link: Any = self._tree.links[i]
        sign, spring = limit_spring(link.joint.limit, qpos[link.positions.start], self._mobility.joints[i])
        return _Limit(link.dofs.start, sign, spring.weight, spring.target(times(sign, qvel[link.dofs.start])))

    def _search(
        self, frames: Sequence[Frame], dynamics: Dynamics, limits: Sequence[_Limit], rows: _Rows
    ) -> tuple[Joints, _Rows]:
        """A lane whose guess holds gets the same again, until those of all do."""

        def iterate(count: Any, _: Scalar, __: Joints, rows: _Rows) -> tuple[Any, Scalar, Joints, _Rows]:
            qacc, of_links, (guesses, floor, couplings) = self._solve(frames, dynamics, limits, rows)
            review = Review(count < _BOLD_ITERATIONS, jnp.zeros((), bool))
            review, guesses = review.of_rows(guesses, [x.weight for x in limits], [x.shortfall(qacc) for x in limits])
            if self._floor:
                floor, review = self._floor.reviewed(floor, of_links, review)
            if self._couplings:
                couplings, review = self._couplings.reviewed(couplings, qacc, review)
            goes_on = any_lane(review.found_wrong) & (count + 1 < _MOST_ITERATIONS)
            return count + 1, goes_on, qacc, _Rows(guesses, floor, couplings)

        start = ZERO, True, [0.0] * len(dynamics.forces), rows
        return jax.lax.while_loop(lambda carry: carry[1], lambda carry: iterate(*carry), start)[2:]

    def _solve(
        self, frames: Sequence[Frame], dynamics: Dynamics, limits: Sequence[_Limit], rows: _Rows
    ) -> tuple[Joints, list[Spatial], _Rows]:
        """The joints' and the links' accelerations, if the rows that are thought to push act, pushing or pulling."""
        diagonal, forces = list(dynamics.armatures), list(dynamics.forces)
        for limit, pushes in zip(limits, rows.limits, strict=True):
            weight = where(pushes, limit.weight, 0.0)
            diagonal[limit.dof] = plus(diagonal[limit.dof], weight)
            forces[limit.dof] = plus(forces[limit.dof], times(weight, times(limit.sign, limit.target)))
        floor, couplings = self._floor.with_loads(rows.floor) if self._floor else rows.floor, rows.couplings

        def inertia_of(link: int) -> Symmetric:
            own = dynamics.inertias[link]
            return own + self._floor.inertia_on(floor, link) if self._floor else own

        tree = ArticulatedTree(self._tree, frames, inertia_of, diagonal)
        felt = tree.inward(forces, lambda link: self._floor.wrench_on(floor, link) if self._floor else Spatial())
        if self._couplings:
            couplings, felt = self._couplings.pushed(couplings, tree, felt)
        return *tree.outward(felt), _Rows(rows.limits, floor, couplings)

    def _with_implicit_damping(self, frames: Sequence[Frame], dynamics: Dynamics, qacc: Joints) -> Joints:
        """The dampers resist the velocity at the end of the step, not that at its start."""
        extra = [times(self._tree.model.timestep, damping) for damping in dampings(self._tree.model, self._scales)]
        if all(is_known(each, 0) for each in extra):
            return qacc
        diagonal = list(map(plus, dynamics.armatures, extra))
        tree = ArticulatedTree(self._tree, frames, dynamics.inertias.__getitem__, diagonal)
        return list(map(minus, qacc, tree.outward(tree.inward(list(map(times, extra, qacc))))[0]))
