"""A model reduced to its plane.

There is a link for each joint, so a body with three joints has two massless links before its own. A link's frame has
its origin at the joint, and is aligned with the world in the reference pose.
"""

from typing import NamedTuple

from jaxenv.physics.mujoco.fluid import Resistance
from jaxenv.physics.mujoco.model import Limit, Model, Softness
from jaxenv.physics.vectors import Vec


class Link(NamedTuple):
    parent: int
    offset: Vec  # From the parent's origin, in its frame.
    turn: float  # For a hinge, 1 if a positive angle is anticlockwise and otherwise -1. For a slide, 0.
    slide: Vec  # For a slide, its direction in the parent's frame.
    reference: float  # The joint's position in the reference pose.
    limit: Limit | None


class Drag(NamedTuple):
    axis: Vec
    along: Resistance
    across: Resistance
    spin: Resistance


class Body(NamedTuple):
    link: int
    center: Vec
    mass: float
    inertia: float  # About the centre of mass.
    drag: Drag | None
    only_slides: bool


class Capsule(NamedTuple):
    """A sphere has both ends in one place."""

    link: int
    start: Vec
    end: Vec
    radius: float


class FloorContact(NamedTuple):
    """A sphere, or one end of a capsule, against the floor."""

    body: int
    center: Vec
    radius: float
    friction: float | None  # None for a frictionless contact.
    softness: Softness


class PairContact(NamedTuple):
    """Two capsules, without friction."""

    bodies: tuple[int, ...]
    capsules: tuple[Capsule, ...]
    softness: Softness


class Marker(NamedTuple):
    """A body's origin, or a site."""

    name: str
    link: int
    place: Vec


class PlanarModel(NamedTuple):
    source: Model
    gravity: Vec
    floor_height: float | None
    links: tuple[Link, ...]
    bodies: tuple[Body, ...]  # Without the world.
    floor_contacts: tuple[FloorContact, ...]
    pair_contacts: tuple[PairContact, ...]
    markers: tuple[Marker, ...]
    capsules: tuple[Capsule, ...]  # To draw.
