"""The rows of contacts with the floor, as in `mj_instantiateContact`.

Such a row acts on one link, so an active one adds `efc_D J' J` to the link's inertia and `efc_D aref J'` to its wrench.
The lanes share a list of the points that touch in any of them. Where such a point does not touch, its `efc_D` is zero.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels.records import Chosen, blank, choose_among, read, repeat, table, write
from jaxenv.physics.math.scalars import Scalar, is_known, minus, plus, where
from jaxenv.physics.math.space import Vec3, X, Z
from jaxenv.physics.mujoco.collision.colliders import collider_of
from jaxenv.physics.mujoco.collision.shapes import ContactForce, FloorPoint, noise_floor
from jaxenv.physics.mujoco.constraint.active_set import Pivoting
from jaxenv.physics.mujoco.constraint.impedance import contact_impedance, friction_and_factor, pair_friction
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.model import Pair, Scales, SolverParameters
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric, point_inertia
from jaxenv.physics.mujoco.smooth.kinematics import Frame, placed, reference_frames
from jaxenv.physics.mujoco.smooth.tree import WORLD, Tree

_NUM_EDGES = 4  # Of a friction pyramid. Each is a row. Without friction they coincide.


class _Point(NamedTuple):
    """The constants of a `FloorPoint`."""

    link: Any  # An index into the links that can touch the floor.
    body: Any
    floor_body: Any
    radius: Scalar
    solparam: SolverParameters
    invweight: Scalar
    friction: Scalar
    factor: Scalar


class _Contact(NamedTuple):
    point: Vec3
    tangent: tuple[Scalar, Scalar]  # The x and y of the first edge, whose z is 1.
    efc_D: Scalar
    arefs: list[Scalar]

    def edges(self) -> list[Vec3]:
        x, y = self.tangent
        return [Vec3(x, y, 1.0), Vec3(-x, -y, 1.0), Vec3(-y, x, 1.0), Vec3(y, -x, 1.0)]


class Load(NamedTuple):
    """The inertia and the wrench that active rows add to a link."""

    inertia: Symmetric = Symmetric.zero(6)
    wrench: Spatial = Spatial()


class FloorState(NamedTuple):
    dists: Any  # For each point, as is `active`.
    active: list[Any]
    listed: Chosen  # The points that touch in any lane.
    contacts: _Contact  # For each listed point, as are the next two.
    forces: list[Any]
    loads: Load  # Running sums for each link. They are counted from 1, and the first entry stays zero.
    last_loads: Any  # For each link, the index of its total among the loads.


class FloorRows:
    def __init__(self, tree: Tree, scales: Scales, invweight: InvWeights) -> None:
        self._tree, self._whole_invweight, model = tree, invweight.whole, tree.model
        self._links = sorted({tree.link_of[model.geoms[pair.second].body] for pair in model.floor_pairs()})

        def constants(pair: Pair, point: FloorPoint) -> _Point:
            body, solparam = model.geoms[pair.second].body, model.surfaces[pair.surface].solparam
            link, floor_body = self._links.index(tree.link_of[body]), model.geoms[pair.first].body
            pyramid = friction_and_factor(pair_friction(model, scales, pair), _NUM_EDGES)
            return _Point(link, body, floor_body, point.radius, solparam, invweight.bodies[body], *pyramid)

        rows = [constants(pair, point) for pair, point, _ in _floor_points(tree, reference_frames(tree))]
        self._points, self._count = table(rows), len(rows)

    def start(self) -> FloorState:
        count, by_edge = self._count, [0.0] * _NUM_EDGES
        return FloorState(
            dists=jnp.full(count, jnp.inf, float),
            active=blank([False] * _NUM_EDGES, count),
            listed=Chosen(blank(0, count)),
            contacts=blank(_Contact(Vec3(), (0.0, 0.0), 0.0, by_edge), count),
            forces=blank(by_edge, count),
            loads=blank(Load(), count + 1),
            last_loads=blank(0, len(self._links)),
        )

    def detect(self, frames: Sequence[Frame], state: FloorState) -> FloorState:
        """Find the contacts and make their rows. A contact that persists keeps its active edges."""
        found = list(_floor_points(self._tree, frames))
        dists = jnp.stack([jnp.asarray(dist, float) for *_, dist in found])
        places = table([(point.center, (point.along.x, point.along.y)) for _, point, _ in found])
        twists = table([frames[link].twist for link in self._links])
        listed = choose_among(self._count, lambda i: read(dists, i) < read(self._points.solparam.margin, i))

        def describe(n: Any, carry: tuple[_Contact, list[Any]]) -> tuple[_Contact, list[Any]]:
            (contacts, active), point = carry, read(self._points, i := read(listed.indices, n))
            contact = _contact(point, *read(places, i), read(dists, i), read(twists, point.link), self._whole_invweight)
            persists = read(state.dists, i) < point.solparam.margin
            edges = [where(persists, old, x > 0) for old, x in zip(read(active, i), contact.arefs, strict=True)]
            return write(contacts, n, contact), write(active, i, edges)

        contacts, active = repeat(listed.size, describe, (state.contacts, state.active))
        return state._replace(dists=dists, listed=listed, contacts=contacts, active=active)

    def with_loads(self, state: FloorState) -> FloorState:
        """Sum up the load of the active edges on each link."""

        def add(n: Any, carry: tuple[Load, Any]) -> tuple[Load, Any]:
            (loads, last_loads), i = carry, read(state.listed.indices, n)
            link = read(self._points.link, i)
            load = _loaded(read(loads, read(last_loads, link)), read(state.contacts, n), read(state.active, i))
            return write(loads, n + 1, load), write(last_loads, link, n + 1)

        loads, last_loads = repeat(state.listed.size, add, (state.loads, blank(0, len(self._links))))
        return state._replace(loads=loads, last_loads=last_loads)

    def inertia_on(self, state: FloorState, link: int) -> Symmetric:
        return self._part_on(state, link, state.loads.inertia) if link in self._links else Load().inertia  # type: ignore[no-any-return]

    def wrench_on(self, state: FloorState, link: int) -> Spatial:
        return self._part_on(state, link, state.loads.wrench) if link in self._links else Load().wrench  # type: ignore[no-any-return]

    def pivoted(self, state: FloorState, cacc: Sequence[Spatial], pivoting: Pivoting) -> tuple[FloorState, Pivoting]:
        """Update the active edges and their forces. `cacc` has the links' accelerations."""
        accelerations = table([cacc[link] for link in self._links])

        def check(n: Any, carry: tuple[list[Any], list[Any], Pivoting]) -> tuple[list[Any], list[Any], Pivoting]:
            (active, forces, pivoting), i, contact = carry, read(state.listed.indices, n), read(state.contacts, n)
            acceleration = read(accelerations, read(self._points.link, i)).velocity_at(contact.point)
            residuals = [x - edge.dot(acceleration) for x, edge in zip(contact.arefs, contact.edges(), strict=True)]
            pivoting, edges = pivoting.of_rows(read(active, i), [contact.efc_D] * _NUM_EDGES, residuals)
            edge_forces = [contact.efc_D * jnp.maximum(x, 0) for x in residuals]
            return write(active, i, edges), write(forces, n, edge_forces), pivoting

        active, forces, pivoting = repeat(state.listed.size, check, (state.active, state.forces, pivoting))
        return state._replace(active=active, forces=forces), pivoting

    def add_wrenches(self, state: FloorState, frames: Sequence[Frame], on_bodies: Spatial) -> Spatial:
        origins = table([frames[link].origin_from(frames[WORLD]) for link in self._links])

        def add(n: Any, on_bodies: Spatial) -> Spatial:
            point, contact = read(self._points, read(state.listed.indices, n)), read(state.contacts, n)
            force = sum(map(Vec3.__mul__, contact.edges(), read(state.forces, n)), Vec3())
            on_bodies = write(on_bodies, point.body, read(on_bodies, point.body) + Spatial.force(force, contact.point))
            if is_known(point.floor_body, 0):  # The world's own wrench stays zero.
                return on_bodies
            reaction = Spatial.force(-force, read(origins, point.link) + contact.point)
            return write(on_bodies, point.floor_body, read(on_bodies, point.floor_body) + reaction)

        return repeat(state.listed.size, add, on_bodies)

    def sum_over_contacts(
        self, state: FloorState, frames: Sequence[Frame], term: Callable[[ContactForce], Scalar]
    ) -> Scalar:
        origins = table([frames[link].origin_from(frames[0]) for link in self._links])

        def add(n: Any, total: Scalar) -> Scalar:
            point = read(self._points, read(state.listed.indices, n))
            position = read(origins, point.link) + read(state.contacts.point, n)
            return total + term(ContactForce((point.floor_body, point.body), position, Z, sum(read(state.forces, n))))

        return repeat(state.listed.size, add, 0.0)

    def _part_on(self, state: FloorState, link: int, part: Any) -> Any:
        return read(part, read(state.last_loads, self._links.index(link)))


def touches_floor(tree: Tree, frames: Sequence[Frame]) -> Scalar:
    touching = (
        dist < tree.model.surfaces[pair.surface].solparam.margin for pair, _, dist in _floor_points(tree, frames)
    )
    return functools.reduce(operator.or_, touching, False)


def _floor_points(tree: Tree, frames: Sequence[Frame]) -> Iterator[tuple[Pair, FloorPoint, Scalar]]:
    """Yield each point that may touch the floor, with its pair and its distance from the floor."""
    for pair in tree.model.floor_pairs():
        floor, geom = (tree.model.geoms[i] for i in pair[:2])
        frame = frames[tree.link_of[geom.body]]
        height = plus(frame.base.z, frame.origin.z)
        for point in collider_of(tree.model, pair).collide(geom.size, placed(tree, frames, geom)):
            yield pair, point, plus(point.center.z, minus(height, floor.position[2] + point.radius))


def _contact(
    point: _Point, center: Vec3, along: tuple[Scalar, Scalar], dist: Scalar, twist: Spatial, whole_invweight: Scalar
) -> _Contact:
    position = center - Vec3(z=point.radius + dist / 2)
    tangent = Vec3(*along).direction(X, shortest=noise_floor()) * point.friction
    impedance = contact_impedance(point.solparam, dist, point.invweight, point.factor, whole_invweight)
    velocity = twist.velocity_at(position)
    contact = _Contact(position, (tangent.x, tangent.y), impedance.efc_D, [])
    return contact._replace(arefs=[impedance.aref(edge.dot(velocity)) for edge in contact.edges()])


def _loaded(load: Load, contact: _Contact, active: Sequence[Scalar]) -> Load:
    mass, force = Symmetric.zero(3), Vec3()
    for edge, aref, is_active in zip(contact.edges(), contact.arefs, active, strict=True):
        weighted = edge * where(is_active, contact.efc_D, 0.0)
        mass, force = mass.plus_outer(edge, weighted), force + weighted * aref
    wrench = Spatial(contact.point.cross(force, load.wrench.angular), load.wrench.linear + force)
    return Load(point_inertia(mass, contact.point, load.inertia), wrench)
