"""Spatial tendons as chains of capsules. A tendon always has the same number, so some may have no length."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, dot
from jaxenv.physics.math.space import Axes, Vec3, X, Y, Z
from jaxenv.physics.mujoco.constraint.impedance import limit_impedance
from jaxenv.physics.mujoco.model import Geom, Model, Tendon
from jaxenv.physics.mujoco.smooth.kinematics import Frame, place_of, placed
from jaxenv.physics.mujoco.smooth.tendons import Segment, segments_of
from jaxenv.physics.mujoco.smooth.tree import Tree
from jaxenv.runtime.angles import sin_cos

_PIECES_OF_AN_ARC, _MOST_OF_A_CATENARY = 8, 99
_STEEPEST = 100  # A string that is so many times as long as it is wide hangs in two straight lines.


class Drawn(NamedTuple):
    """A tendon that a picture shows."""

    tendon: int
    hanging_length: float
    numslices: int

    def num_pieces(self, model: Model) -> int:
        if self.hanging_length:
            return min(max(self.numslices, 2), _MOST_OF_A_CATENARY)
        kinds = (x.kind for x in model.tendons[self.tendon].waypoints())
        ends = [end for start, end in itertools.pairwise(kinds) if "pulley" not in (start, end)]
        return len(ends) + _PIECES_OF_AN_ARC * sum(end != "site" for end in ends)


class Piece(NamedTuple):
    center: Vec3  # From the first tree's base.
    axes: Axes
    half_length: Scalar


def pieces_of(tree: Tree, frames: Sequence[Frame], drawn: Drawn) -> tuple[list[Piece], Scalar]:
    """Return its capsules, and the impedance of its limit, which is zero until it has reached that."""
    tendon = tree.model.tendons[drawn.tendon]
    segments = segments_of(tree, frames, tendon)
    if drawn.hanging_length:
        up = -tree.parameters.gravity().direction(-Z)
        chains = [_hanging(segments[0], up, drawn.hanging_length, drawn.num_pieces(tree.model))]
    else:
        chains = list(_chains(tree, frames, tendon, iter(segments)))
    pieces = [_piece(*ends) for points in chains for ends in itertools.pairwise(points)]
    if tendon.limit is None or (drawn.hanging_length and tendon.stiffness):
        return pieces, 0.0
    length = dot((x.share for x in segments), (x.length for x in segments))
    room = tendon.limit.upper - length
    efc_D = limit_impedance(tendon.limit.solparam, jnp.minimum(length - tendon.limit.lower, room), 1.0, False).efc_D
    return pieces, jnp.where((room > 0) & bool(drawn.hanging_length), 0.0, efc_D / (1 + efc_D))


def _piece(start: Vec3, end: Vec3) -> Piece:
    z = (end - start).direction(Z, 1e-9)
    x = z.cross(X.unless(abs(z.x) > 0.7, Y)).direction(X)
    return Piece((start + end) * 0.5, Axes(x, z.cross(x), z), (end - start).length() * 0.5)


def _chains(tree: Tree, frames: Sequence[Frame], tendon: Tendon, segments: Iterator[Segment]) -> Iterator[list[Vec3]]:
    """The points from each site to the next."""
    for here, after in itertools.pairwise(tendon.waypoints()):
        if here.kind != "site" or after.kind == "pulley":
            continue
        points = []
        if after.kind != "site":
            points = _onto_and_around(tree, frames, tree.model.geoms[after.subject], next(segments))
        last = next(segments)
        yield [*points, last.start, last.start + last.direction * last.length]


def _onto_and_around(tree: Tree, frames: Sequence[Frame], geom: Geom, segment: Segment) -> list[Vec3]:
    """The points of a segment and of the arc that it leads to, but the last."""
    axis = placed(tree, frames, geom).axes.z if geom.kind == "cylinder" else Vec3()

    def across(vector: Vec3) -> Vec3:
        return vector - axis * vector.dot(axis)

    center, heading = place_of(tree, frames, geom.body, geom.position), across(segment.direction)
    nearest = (center - segment.start).dot(heading) / jnp.maximum(heading.dot(heading), 1e-12)
    straight = jnp.minimum(jnp.maximum(nearest, 0.0), segment.length)
    meets = segment.start + segment.direction * straight
    outward, forward = across(meets - center), heading.direction(X) * geom.size[0]
    points = [segment.start, meets]
    for i in range(1, _PIECES_OF_AN_ARC):
        way = (segment.length - straight) * (i / _PIECES_OF_AN_ARC)
        sin, cos = sin_cos(way * heading.length() / geom.size[0])
        points.append(meets + outward * (cos - 1) + forward * sin + (segment.direction - heading) * way)
    return points


def _hanging(segment: Segment, up: Vec3, length: float, count: int) -> list[Vec3]:
    """The points of `mjv_catenary`. Where that has fewer, the others lie between them."""
    chord = segment.direction * segment.length
    rise = chord.dot(up)
    across = chord - up * rise
    width = jnp.maximum(across.length(), length / _STEEPEST)
    is_taut, is_steep = segment.length >= length, across.length() < length / _STEEPEST
    steepness = jnp.minimum(jnp.maximum(rise / length, -0.999999), 0.999999)
    bend = _inverse_sinhc(jnp.sqrt(1 - steepness * steepness) * length / width)
    tilt = jnp.log((1 + steepness) / (1 - steepness)) / 2
    drop = (rise - jnp.sqrt(jnp.maximum(length * length - across.dot(across), 0.0))) / 2
    bead = up * drop + across * (drop / jnp.minimum(2 * drop - rise, -1e-9))
    points, middle = [], count // 2
    for i in range(1, count):
        t = i / count
        curved = across * t + up * (width / bend * _sinh(bend * t) * _sinh(bend * (t - 1) + tilt))
        folded = bead * (i / middle) if i <= middle else bead + (chord - bead) * ((i - middle) / (count - middle))
        points.append(curved.unless(is_steep, folded).unless(is_taut, chord * t))
    return [segment.start + x for x in (Vec3(), *points, chord)]


def _inverse_sinhc(ratio: Scalar) -> Scalar:
    """The x at which sinh(x) / x is this ratio. Near 1 the series is better than Newton's steps, which round badly."""
    series = jnp.sqrt(6 * jnp.maximum(ratio - 1, 1e-6))
    logarithm = jnp.log(2 * jnp.maximum(ratio, 1.0))
    x = jnp.where(ratio < 3, series, logarithm + jnp.log(logarithm) + 0.5)
    for _ in range(5):
        x -= (_sinh(x) - ratio * x) / jnp.maximum(_sinh(x) + jnp.exp(-x) - ratio, 1e-9)
    return jnp.where(ratio < 1.005, series, x)


def _sinh(x: Scalar) -> Scalar:
    grown = jnp.exp(x)
    return (grown - 1 / grown) / 2
