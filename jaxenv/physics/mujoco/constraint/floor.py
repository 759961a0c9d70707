"""Contacts with the floor. Each is extra inertia on its link, so they fit the tree.

The lanes share a list of the feet that touch in any of them. In the others, such a foot has no weight.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels.records import Chosen, blank, choose_among, read, repeat, table, write
from jaxenv.physics.math.scalars import Scalar, is_known, minus, plus, where
from jaxenv.physics.math.space import Vec3, X, Z
from jaxenv.physics.mujoco.collision.colliders import Foot, Push, feet, rounding
from jaxenv.physics.mujoco.constraint.active_set import Review
from jaxenv.physics.mujoco.constraint.impedance import contact_spring, friction_and_factor, pair_friction
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.model import Pair, Scales, SolverParameters
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric, point_inertia
from jaxenv.physics.mujoco.smooth.kinematics import Frame, placed, reference_frames
from jaxenv.physics.mujoco.smooth.tree import WORLD, Tree

_NUM_EDGES = 4  # Of a friction pyramid. Each is a row. Without friction they coincide.


class _Foot(NamedTuple):
    """What does not change about it."""

    link: Any  # Among those that have feet.
    body: Any
    floor_body: Any
    radius: Scalar
    softness: SolverParameters
    mobility: Scalar
    friction: Scalar
    factor: Scalar


class _Contact(NamedTuple):
    point: Vec3
    lean: tuple[Scalar, Scalar]  # The x and y of the first edge, whose z is 1.
    weight: Scalar
    targets: list[Scalar]

    def edges(self) -> list[Vec3]:
        x, y = self.lean
        return [Vec3(x, y, 1.0), Vec3(-x, -y, 1.0), Vec3(-y, x, 1.0), Vec3(y, -x, 1.0)]


class Load(NamedTuple):
    inertia: Symmetric = Symmetric.zero(6)
    wrench: Spatial = Spatial()


class FloorState(NamedTuple):
    gaps: Any  # For each foot, as is `pushing`.
    pushing: list[Any]
    listed: Chosen
    contacts: _Contact  # For each listed foot, as are the next two.
    forces: list[Any]
    loads: Load  # Each adds to the one before on its link. They are counted from 1, and the first entry stays zero.
    last_loads: Any  # For each link.


class Floor:
    def __init__(self, tree: Tree, scales: Scales, mobility: InvWeights) -> None:
        self._tree, self._whole_mobility, model = tree, mobility.whole, tree.model
        self._links = sorted({tree.link_of[model.geoms[pair.second].body] for pair in model.floor_pairs()})

        def constants(pair: Pair, foot: Foot) -> _Foot:
            body, softness = model.geoms[pair.second].body, model.surfaces[pair.surface].softness
            link, floor_body = self._links.index(tree.link_of[body]), model.geoms[pair.first].body
            grip = friction_and_factor(pair_friction(model, scales, pair), _NUM_EDGES)
            return _Foot(link, body, floor_body, foot.radius, softness, mobility.bodies[body], *grip)

        rows = [constants(pair, foot) for pair, foot, _ in _placed_feet(tree, reference_frames(tree))]
        self._feet, self._count = table(rows), len(rows)

    def start(self) -> FloorState:
        count, by_edge = self._count, [0.0] * _NUM_EDGES
        return FloorState(
            gaps=jnp.full(count, jnp.inf, float),
            pushing=blank([False] * _NUM_EDGES, count),
            listed=Chosen(blank(0, count)),
            contacts=blank(_Contact(Vec3(), (0.0, 0.0), 0.0, by_edge), count),
            forces=blank(by_edge, count),
            loads=blank(Load(), count + 1),
            last_loads=blank(0, len(self._links)),
        )

    def detect(self, frames: Sequence[Frame], state: FloorState) -> FloorState:
        found = list(_placed_feet(self._tree, frames))
        gaps = jnp.stack([jnp.asarray(gap, float) for *_, gap in found])
        places = table([(foot.center, (foot.along.x, foot.along.y)) for _, foot, _ in found])
        twists = table([frames[link].twist for link in self._links])
        listed = choose_among(self._count, lambda i: read(gaps, i) < read(self._feet.softness.margin, i))

        def describe(n: Any, carry: tuple[_Contact, list[Any]]) -> tuple[_Contact, list[Any]]:
            (contacts, pushing), foot = carry, read(self._feet, i := read(listed.indices, n))
            contact = _contact(foot, *read(places, i), read(gaps, i), read(twists, foot.link), self._whole_mobility)
            goes_on = read(state.gaps, i) < foot.softness.margin
            guesses = [where(goes_on, old, x > 0) for old, x in zip(read(pushing, i), contact.targets, strict=True)]
            return write(contacts, n, contact), write(pushing, i, guesses)

        contacts, pushing = repeat(listed.size, describe, (state.contacts, state.pushing))
        return state._replace(gaps=gaps, listed=listed, contacts=contacts, pushing=pushing)

    def with_loads(self, state: FloorState) -> FloorState:
        """Those of the edges that are thought to push."""

        def add(n: Any, carry: tuple[Load, Any]) -> tuple[Load, Any]:
            (loads, last_loads), i = carry, read(state.listed.indices, n)
            link = read(self._feet.link, i)
            load = _loaded(read(loads, read(last_loads, link)), read(state.contacts, n), read(state.pushing, i))
            return write(loads, n + 1, load), write(last_loads, link, n + 1)

        loads, last_loads = repeat(state.listed.size, add, (state.loads, blank(0, len(self._links))))
        return state._replace(loads=loads, last_loads=last_loads)

    def inertia_on(self, state: FloorState, link: int) -> Symmetric:
        return self._part_on(state, link, state.loads.inertia) if link in self._links else Load().inertia  # type: ignore[no-any-return]

    def wrench_on(self, state: FloorState, link: int) -> Spatial:
        return self._part_on(state, link, state.loads.wrench) if link in self._links else Load().wrench  # type: ignore[no-any-return]

    def reviewed(self, state: FloorState, of_links: Sequence[Spatial], review: Review) -> tuple[FloorState, Review]:
        """Given the links' accelerations."""
        accelerations = table([of_links[link] for link in self._links])

        def check(n: Any, carry: tuple[list[Any], list[Any], Review]) -> tuple[list[Any], list[Any], Review]:
            (pushing, forces, review), i, contact = carry, read(state.listed.indices, n), read(state.contacts, n)
            acceleration = read(accelerations, read(self._feet.link, i)).velocity_at(contact.point)
            shortfalls = [x - edge.dot(acceleration) for x, edge in zip(contact.targets, contact.edges(), strict=True)]
            review, guesses = review.of_rows(read(pushing, i), [contact.weight] * _NUM_EDGES, shortfalls)
            pushes = [contact.weight * jnp.maximum(x, 0) for x in shortfalls]
            return write(pushing, i, guesses), write(forces, n, pushes), review

        pushing, forces, review = repeat(state.listed.size, check, (state.pushing, state.forces, review))
        return state._replace(pushing=pushing, forces=forces), review

    def add_wrenches(self, state: FloorState, frames: Sequence[Frame], on_bodies: Spatial) -> Spatial:
        origins = table([frames[link].origin_from(frames[WORLD]) for link in self._links])

        def add(n: Any, on_bodies: Spatial) -> Spatial:
            foot, contact = read(self._feet, read(state.listed.indices, n)), read(state.contacts, n)
            force = sum(map(Vec3.__mul__, contact.edges(), read(state.forces, n)), Vec3())
            on_bodies = write(on_bodies, foot.body, read(on_bodies, foot.body) + Spatial.force(force, contact.point))
            if is_known(foot.floor_body, 0):  # The world's own wrench stays zero.
                return on_bodies
            reaction = Spatial.force(-force, read(origins, foot.link) + contact.point)
            return write(on_bodies, foot.floor_body, read(on_bodies, foot.floor_body) + reaction)

        return repeat(state.listed.size, add, on_bodies)

    def sum_over_pushes(self, state: FloorState, frames: Sequence[Frame], term: Callable[[Push], Scalar]) -> Scalar:
        origins = table([frames[link].origin_from(frames[0]) for link in self._links])

        def add(n: Any, total: Scalar) -> Scalar:
            foot = read(self._feet, read(state.listed.indices, n))
            point = read(origins, foot.link) + read(state.contacts.point, n)
            return total + term(Push((foot.floor_body, foot.body), point, Z, sum(read(state.forces, n))))

        return repeat(state.listed.size, add, 0.0)

    def _part_on(self, state: FloorState, link: int, part: Any) -> Any:
        return read(part, read(state.last_loads, self._links.index(link)))


def touches_floor(tree: Tree, frames: Sequence[Frame]) -> Scalar:
    touching = (gap < tree.model.surfaces[pair.surface].softness.margin for pair, _, gap in _placed_feet(tree, frames))
    return functools.reduce(operator.or_, touching, False)


def _placed_feet(tree: Tree, frames: Sequence[Frame]) -> Iterator[tuple[Pair, Foot, Scalar]]:
    """Each with its gap."""
    for pair in tree.model.floor_pairs():
        floor, geom = (tree.model.geoms[i] for i in pair[:2])
        frame = frames[tree.link_of[geom.body]]
        height = plus(frame.base.z, frame.origin.z)
        for foot in feet(geom, placed(tree, frames, geom)):
            yield pair, foot, plus(foot.center.z, minus(height, floor.position[2] + foot.radius))


def _contact(
    foot: _Foot, center: Vec3, along: tuple[Scalar, Scalar], gap: Scalar, twist: Spatial, whole_mobility: Scalar
) -> _Contact:
    point = center - Vec3(z=foot.radius + gap / 2)
    lean = Vec3(*along).direction(X, shortest=rounding()) * foot.friction
    spring = contact_spring(foot.softness, gap, foot.mobility, foot.factor, whole_mobility)
    velocity = twist.velocity_at(point)
    contact = _Contact(point, (lean.x, lean.y), spring.weight, [])
    return contact._replace(targets=[spring.target(edge.dot(velocity)) for edge in contact.edges()])


def _loaded(load: Load, contact: _Contact, pushing: Sequence[Scalar]) -> Load:
    mass, force = Symmetric.zero(3), Vec3()
    for edge, target, pushes in zip(contact.edges(), contact.targets, pushing, strict=True):
        weighted = edge * where(pushes, contact.weight, 0.0)
        mass, force = mass.plus_outer(edge, weighted), force + weighted * target
    wrench = Spatial(contact.point.cross(force, load.wrench.angular), load.wrench.linear + force)
    return Load(point_inertia(mass, contact.point, load.inertia), wrench)
