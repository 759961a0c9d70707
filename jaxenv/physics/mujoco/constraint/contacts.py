"""What the rows of all contacts share: the constants of a pair of geoms, their Jacobian, and the result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from jaxenv.kernels.records import read, table
from jaxenv.physics.math.scalars import Scalar, dot, plus, times, where
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.constraint.cones import Cone, Law
from jaxenv.physics.mujoco.constraint.impedance import RowImpedance, contact_impedance
from jaxenv.physics.mujoco.constraint.invweight import InvWeights
from jaxenv.physics.mujoco.model import WORLD, Model, Pair, SolverParameters
from jaxenv.physics.mujoco.parameters import FRICTION_MIXES
from jaxenv.physics.mujoco.smooth.algebra import Spatial
from jaxenv.physics.mujoco.smooth.kinematics import Frame
from jaxenv.physics.mujoco.smooth.tree import Tree

T = TypeVar("T")


class Source(NamedTuple):
    """The constants of a pair of geoms."""

    geoms: tuple[Any, ...]
    bodies: tuple[Any, ...]
    links: tuple[Any, ...]
    solparam: SolverParameters
    reach: Scalar
    condim: Any
    rank: Any  # In MuJoCo's order of contacts, if the model's noslip needs that.
    frictions: tuple[Any, ...]  # Where those of its two geoms are.


class Softness(NamedTuple):
    """What a contact's rows are made of."""

    scales: list[Scalar]
    law: Law
    impedance: RowImpedance

    def arefs(self, velocities: Sequence[Scalar]) -> list[Scalar]:
        return [self.impedance.aref(velocities[0]), *(times(-self.impedance.damping, x) for x in velocities[1:])]


class Sources:
    """An instance keeps numbers for each geom and mixes them for each contact, since pairs can be thousands."""

    def __init__(self, tree: Tree, invweight: InvWeights, pairs: Sequence[Pair], cone: Cone) -> None:
        model, self._cone, self._whole = tree.model, cone, invweight.whole
        self._impratio, self._mix, self._is_soft = model.impratio, FRICTION_MIXES[model.fricmix], tree.soft_derivatives
        frictions, places = list[list[Scalar]](), dict[Pair | int, int]()
        ranks, count = _ranks(model) if model.noslip else {}, {1: 0, 4: 2, 6: 3}.get(cone.dim, 1)

        def place_of(pair: Pair, geom: int) -> int:
            """A pair's own friction, or that of the geom that speaks for this one."""
            speaker = geom if pair.leader is None else pair.leader
            has_own = pair.is_explicit or model.geoms[geom].friction is None
            if (key := pair if has_own else speaker) not in places:
                places[key] = len(frictions)
                frictions.append(tree.parameters.frictions(pair if has_own else pair._replace(leader=speaker), count))
            return places[key]

        def source(pair: Pair) -> Source:
            geoms, surface = pair[:2], model.surfaces[pair.surface]
            bodies, own = tuple(model.geoms[i].body for i in geoms), tuple(place_of(pair, i) for i in geoms)
            links = tuple(tree.link_of[i] for i in bodies)
            return Source(
                geoms, bodies, links, surface.solparam, surface.reach, surface.condim, ranks.get(pair, 0), own
            )

        self._sources, self._frictions = table(list(map(source, pairs))), table(frictions)
        self._invweights = table(
            [x if link != WORLD else 0.0 for x, link in zip(invweight.bodies, tree.link_of, strict=True)]
        )

    def __getitem__(self, number: Any) -> Source:
        return read(self._sources, number)

    def softness(self, source: Source, dist: Scalar) -> Softness:
        frictions = list(map(self._mix, *(read(self._frictions, i) for i in source.frictions)))
        scales, factor, shape = self._cone.friction(frictions, source.condim, self._impratio)
        both = plus(*(read(self._invweights, i) for i in source.bodies))
        impedance = contact_impedance(source.solparam, dist, both, factor, self._whole, self._is_soft)
        return Softness(scales, Law(impedance.efc_D, shape), impedance)


def _ranks(model: Model) -> dict[Pair, int]:
    def key(pair: Pair) -> tuple[Any, ...]:
        return *sorted(model.geoms[i].body for i in pair[:2]), not pair.is_explicit, *sorted(pair[:2])

    return {pair: rank for rank, pair in enumerate(sorted(model.pairs, key=key))}


class Pressed(NamedTuple):
    """A contact's rows, in the same form for those with the world and those between bodies."""

    links: tuple[Any, ...]
    point: Vec3  # From the first tree's base.
    rows: list[Spatial]
    arefs: list[Scalar]
    law: Law
    condim: Any


class ContactForce(NamedTuple):
    """A contact with its force, like `mjContact`. The point is measured from the first tree's base."""

    geoms: tuple[Any, ...]  # Both are -1 for the force of a tendon or an equality.
    bodies: tuple[Any, ...]
    point: Vec3
    normal: Vec3  # From the first geom to the second.
    tangent: Vec3  # The first of its frame.
    dist: Scalar
    wrench: Spatial  # On the second body, about the point, in the world's axes.
    is_there: Scalar  # If not, it is visited for another lane, and only its wrench, which is zero, has a meaning.

    @property
    def force(self) -> Vec3:
        return self.wrench.linear


Fold = Callable[[Callable[[T, ContactForce], T], T], T]  # Visits each contact, with what the last visit gave.


def jacobians(
    tree: Tree,
    frames: Sequence[Frame],
    moving: Sequence[int],
    links: Sequence[Any],
    point: Vec3,
    rows: Sequence[Spatial],
) -> list[list[Scalar]]:
    """Return that of each wrench about the point, which acts on the second link, and in reverse on the first.

    It has an entry for each degree of freedom of the `moving` links.
    """
    columns = []
    for i in moving:
        carries_first, carries_second = (tree.carries(i, link) for link in links)
        sign = where(carries_first == carries_second, 0.0, where(carries_first, -1.0, 1.0))
        twists = [axis.twist_at(point - frames[i].origin_from(frames[0])) for axis in frames[i].axes]
        columns += [[times(sign, dot(twist, row)) for row in rows] for twist in twists]
    return [[column[n] for column in columns] for n in range(len(rows))]
