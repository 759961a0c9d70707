"""The rows that act between two links: contacts between bodies, and the limits of ball joints and tendons.

They are made as in `mj_makeConstraint`. An active one adds `efc_D J' J` to the mass matrix. The Sherman-Morrison
formula applies that update between the inward and the outward sweep, where the matrix is diagonal.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels.records import ZERO, blank, read, repeat, table, write
from jaxenv.physics.math.scalars import Scalar, dot, plus, plus_times, times, where
from jaxenv.physics.math.space import Vec3, Y
from jaxenv.physics.mujoco.collision.pairs import BroadPhaseCache, Contacts, Pairs
from jaxenv.physics.mujoco.collision.shapes import ContactForce, tangents
from jaxenv.physics.mujoco.constraint.active_set import Pivoting
from jaxenv.physics.mujoco.constraint.impedance import contact_impedance, friction_and_factor, pair_friction
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.constraint.two_body_limits import two_body_limits
from jaxenv.physics.mujoco.model import Model, Scales, SolverParameters
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.articulated import ArticulatedTree
from jaxenv.physics.mujoco.smooth.kinematics import Frame
from jaxenv.physics.mujoco.smooth.tree import Tree


class _Source(NamedTuple):
    """The constants of what can give rise to rows: a pair of geoms, or a `TwoBodyLimit`."""

    links: tuple[Any, ...]
    bodies: tuple[Any, ...]
    is_torque: Scalar
    solparam: SolverParameters
    invweight: Scalar
    friction: Scalar
    factor: Scalar


class _Row(NamedTuple):
    source: Any
    wrench: Spatial  # On the second link, about the first tree's base.
    jacobian: dict[int, Scalar]  # For each degree of freedom that any row acts on.
    efc_D: Scalar
    aref: Scalar

    def along(self, by_dof: Sequence[Scalar]) -> Scalar:
        return _long_dot(list(self.jacobian.values()), [by_dof[dof] for dof in self.jacobian])


class GeneralState(NamedTuple):
    cache: BroadPhaseCache | None
    contacts: Contacts
    overflowed: Scalar
    num_rows: Any
    rows: _Row
    active: Any
    forces: Any
    updates: tuple[list[Any], Any]  # For each row, the vector and the gain of its update to the inverse.


def rows_in_a_contact(model: Model) -> int:
    has_friction = any(model.surfaces[pair.surface].friction is not None for pair in model.body_pairs())
    return 1 if not has_friction else 2 if model.flat_cones else 4


class GeneralRows:
    def __init__(self, tree: Tree, scales: Scales, invweight: InvWeights, capacity: int) -> None:
        self._tree, self._capacity, self._num_edges = tree, capacity, rows_in_a_contact(tree.model)
        self._pairs = Pairs(tree) if tree.model.body_pairs() else None
        self._whole = invweight.whole
        sources = list(self._find_sources(scales, invweight))
        self._sources = table(sources)
        # A joint that carries both links of a row, or neither, has a zero in its Jacobian.
        links = range(len(tree.links))
        self._links = [i for i in links if any(len({tree.carries(i, n) for n in x.links}) > 1 for x in sources)]

    def start(self) -> GeneralState:
        size, dofs = self._capacity * self._num_edges, [dof for i in self._links for dof in self._tree.links[i].dofs]
        return GeneralState(
            cache=self._pairs.start() if self._pairs else None,
            contacts=Contacts.with_room_for(self._capacity),
            overflowed=False,
            num_rows=ZERO,
            rows=blank(_Row(0, Spatial(), dict.fromkeys(dofs, 0.0), 0.0, 0.0), size),
            active=blank(False, size),
            forces=blank(0.0, size),
            updates=blank(([0.0] * self._tree.model.num_dofs(), 0.0), size),
        )

    def detect(
        self, frames: Sequence[Frame], qpos: Sequence[Scalar], qvel: Sequence[Scalar], state: GeneralState
    ) -> GeneralState:
        """Find the contacts and make their rows. A new row starts active. `qvel` has spins in the world's axes."""
        cache, contacts = state.cache, self._with_limits(frames, qpos, Contacts(state.contacts.slots))
        if self._pairs and cache:
            cache, contacts = self._pairs.collide(frames, cache, contacts)
        num_rows = jnp.minimum(contacts.size, self._capacity) * self._num_edges

        def describe(n: Any, carry: tuple[_Row, Any]) -> tuple[_Row, Any]:
            (rows, active), row = carry, self._row(frames, qvel, contacts, n)
            persists = (n < state.num_rows) & (read(rows.source, n) == row.source)
            row = row._replace(efc_D=where(n < num_rows, row.efc_D, 0.0))
            return write(rows, n, row), write(active, n, read(active, n) | ~persists)

        rows, active = repeat(num_rows, describe, (state.rows, state.active))
        overflowed = state.overflowed | (contacts.size > self._capacity)
        return GeneralState(cache, contacts, overflowed, num_rows, rows, active, state.forces, state.updates)

    def added_to(
        self, state: GeneralState, tree: ArticulatedTree, joint_forces: list[Scalar]
    ) -> tuple[GeneralState, Any]:
        """Return the state, and the joint forces of the inward sweep with the active rows added."""

        def add(n: Any, carry: tuple[Any, list[Scalar]]) -> tuple[Any, list[Scalar]]:
            (updates, joint_forces), row = carry, read(state.rows, n)
            response = tree.inward([row.jacobian.get(dof, 0.0) for dof in range(len(joint_forces))])
            probe = list(map(times, response, tree.inverse_d))  # Its dot product with the joint forces is J qacc.

            def after_earlier(i: Any, response: list[Scalar]) -> list[Scalar]:
                other, gain = read(updates, i)
                return plus_times(response, other, -gain * _long_dot(probe, other))

            response = repeat(n, after_earlier, response)
            efc_D = where(read(state.active, n), row.efc_D, 0.0)
            gain = efc_D / (1 + efc_D * _long_dot(probe, response))
            joint_forces = plus_times(joint_forces, response, gain * (row.aref - _long_dot(probe, joint_forces)))
            return write(updates, n, (response, gain)), joint_forces

        updates, joint_forces = repeat(state.num_rows, add, (state.updates, joint_forces))
        return state._replace(updates=updates), joint_forces

    def pivoted(self, state: GeneralState, qacc: Sequence[Scalar], pivoting: Pivoting) -> tuple[GeneralState, Pivoting]:
        """Update the active rows and their forces."""

        def check(n: Any, carry: tuple[Any, Any, Pivoting]) -> tuple[Any, Any, Pivoting]:
            (active, forces, pivoting), row = carry, read(state.rows, n)
            residual = row.aref - row.along(qacc)
            pivoting, (is_active,) = pivoting.of_rows([read(active, n)], [row.efc_D], [residual])
            return write(active, n, is_active), write(forces, n, row.efc_D * jnp.maximum(residual, 0)), pivoting

        active, forces, pivoting = repeat(state.num_rows, check, (state.active, state.forces, pivoting))
        return state._replace(active=active, forces=forces), pivoting

    def add_wrenches(self, state: GeneralState, frames: Sequence[Frame], on_bodies: Spatial) -> Spatial:
        origins = table([frames[link].origin_from(frames[0]) for link in self._tree.link_of])

        def add(n: Any, on_bodies: Spatial) -> Spatial:
            row, force = read(state.rows, n), read(state.forces, n)
            for body, size in zip(read(self._sources.bodies, row.source), (-force, force), strict=True):
                wrench = row.wrench.wrench_at(read(origins, body)) * size
                on_bodies = write(on_bodies, body, read(on_bodies, body) + wrench)
            return on_bodies

        return repeat(state.num_rows, add, on_bodies)

    def sum_over_contacts(self, state: GeneralState, term: Callable[[ContactForce], Scalar]) -> Scalar:
        def add(n: Any, total: Scalar) -> Scalar:
            contact, source = read(state.contacts.slots, n // self._num_edges)
            bodies = read(self._sources.bodies, source)
            force = ContactForce(bodies, contact.point, contact.normal, read(state.forces, n))
            return total + where((n < state.num_rows) & (source < len(self._tree.model.body_pairs())), term(force), 0.0)

        return repeat(state.num_rows, add, 0.0)

    def _find_sources(self, scales: Scales, invweight: InvWeights) -> Iterator[_Source]:
        tree, model = self._tree, self._tree.model
        for pair in model.body_pairs():
            bodies, solparam = tuple(model.geoms[i].body for i in pair[:2]), model.surfaces[pair.surface].solparam
            both = plus(*(invweight.bodies[i] for i in bodies))
            pyramid = friction_and_factor(pair_friction(model, scales, pair), self._num_edges)
            yield _Source(tuple(tree.link_of[i] for i in bodies), bodies, False, solparam, both, *pyramid)
        for limit in two_body_limits(tree):
            pyramid, solparam = friction_and_factor(None, self._num_edges), limit.solparam
            yield _Source(limit.links, limit.bodies, limit.is_torque, solparam, limit.invweight(invweight), *pyramid)

    def _with_limits(self, frames: Sequence[Frame], qpos: Sequence[Scalar], contacts: Contacts) -> Contacts:
        for source, limit in enumerate(two_body_limits(self._tree), start=len(self._tree.model.body_pairs())):
            contact = limit.contact(self._tree, frames, qpos)
            contacts = contacts.appended(contact, source, contact.dist < limit.solparam.margin)
        return contacts

    def _row(self, frames: Sequence[Frame], qvel: Sequence[Scalar], contacts: Contacts, n: Any) -> _Row:
        contact, number = read(contacts.slots, n // self._num_edges)
        source, edge = read(self._sources, number), contact.normal
        if self._num_edges > 1:
            first, second = tangents(contact.normal) if self._num_edges == 4 else [Y.cross(contact.normal)] * 2
            edge += first.unless(n & 2 == 2, second) * (source.friction * where(n & 1 == 1, -1.0, 1.0))
        at_point = Spatial.force(edge, contact.point)
        wrench = Spatial(at_point.angular.unless(source.is_torque, edge), edge.unless(source.is_torque, Vec3()))
        jacobian = {}
        for i in self._links:
            carries_first, carries_second = (self._tree.carries(i, link) for link in source.links)
            sign = where(carries_first == carries_second, 0.0, where(carries_first, -1.0, 1.0))
            at_origin = wrench.wrench_at(frames[i].origin_from(frames[0]))
            for dof, axis in zip(self._tree.links[i].dofs, frames[i].axes, strict=True):
                jacobian[dof] = times(dot(axis, at_origin), sign)
        impedance = contact_impedance(source.solparam, contact.dist, source.invweight, source.factor, self._whole)
        row = _Row(number, wrench, jacobian, impedance.efc_D, 0.0)
        return row._replace(aref=impedance.aref(row.along(qvel)))


def _long_dot(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    """Return a dot product, summed in four parts that the processor can work on at once."""
    parts = [dot(a[i::4], b[i::4]) for i in range(4)]
    return plus(plus(*parts[:2]), plus(*parts[2:]))
