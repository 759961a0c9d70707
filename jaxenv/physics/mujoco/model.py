"""What a planar model consists of, and its form in JSON.

There is a link for each degree of freedom, so a body with three joints has two massless links before its own. A link's
frame has its origin at the joint, and is aligned with the world in the reference pose. WORLD stands for the world.
"""

import dataclasses
import typing
from types import NoneType, UnionType
from typing import Any, NamedTuple

from jaxenv.physics.vectors import Scalar, Vec

WORLD = -1


class Softness(NamedTuple):
    """MuJoCo's solref, as a spring and a damper, and its solimp."""

    stiffness: float
    damping: float
    least_impedance: float
    most_impedance: float
    width: float
    midpoint: float
    power: float
    margin: float


class Limit(NamedTuple):
    lower: float
    upper: float
    softness: Softness


class Link(NamedTuple):
    name: str
    parent: int
    offset: Vec  # From the parent's origin, in its frame.
    turn: float  # For a hinge, 1 if a positive angle is anticlockwise and otherwise -1. For a slide, 0.
    slide: Vec  # For a slide, its direction in the parent's frame.
    reference: float  # The joint's position in the reference pose.
    armature: float
    damping: float
    stiffness: float
    spring_rest: float
    limit: Limit | None


class Drag(NamedTuple):
    """A fluid's resistance: linear in a body's speed and spin, and quadratic along and across `axis`."""

    axis: Vec
    viscous: float
    viscous_spin: float
    along: float
    across: float
    spin: float


class Body(NamedTuple):
    name: str
    link: int
    center: Vec
    mass: float
    inertia: float  # About the centre of mass.
    drag: Drag | None
    only_slides: bool = False  # MuJoCo's `body_simple == 2`, for which it works out softness from the mass alone.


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


class Motor(NamedTuple):
    link: int
    gear: float
    lowest: float
    highest: float


class Marker(NamedTuple):
    """A body's origin, or a site."""

    name: str
    link: int
    place: Vec


class Model(NamedTuple):
    """A planar MuJoCo model, as `load_model` gives it. Its fields are not a stable interface."""

    timestep: float
    runge_kutta: bool
    gravity: Vec
    floor_height: float | None
    links: tuple[Link, ...]
    bodies: tuple[Body, ...]
    floor_contacts: tuple[FloorContact, ...]
    pair_contacts: tuple[PairContact, ...]
    motors: tuple[Motor, ...]
    markers: tuple[Marker, ...]
    capsules: tuple[Capsule, ...]  # To draw.


class Scales(NamedTuple):
    """Factors on the model's values, which may differ between instances."""

    gravity: Scalar
    mass: Any  # For each body. Its inertia scales too.
    friction: Any  # For each body.
    damping: Any  # For each joint.
    gear: Any  # For each motor.


def to_json(value: Any) -> Any:
    if isinstance(value, Vec):
        return list(dataclasses.astuple(value))
    if hasattr(value, "_asdict"):
        return {name: to_json(part) for name, part in value._asdict().items()}
    return [to_json(part) for part in value] if isinstance(value, tuple) else value


def from_json(stored: Any, kind: Any = Model) -> Any:
    if isinstance(kind, UnionType):
        (kind,) = set(typing.get_args(kind)) - {NoneType}
    if isinstance(stored, dict):
        kinds = typing.get_type_hints(kind)
        return kind(**{name: from_json(part, kinds[name]) for name, part in stored.items()})
    if isinstance(stored, list):
        return Vec(*stored) if kind is Vec else tuple(from_json(part, typing.get_args(kind)[0]) for part in stored)
    return stored
