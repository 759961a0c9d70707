"""Joint limits and contacts, as MuJoCo's soft constraint rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.mujoco.articulated import Acceleration, ArticulatedTree
from jaxenv.physics.mujoco.forces import link_inertias
from jaxenv.physics.mujoco.kinematics import Frame, between, link_frames
from jaxenv.physics.mujoco.model import FloorContact, Model, PairContact, Scales, Softness
from jaxenv.physics.mujoco.spatial import Spatial
from jaxenv.physics.vectors import Scalar, Vec, clamp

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


def mobilities(model: Model, scales: Scales) -> tuple[Mobilities]:
    frames = link_frames(model, [link.reference for link in model.links])
    tree = ArticulatedTree(model, frames, link_inertias(model, scales, frames), [x.armature for x in model.links])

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
    model: Model,
    scales: Scales,
    mobility: Mobilities,
    frames: Sequence[Frame],
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
) -> list[Row]:
    velocity = Acceleration(list(qvel), [frame.twist for frame in frames])

    def softened(row: Row, softness: Softness, gap: Scalar, mobility: Scalar, factor: Scalar = 1.0) -> Row:
        depth = softness.margin - gap
        impedance = _impedance(softness, depth)
        give = (1 - impedance) * factor
        give = jnp.maximum(give, impedance * _least_give()) if row.wrenches else give
        weight = jnp.where(depth > 0, impedance / (give * jnp.maximum(mobility, _TINY)), 0)
        return row._replace(
            weight=weight, target=softness.stiffness * impedance * depth - softness.damping * row.along(velocity)
        )

    rows = []
    for i, link in enumerate(model.links):
        if link.limit:
            from_lower, from_upper = qpos[i] - link.limit.lower, link.limit.upper - qpos[i]
            row = Row({}, {i: jnp.where(from_lower < from_upper, 1.0, -1.0)})
            rows.append(softened(row, link.limit.softness, jnp.minimum(from_lower, from_upper), mobility.joints[i]))
    for contact in model.floor_contacts:
        for row, gap, factor in _against_floor(model, contact, frames, scales.friction[contact.body]):
            rows.append(softened(row, contact.softness, gap, mobility.bodies[contact.body], factor))
    for pair in model.pair_contacts:
        row, gap = _between_capsules(model, pair, frames)
        rows.append(softened(row, pair.softness, gap, sum(mobility.bodies[i] for i in pair.bodies)))
    return rows


def _least_give() -> float:
    """A contact's weight is added to its body's inertia, and one that is far larger would round that away.

    MuJoCo's weights grow without limit as friction goes to zero. At this limit, softening costs as much as rounding.
    """
    return float(jnp.finfo(jnp.result_type(float)).eps) ** 0.5


def _impedance(softness: Softness, depth: Scalar) -> Scalar:
    """From the least to the most as the depth grows to `width`, along two power curves that meet at `midpoint`."""
    least, most, midpoint = softness.least_impedance, softness.most_impedance, softness.midpoint
    if least == most or softness.width <= _TINY:
        return (least + most) / 2

    def curve(x: Scalar, length: float) -> Scalar:
        return (x * x if softness.power == 2 else x**softness.power) * length ** (1 - softness.power)

    x = jnp.minimum(jnp.abs(depth) * (1 / softness.width), 1)
    return least + (most - least) * jnp.where(x <= midpoint, curve(x, midpoint), 1 - curve(1 - x, 1 - midpoint))


def _against_floor(
    model: Model, contact: FloorContact, frames: Sequence[Frame], friction_scale: Scalar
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
    friction = jnp.maximum(contact.friction * friction_scale, 1e-5)
    factor = 2 * friction**2 * (1 + friction**2)
    yield from ((row(0.0), gap, factor / 2), (row(friction), gap, factor), (row(-friction), gap, factor))


def _between_capsules(model: Model, pair: PairContact, frames: Sequence[Frame]) -> tuple[Row, Scalar]:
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
