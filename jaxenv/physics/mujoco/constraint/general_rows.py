"""Rows that do not fit the tree: contacts between bodies, and the limits of ball joints and tendons.

Each is added by the Sherman-Morrison formula, between the inward and the outward sweep, where the matrix is diagonal.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels.records import ZERO, blank, read, repeat, table, write
from jaxenv.physics.math.scalars import Scalar, dot, plus, plus_times, times, where
from jaxenv.physics.math.space import Vec3, Y
from jaxenv.physics.mujoco.collision.colliders import Push, tangents
from jaxenv.physics.mujoco.collision.pairs import Contacts, Pairs, Watch
from jaxenv.physics.mujoco.constraint.active_set import Review
from jaxenv.physics.mujoco.constraint.impedance import contact_spring, friction_and_factor, pair_friction
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.constraint.two_body_limits import two_body_limits
from jaxenv.physics.mujoco.model import Model, Scales, SolverParameters
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.articulated import ArticulatedTree
from jaxenv.physics.mujoco.smooth.kinematics import Frame
from jaxenv.physics.mujoco.smooth.tree import Tree


class _Source(NamedTuple):
    """A pair of geoms, or a tether."""

    links: tuple[Any, ...]
    bodies: tuple[Any, ...]
    is_torque: Scalar
    softness: SolverParameters
    mobility: Scalar
    friction: Scalar
    factor: Scalar


class _Row(NamedTuple):
    source: Any
    wrench: Spatial  # On the second link, about the first tree's base.
    jacobian: dict[int, Scalar]  # For each degree of freedom that any row acts on.
    weight: Scalar
    target: Scalar

    def along(self, by_dof: Sequence[Scalar]) -> Scalar:
        return _long_dot(list(self.jacobian.values()), [by_dof[dof] for dof in self.jacobian])


class CouplingState(NamedTuple):
    watch: Watch | None
    contacts: Contacts
    overflowed: Scalar
    num_rows: Any
    rows: _Row
    pushing: Any
    forces: Any
    updates: tuple[list[Any], Any]  # For each row, the vector and the gain of its update to the inverse.


def rows_in_a_contact(model: Model) -> int:
    has_friction = any(model.surfaces[pair.surface].friction is not None for pair in model.body_pairs())
    return 1 if not has_friction else 2 if model.flat_cones else 4


class Couplings:
    def __init__(self, tree: Tree, scales: Scales, mobility: InvWeights, capacity: int) -> None:
        self._tree, self._capacity, self._num_edges = tree, capacity, rows_in_a_contact(tree.model)
        self._pairs = Pairs(tree) if tree.model.body_pairs() else None
        self._whole_mobility = mobility.whole
        sources = list(self._find_sources(scales, mobility))
        self._sources = table(sources)
        # A joint that carries both links of a row, or neither, does not feel it.
        links = range(len(tree.links))
        self._links = [i for i in links if any(len({tree.carries(i, n) for n in x.links}) > 1 for x in sources)]

    def start(self) -> CouplingState:
        size, dofs = self._capacity * self._num_edges, [dof for i in self._links for dof in self._tree.links[i].dofs]
        return CouplingState(
            watch=self._pairs.start() if self._pairs else None,
            contacts=Contacts.with_room_for(self._capacity),
            overflowed=False,
            num_rows=ZERO,
            rows=blank(_Row(0, Spatial(), dict.fromkeys(dofs, 0.0), 0.0, 0.0), size),
            pushing=blank(False, size),
            forces=blank(0.0, size),
            updates=blank(([0.0] * self._tree.model.num_dofs(), 0.0), size),
        )

    def detect(
        self, frames: Sequence[Frame], qpos: Sequence[Scalar], speeds: Sequence[Scalar], state: CouplingState
    ) -> CouplingState:
        watch, contacts = state.watch, self._with_tethers(frames, qpos, Contacts(state.contacts.slots))
        if self._pairs and watch:
            watch, contacts = self._pairs.collide(frames, watch, contacts)
        num_rows = jnp.minimum(contacts.size, self._capacity) * self._num_edges

        def describe(n: Any, carry: tuple[_Row, Any]) -> tuple[_Row, Any]:
            (rows, pushing), row = carry, self._row(frames, speeds, contacts, n)
            goes_on = (n < state.num_rows) & (read(rows.source, n) == row.source)
            row = row._replace(weight=where(n < num_rows, row.weight, 0.0))
            return write(rows, n, row), write(pushing, n, read(pushing, n) | ~goes_on)

        rows, pushing = repeat(num_rows, describe, (state.rows, state.pushing))
        overflowed = state.overflowed | (contacts.size > self._capacity)
        return CouplingState(watch, contacts, overflowed, num_rows, rows, pushing, state.forces, state.updates)

    def pushed(self, state: CouplingState, tree: ArticulatedTree, felt: list[Scalar]) -> tuple[CouplingState, Any]:
        """What the joints feel once the rows that are thought to push have joined in."""

        def add(n: Any, carry: tuple[Any, list[Scalar]]) -> tuple[Any, list[Scalar]]:
            (updates, felt), row = carry, read(state.rows, n)
            response = tree.inward([row.jacobian.get(dof, 0.0) for dof in range(len(felt))])
            probe = list(map(times, response, tree.mobilities))  # Gives the row's acceleration from what is felt.

            def after_earlier(i: Any, response: list[Scalar]) -> list[Scalar]:
                other, gain = read(updates, i)
                return plus_times(response, other, -gain * _long_dot(probe, other))

            response = repeat(n, after_earlier, response)
            weight = where(read(state.pushing, n), row.weight, 0.0)
            gain = weight / (1 + weight * _long_dot(probe, response))
            felt = plus_times(felt, response, gain * (row.target - _long_dot(probe, felt)))
            return write(updates, n, (response, gain)), felt

        updates, felt = repeat(state.num_rows, add, (state.updates, felt))
        return state._replace(updates=updates), felt

    def reviewed(self, state: CouplingState, qacc: Sequence[Scalar], review: Review) -> tuple[CouplingState, Review]:
        def check(n: Any, carry: tuple[Any, Any, Review]) -> tuple[Any, Any, Review]:
            (pushing, forces, review), row = carry, read(state.rows, n)
            shortfall = row.target - row.along(qacc)
            review, (guess,) = review.of_rows([read(pushing, n)], [row.weight], [shortfall])
            return write(pushing, n, guess), write(forces, n, row.weight * jnp.maximum(shortfall, 0)), review

        pushing, forces, review = repeat(state.num_rows, check, (state.pushing, state.forces, review))
        return state._replace(pushing=pushing, forces=forces), review

    def add_wrenches(self, state: CouplingState, frames: Sequence[Frame], on_bodies: Spatial) -> Spatial:
        origins = table([frames[link].origin_from(frames[0]) for link in self._tree.link_of])

        def add(n: Any, on_bodies: Spatial) -> Spatial:
            row, force = read(state.rows, n), read(state.forces, n)
            for body, size in zip(read(self._sources.bodies, row.source), (-force, force), strict=True):
                wrench = row.wrench.wrench_at(read(origins, body)) * size
                on_bodies = write(on_bodies, body, read(on_bodies, body) + wrench)
            return on_bodies

        return repeat(state.num_rows, add, on_bodies)

    def sum_over_pushes(self, state: CouplingState, term: Callable[[Push], Scalar]) -> Scalar:
        def add(n: Any, total: Scalar) -> Scalar:
            contact, source = read(state.contacts.slots, n // self._num_edges)
            push = Push(read(self._sources.bodies, source), contact.point, contact.normal, read(state.forces, n))
            return total + where((n < state.num_rows) & (source < len(self._tree.model.body_pairs())), term(push), 0.0)

        return repeat(state.num_rows, add, 0.0)

    def _find_sources(self, scales: Scales, mobility: InvWeights) -> Iterator[_Source]:
        tree, model = self._tree, self._tree.model
        for pair in model.body_pairs():
            bodies, softness = tuple(model.geoms[i].body for i in pair[:2]), model.surfaces[pair.surface].softness
            both = plus(*(mobility.bodies[i] for i in bodies))
            grip = friction_and_factor(pair_friction(model, scales, pair), self._num_edges)
            yield _Source(tuple(tree.link_of[i] for i in bodies), bodies, False, softness, both, *grip)
        for tether in two_body_limits(tree):
            grip, softness = friction_and_factor(None, self._num_edges), tether.limit.softness
            yield _Source(tether.links, tether.bodies, tether.is_torque, softness, tether.mobility(mobility), *grip)

    def _with_tethers(self, frames: Sequence[Frame], qpos: Sequence[Scalar], contacts: Contacts) -> Contacts:
        for source, tether in enumerate(two_body_limits(self._tree), start=len(self._tree.model.body_pairs())):
            contact = tether.contact(self._tree, frames, qpos)
            contacts = contacts.appended(contact, source, contact.gap < tether.limit.softness.margin)
        return contacts

    def _row(self, frames: Sequence[Frame], speeds: Sequence[Scalar], contacts: Contacts, n: Any) -> _Row:
        contact, number = read(contacts.slots, n // self._num_edges)
        source, edge = read(self._sources, number), contact.normal
        if self._num_edges > 1:
            first, second = tangents(contact.normal) if self._num_edges == 4 else [Y.cross(contact.normal)] * 2
            edge += first.unless(n & 2 == 2, second) * (source.friction * where(n & 1 == 1, -1.0, 1.0))
        push = Spatial.force(edge, contact.point)
        wrench = Spatial(push.angular.unless(source.is_torque, edge), edge.unless(source.is_torque, Vec3()))
        jacobian = {}
        for i in self._links:
            carries_first, carries_second = (self._tree.carries(i, link) for link in source.links)
            sign = where(carries_first == carries_second, 0.0, where(carries_first, -1.0, 1.0))
            at_origin = wrench.wrench_at(frames[i].origin_from(frames[0]))
            for dof, axis in zip(self._tree.links[i].dofs, frames[i].axes, strict=True):
                jacobian[dof] = times(dot(axis, at_origin), sign)
        spring = contact_spring(source.softness, contact.gap, source.mobility, source.factor, self._whole_mobility)
        row = _Row(number, wrench, jacobian, spring.weight, 0.0)
        return row._replace(target=spring.target(row.along(speeds)))


def _long_dot(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    """In four parts, which the processor can work on at once."""
    parts = [dot(a[i::4], b[i::4]) for i in range(4)]
    return plus(plus(*parts[:2]), plus(*parts[2:]))
