"""The distance between two convex shapes, by the method of Gilbert, Johnson and Keerthi.

It works on their difference: every point of the first minus every point of the second. How far that reaches in a
direction is how much the shapes overlap along it. Both this search and `epa.py` look for the least such overlap.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import constant, with_derivative_of
from jaxenv.kernels.records import ZERO
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Vec3, X
from jaxenv.physics.math.vectors import choose, clamp, least
from jaxenv.physics.mujoco.collision.shapes import usual_hint

_MOST_STEPS = 48


class Vertex(NamedTuple):
    """A point of the difference."""

    point: Vec3
    on_first: Vec3
    numbers: tuple[Any, Any]  # Of the vertex of each shape.


class Search(NamedTuple):
    furthest: Callable[[Vec3, Scalar], Vertex]  # In a direction, for the lanes that have the flag.
    rounding: Scalar  # The length that is lost in the noise.
    tolerance: Scalar  # For the overlap.
    ends_of: Callable[[Vertex], tuple[Vec3, Vec3]]  # Its point of each shape, with the derivative of a fixed one.


class Simplex(NamedTuple):
    """The vertex, the edge or the triangle of the difference that is nearest to the origin, as far as is known."""

    vertices: tuple[Vertex, ...]  # Three, of which `size` count. The others repeat the first.
    size: Any
    normal: Vec3  # From the first shape to the second.
    lower: Scalar  # Bounds on the least overlap, which is negative if the shapes are apart.
    upper: Scalar

    def weights(self) -> tuple[Scalar, Scalar]:
        """Return the shares of the second and the third vertex in the point that is nearest to the origin."""
        a, b, c = (vertex.point for vertex in self.vertices)
        areas = [self.normal.dot((q - p).cross(self.normal * self.lower - p)) for p, q in ((b, c), (c, a), (a, b))]
        total, edge = sum(areas), b - a
        on_edge = clamp(-a.dot(edge) / jnp.maximum(edge.dot(edge), 1e-30), 0, 1)
        return choose((self.size == 3) & (abs(total) > 1e-30), (areas[1] / total, areas[2] / total), (on_edge, 0.0))

    def on_first(self) -> Vec3:
        (a, b, c), (second, third) = (vertex.on_first for vertex in self.vertices), self.weights()
        return a + (b - a) * second + (c - a) * third


def nearest(search: Search, guess: Vec3, reach: Scalar, wanted: Scalar) -> tuple[Simplex, Scalar]:
    """Return the simplex, and whether the shapes overlap. It stops once they are known to be beyond `reach`."""

    def step(state: tuple[Any, Simplex, Scalar, Scalar]) -> tuple[Any, Simplex, Scalar, Scalar]:
        turn, old, *_ = state
        vertex = search.furthest(old.normal, state[2])
        overlap = old.normal.dot(vertex.point)
        old = old._replace(upper=jnp.minimum(old.upper, overlap))
        is_done = (overlap - old.lower <= search.tolerance) | (overlap < -reach)
        new, encloses = _with_vertex(old, vertex, search.rounding)
        stays = is_done | encloses | (new.lower < old.lower - 8 * search.rounding)
        new = choose(stays, old, new)
        overlaps = ~is_done & (encloses | ((new.size == 3) & (new.lower > -2 * search.rounding)))
        return turn + 1, new, ~stays & ~overlaps & (turn < _MOST_STEPS), overlaps

    unknown = Simplex((Vertex(Vec3(), Vec3(), (ZERO, ZERO)),) * 3, ZERO, guess.direction(X), -math.inf, math.inf)
    _, simplex, _, overlaps = jax.lax.while_loop(lambda state: state[2], step, (ZERO, unknown, wanted, False))
    return simplex, overlaps


def carried(search: Search, simplex: Simplex) -> Simplex:
    """Return the result of a search with its derivative, which is that of its vertices alone."""
    simplex, vertices = constant(simplex), []
    for vertex in simplex.vertices:
        on_first, on_second = search.ends_of(vertex)
        vertices.append(Vertex(on_first - on_second, on_first, vertex.numbers))
    a, b, c = (vertex.point for vertex in vertices)
    way = a.unless(simplex.size == 2, (b - a).cross(a).cross(b - a)).unless(simplex.size == 3, normal_of(a, b, c))
    way = (way * where(way.dot(simplex.normal) < 0, -1.0, 1.0)).direction(simplex.normal, shortest=0.0)
    normal = with_derivative_of(simplex.normal, way)
    lower, upper = (with_derivative_of(x, normal.dot(a)) for x in (simplex.lower, simplex.upper))
    return Simplex(tuple(vertices), simplex.size, normal, lower, upper)


def normal_of(a: Vec3, b: Vec3, c: Vec3) -> Vec3:
    """Return a triangle's normal, times twice its area. The longest side is left out, since a sliver needs that."""
    u, v, w = b - a, c - b, a - c
    _, (first, second) = least((-side.dot(side), others) for side, others in ((u, (v, w)), (v, (w, u)), (w, (u, v))))
    return first.cross(second)


def across(edge: Vec3) -> Vec3:
    """Return any unit vector at right angles."""
    along = edge.direction(X)
    return along.cross(usual_hint(along)).direction(X)


def _with_vertex(old: Simplex, new: Vertex, rounding: Scalar) -> tuple[Simplex, Scalar]:
    """Return the nearest part of the larger simplex, which has the new vertex, and whether it encloses the origin."""
    apex = new.point
    edges = [vertex.point - apex for vertex in old.vertices]
    moments = [edge.cross(apex) for edge in edges]
    size, second, third = ZERO + 1, new, new
    nearest_square = jnp.asarray(math.inf)
    for i, (edge, moment) in enumerate(zip(edges, moments, strict=True)):
        square = moment.dot(moment) / edge.dot(edge)
        is_beside = (edge.dot(apex) < 0) & (edge.dot(old.vertices[i].point) > 0)
        is_nearest = (i < old.size) & is_beside & (square < nearest_square)
        nearest_square, size, second = choose(
            is_nearest, (square, ZERO + 2, old.vertices[i]), (nearest_square, size, second)
        )

    handedness, encloses = jnp.sign(edges[0].cross(edges[1]).dot(edges[2])), old.size == 3
    for i, j in ((0, 1), (1, 2), (2, 0)):
        normal = edges[i].cross(edges[j])
        faces_origin = where(old.size == 3, normal.dot(apex) * handedness >= 0, (old.size == 2) & (i == 0))
        is_over = faces_origin & (normal.dot(moments[i]) < 0) & (normal.dot(moments[j]) > 0)
        size, second, third = choose(is_over, (ZERO + 3, old.vertices[i], old.vertices[j]), (size, second, third))
        encloses &= ~faces_origin

    edge, of_face = second.point - apex, normal_of(apex, second.point, third.point)
    moment = edge.cross(apex)
    of_edge = edge.cross(moment).unless(moment.dot(moment) <= rounding**2 * edge.dot(edge), across(edge))
    towards = (-apex).unless(size == 2, of_edge).unless(size == 3, of_face * where(of_face.dot(apex) > 0, -1.0, 1.0))
    normal = towards.direction(old.normal, shortest=0.0)
    return Simplex((new, second, third), size, normal, normal.dot(apex), old.upper), encloses
