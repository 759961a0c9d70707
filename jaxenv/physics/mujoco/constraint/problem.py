"""All kinds of row in one state, as Newton's method sees them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import constant
from jaxenv.physics.math.scalars import Scalar, dot, minus, plus, times
from jaxenv.physics.mujoco.constraint import systems
from jaxenv.physics.mujoco.constraint.capacity import Capacity
from jaxenv.physics.mujoco.constraint.general_rows import GeneralRows, GeneralState
from jaxenv.physics.mujoco.constraint.rows import Acceleration, Cost, Review
from jaxenv.physics.mujoco.constraint.scalar_rows import ActiveSet, Forces, ScalarRows
from jaxenv.physics.mujoco.constraint.world_rows import WorldRows, WorldState
from jaxenv.physics.mujoco.integration import Joints
from jaxenv.physics.mujoco.pose import Pose
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric
from jaxenv.physics.mujoco.smooth.articulated import link_accelerations, on_joints
from jaxenv.physics.mujoco.smooth.forces import Dynamics


class Rows(NamedTuple):
    """The state of each kind of row, with which of them are active."""

    scalars: ActiveSet
    world: WorldState
    general: GeneralState
    room: Any  # That of `systems.by_updates`.


class Problem:
    def __init__(
        self,
        pose: Pose,
        dynamics: Dynamics,
        scalars: ScalarRows,
        world: WorldRows | None,
        general: GeneralRows | None,
        capacity: Capacity,
    ) -> None:
        self.tree, self.frames, self.dynamics, self._capacity = pose.tree, pose.link_frames, dynamics, capacity
        self.scalars, self.world, self.general = scalars, world, general
        self.needs_refining = capacity.method == "cholesky" or pose.model.elliptic_cones
        if capacity.method == "cholesky":
            self._mass_matrix = systems.composite(self.tree, self.frames, dynamics.inertias.__getitem__)

    def acceleration(self, qacc: Joints) -> Acceleration:
        return Acceleration(qacc, link_accelerations(self.tree, self.frames, qacc))

    def solved(self, rows: Rows, start: Acceleration | None = None, is_nil: bool = False) -> tuple[Acceleration, Rows]:
        """`is_nil` says that `start` is the solution, so that the matrix's derivative does not matter."""
        equations, rows = self._equations(rows, start or self.acceleration([0.0] * len(self.dynamics.forces)))
        if self._capacity.method == "cholesky":
            return systems.by_cholesky(equations, self._mass_matrix, is_nil), rows
        if self._capacity.method == "elimination":
            return systems.by_elimination(equations), rows
        step, room = systems.by_updates(equations, rows.room, is_tight=bool(self._capacity.terms))
        return step, rows._replace(room=room)

    def step_from(self, rows: Rows, start: Acceleration) -> tuple[Acceleration, Rows]:
        if self.needs_refining:
            return self.solved(rows, start)
        target, rows = self.solved(rows)
        return self.acceleration(list(map(minus, target.qacc, start.qacc))), rows

    def at_solution(self, rows: Rows, found: Rows, at: Acceleration) -> tuple[Acceleration, Rows]:
        """Hold constant all that the iterations gave. One more step then goes nowhere, but has the derivative."""
        (scalars, world, general, room), at = constant((found, at))
        if self.world:
            world = world._replace(contacts=rows.world.contacts)
        if self.general:
            general = general._replace(contacts=rows.general.contacts, hints=rows.general.hints, rows=rows.general.rows)
        start = self.acceleration(at.qacc)
        step, rows = self.solved(Rows(scalars, world, general, room), start, is_nil=True)
        at = jax.tree.map(plus, start, step)
        return at, self.reviewed(rows, at, Review(is_searched=True))[0]

    def reviewed(self, rows: Rows, at: Acceleration, review: Review) -> tuple[Rows, Review]:
        (scalars, review), (_, world, general, room) = self.scalars.reviewed(rows.scalars, at.qacc, review), rows
        if self.world:
            world, review = self.world.reviewed(world, at.cacc, review)
        if self.general:
            general, review = self.general.reviewed(general, self.frames, at, review)
        return Rows(scalars, world, general, room), review._replace(found_change=jnp.asarray(review.found_change))

    def along(self, rows: Rows, start: Acceleration, way: Acceleration) -> Callable[[Scalar], Cost]:
        inertias, armatures, forces = self.dynamics
        pushes = [*map(times, armatures, way.qacc), *(x for y in map(Symmetric.apply, inertias, way.cacc) for x in y)]
        slope = dot(pushes, _flat(start, len(inertias))) - dot(forces, way.qacc)
        curvature = dot(pushes, _flat(way, len(inertias)))
        parts = [self.scalars.along(start.qacc, way.qacc)]
        parts += [self.world.along(rows.world, start.cacc, way.cacc)] if self.world else []
        parts += [self.general.along(rows.general, self.frames, start, way)] if self.general else []

        def cost_at(alpha: Scalar) -> Cost:
            cost = Cost(alpha * (slope + alpha * curvature / 2), slope + alpha * curvature, curvature, slope)
            for added in parts:
                cost = added(cost, alpha)
            return cost

        return cost_at

    def net_forces(self, rows: Rows, of_scalars: Forces) -> Joints:
        """Return `qfrc_smooth + qfrc_constraint`, which is `M qacc` only if the solver has converged."""
        forces = self.scalars.with_forces(of_scalars, self.dynamics.forces)
        if self.world:
            wrenches = self.world.wrenches(rows.world, len(self.tree.links))
            forces = list(map(plus, forces, on_joints(self.tree, self.frames, wrenches)))
        return self.general.with_forces(rows.general, self.frames, forces) if self.general else forces

    def _equations(self, rows: Rows, start: Acceleration) -> tuple[systems.Equations, Rows]:
        """Return those of a step from `start`, whose forces are what that acceleration leaves unbalanced."""
        inertias, armatures, smooth = self.dynamics
        unbalanced = list(map(minus, smooth, map(times, armatures, start.qacc)))
        diagonal, forces, terms = self.scalars.added_to(armatures, unbalanced, rows.scalars, start.qacc)
        world = self.world.with_loads(rows.world, start.cacc) if self.world else rows.world

        def load_on(link: int) -> Symmetric:
            return self.world.inertia_on(world, link) if self.world else Symmetric.zero(6)

        def wrench_on(link: int) -> Spatial:
            load = self.world.wrench_on(world, link) if self.world else Spatial()
            return load - Spatial.of(inertias[link].apply(start.cacc[link]))

        listed = self.general.terms(rows.general, self.frames, start) if self.general else None
        parts = inertias, load_on, diagonal, forces, wrench_on, terms, listed
        return systems.Equations(self.tree, self.frames, *parts), rows._replace(world=world)


def _flat(acceleration: Acceleration, num_links: int) -> list[Scalar]:
    return [*acceleration.qacc, *(x for link in acceleration.cacc[:num_links] for x in link)]
