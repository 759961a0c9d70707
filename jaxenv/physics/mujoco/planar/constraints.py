"""Joint limits and contacts, as MuJoCo's soft constraint rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.mujoco.joints import armatures
from jaxenv.physics.mujoco.model import Scales
from jaxenv.physics.mujoco.planar.algebra import Spatial
from jaxenv.physics.mujoco.planar.articulated import Acceleration, ArticulatedTree
from jaxenv.physics.mujoco.planar.forces import link_inertias
from jaxenv.physics.mujoco.planar.kinematics import Frame, between, link_frames
from jaxenv.physics.mujoco.planar.model import FloorContact, PairContact, PlanarModel
from jaxenv.physics.mujoco.softness import Spring, contact_spring, friction_and_factor, limit_spring
from jaxenv.physics.scalars import Scalar
from jaxenv.physics.vectors import Vec, clamp

_TINY = 1e-15


class Row(NamedTuple):
    """It pushes with `weight * (target - acceleration)` along its direction, if that is positive."""

    wrenches: Mapping[int, Spatial]  # Its direction: what a unit force does to links,
    joint_forces: Mapping[int, Scalar]  # or to a joint.
    weight: Scalar = 0.0  # Zero while the shapes are apart.
    target: Scalar = 0.0

    def along(self, acceleration: Acceleration) -> Scalar:
        of_links = sum(wrench.dot(acceleration.links[i]) for i, wrench in self.wrenches.items())
        return of_links + sum(force * acceleration.joints[i] for i, force in self.joint_forces.items())


class Mobilities(NamedTuple):
    """MuJoCo's invweight0: the acceleration for a unit force in the reference pose, which sets how soft a row is."""

    bodies: tuple[Scalar, ...]
    joints: tuple[Scalar, ...]


def mobilities(model: PlanarModel, scales: Scales) -> tuple[Mobilities]:
    frames = link_frames(model, [link.reference for link in model.links])
    tree = ArticulatedTree(model, frames, link_inertias(model, scales, frames), armatures(model.source))

    def of(row: Row) -> Scalar:
        return row.along(tree.solve(row.wrenches, row.joint_forces))

    def of_body(i: int) -> Scalar:
        """The mean over three directions, of which one is out of the plane."""
        body = model.bodies[i]
        if body.only_slides:
            return 1 / (body.mass * scales.mass[i])
        pushes = (Spatial(0.0, direction).wrench_from(body.center) for direction in (Vec(1.0, 0.0), Vec(0.0, 1.0)))
        return sum(of(Row({body.link: push}, {})) for push in pushes) / 3

    def of_joint(i: int) -> Scalar:
        owner = next(n for n, body in enumerate(model.bodies) if body.link >= i)
        return of_body(owner) if model.bodies[owner].only_slides else of(Row({}, {i: 1.0}))

    touching = {x.body for x in model.floor_contacts} | {i for x in model.pair_contacts for i in x.bodies}
    bodies = tuple(of_body(i) if i in touching else 0.0 for i in range(len(model.bodies)))
    return (Mobilities(bodies, tuple(of_joint(i) if x.limit else 0.0 for i, x in enumerate(model.links))),)


def constraint_rows(
    model: PlanarModel,
    scales: Scales,
    mobility: Mobilities,
    frames: Sequence[Frame],
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
) -> list[Row]:
    velocity = Acceleration(list(qvel), [frame.twist for frame in frames])

    def softened(row: Row, spring: Spring) -> Row:
        return row._replace(weight=spring.weight, target=spring.target(row.along(velocity)))

    rows = []
    for i, link in enumerate(model.links):
        if link.limit:
            sign, spring = limit_spring(link.limit, qpos[i], mobility.joints[i])
            rows.append(softened(Row({}, {i: sign}), spring))
    for contact in model.floor_contacts:
        for row, gap, factor in _against_floor(model, contact, frames, scales.friction[contact.body]):
            rows.append(softened(row, contact_spring(contact.softness, gap, mobility.bodies[contact.body], factor)))
    for pair in model.pair_contacts:
        row, gap = _between_capsules(model, pair, frames)
        rows.append(softened(row, contact_spring(pair.softness, gap, sum(mobility.bodies[i] for i in pair.bodies))))
    return rows


def _against_floor(
    model: PlanarModel, contact: FloorContact, frames: Sequence[Frame], friction_scale: Scalar
) -> Iterator[tuple[Row, Scalar, Scalar]]:
    """Each row, with the gap and a factor on the body's mobility."""
    link = model.bodies[contact.body].link
    center = frames[link].rotation.apply(contact.center)
    gap = frames[link].origin.y + center.y - (contact.radius + model.floor_height)  # type: ignore[operator]
    arm = Vec(center.x, center.y - contact.radius - gap / 2)  # Midway between the surfaces.

    def row(sideways: Scalar) -> Row:
        return Row({link: Spatial(0.0, Vec(sideways, 1.0)).wrench_from(arm)}, {})

    if contact.friction is None:
        yield row(0.0), gap, 1.0
        return
    # The four edges of the friction pyramid. Two lean out of the plane, and act as an upright one of double weight.
    friction, factor = friction_and_factor(contact.friction, friction_scale, num_edges=4)
    yield from ((row(0.0), gap, factor / 2), (row(friction), gap, factor), (row(-friction), gap, factor))


def _between_capsules(model: PlanarModel, pair: PairContact, frames: Sequence[Frame]) -> tuple[Row, Scalar]:
    first, second = pair.capsules
    starts = [frames[each.link].rotation.apply(each.start) for each in pair.capsules]
    spans = [frames[each.link].rotation.apply(each.end - each.start) for each in pair.capsules]
    offset = between(model, frames, first.link, second.link) + starts[1] - starts[0]
    shares = _nearest_on_segments(offset, *spans)
    apart = offset + spans[1] * shares[1] - spans[0] * shares[0]
    distance = apart.length()
    # Where the axes cross, MuJoCo's normal points out of the plane, and pushes nothing.
    normal = apart * jnp.where(distance > 1e-6, 1 / distance, 0)
    wrenches = {
        each.link: Spatial(0.0, normal * sign).wrench_from(start + span * share)
        for each, sign, start, span, share in zip(pair.capsules, (-1, 1), starts, spans, shares, strict=True)
    }
    return Row(wrenches, {}), distance - first.radius - second.radius


def _nearest_on_segments(offset: Vec, first: Vec, second: Vec) -> tuple[Scalar, Scalar]:
    """How far along each the nearest points are. `offset` runs from the first's start to the second's."""

    def nearest_on(span: Vec, point: Vec) -> Scalar:
        return clamp(point.dot(span) / jnp.maximum(span.dot(span), _TINY), 0, 1)

    crossing = first.cross(second)
    share = jnp.where(crossing != 0, clamp(jnp.divide(offset.cross(second), crossing), 0, 1), 0)
    other = nearest_on(second, first * share - offset)
    return nearest_on(first, offset + second * other), other
