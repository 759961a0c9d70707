"""The least overlap of two convex shapes, by the expanding polytope algorithm.

A polytope inside their difference grows at its nearest face, until that face is on the surface. All lanes add a vertex
together, and scan their faces together. A lane keeps no neighbours: its horizon is the edges that one removed face has.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels.any_lane import any_lane
from jaxenv.kernels.records import ZERO, blank, read, repeat, write
from jaxenv.physics.math.scalars import Scalar, where
from jaxenv.physics.math.space import Vec3, Z
from jaxenv.physics.math.vectors import choose
from jaxenv.physics.mujoco.collision.gjk import Search, Simplex, Vertex, normal_of

_MOST_VERTICES = 56
_ATTEMPTS, _CLOSED = 3, 30  # Another is made while the bounds are more tolerances apart than this.
_DARING = 0.08  # The first takes the noise for this share of its bound, and so tells finer faces of a mesh apart.
_MOST_FACES = 2 * _MOST_VERTICES
_SURELY = 16  # So many roundings are not noise.
_BATCH = 30  # The faces that have a bit each in an int32.
_BITS, _MASK = 8, 255  # For the number of a vertex. An edge or a face is those of its vertices, side by side.
_ASIDE = 1 << 3 * _BITS  # A face has this bit if its plane is nearest to the origin outside it.


class _Face(NamedTuple):
    normal: Vec3
    depth: Scalar  # Of the origin below its plane, which is negative until the polytope has grown around it.
    corners: Any


class _List(NamedTuple):
    """Each lane's own. What does not fit is still counted."""

    items: Any
    size: Any = ZERO

    def appended(self, item: Any, wanted: Scalar) -> "_List":
        return _List(write(self.items, self.size, item), self.size + wanted)


class _State(NamedTuple):
    count: Any  # Of the vertices, which is the same in all lanes.
    vertices: Vertex
    faces: _List
    removed: Any  # Room for the slots of the faces that a vertex removes, and for the edges around them.
    horizon: Any
    best: _Face
    lower: Scalar
    upper: Scalar
    is_busy: Scalar


def deepest(search: Search, start: Simplex, wanted: Scalar) -> Simplex:
    """Return the face of least overlap. Rounding can tear the polytope, so a search that fails starts again."""

    def attempt(state: tuple[Any, Simplex, Simplex, Scalar]) -> tuple[Any, Simplex, Simplex, Scalar]:
        n, old, start, is_open = state
        finer = where(n == 0, (1 - _DARING) * search.rounding, 0.0)
        closer = search._replace(rounding=search.rounding - finer, tolerance=search.tolerance - finer)
        new = _grown(closer, start, is_open)
        upper = jnp.minimum(old.upper, new.upper)
        lower = jnp.maximum(*(where(x.lower > upper + search.tolerance, -math.inf, x.lower) for x in (old, new)))
        best = choose(is_open, choose(new.upper < old.upper + search.tolerance, new, old)._replace(lower=lower), old)
        return n + 1, best, new, is_open & (upper - lower > _CLOSED * search.tolerance)

    state = ZERO, start._replace(lower=-math.inf, upper=math.inf), start, wanted
    return jax.lax.while_loop(lambda state: any_lane(state[3]) & (state[0] < _ATTEMPTS), attempt, state)[1]


def _grown(search: Search, start: Simplex, wanted: Scalar) -> Simplex:
    """Grow a triangle, with its two sides as the first faces."""
    vertices, faces = blank(start.vertices[0], _MOST_VERTICES), blank(_Face(Z, 0.0, 0), _MOST_FACES)
    for i, vertex in enumerate(start.vertices):
        vertices = write(vertices, i, vertex)
    a, b, c = (vertex.point for vertex in start.vertices)
    front = _face(a, b, c, ZERO + (1 << _BITS | 2 << 2 * _BITS))
    back = _Face(-front.normal, -front.depth, (front.corners & _ASIDE) | (2 << _BITS | 1 << 2 * _BITS))
    faces = _List(write(write(faces, 0, front), 1, back), ZERO + 2)
    lists = blank(0, _MOST_VERTICES), blank(0, _MOST_VERTICES)
    state = _State(ZERO + 3, vertices, faces, *lists, front, -math.inf, math.inf, wanted)
    end = jax.lax.while_loop(lambda state: any_lane(state.is_busy), lambda state: _step(search, state), state)
    corners = tuple(read(end.vertices, (end.best.corners >> _BITS * i) & _MASK) for i in range(3))
    return Simplex(corners, ZERO + 3, end.best.normal, end.lower, end.upper)


def _step(search: Search, state: _State) -> _State:
    face = _nearest_face(state.faces, state.lower, search.rounding, state.is_busy)
    vertex = search.furthest(face.normal, state.is_busy)
    overlap = face.normal.dot(vertex.point)

    def is_known(i: Any, found: Scalar) -> Scalar:
        apart = read(state.vertices.point, i) - vertex.point
        return found | (apart.dot(apart) <= search.rounding**2)

    is_done = repeat(state.count, is_known, overlap - face.depth <= search.tolerance)
    is_best = state.is_busy & (overlap < state.upper + where(is_done, search.tolerance, 0.0))
    best, upper = choose(is_best, (face, overlap), (state.best, state.upper))
    lower = where(state.is_busy, face.depth, state.lower)
    is_busy = state.is_busy & ~is_done & (state.count < _MOST_VERTICES) & (overlap < math.inf)
    # The last vertex may be a best face's, so one that does not fit must not take its place.
    slot = jnp.minimum(state.count, _MOST_VERTICES - 1)
    vertices = write(state.vertices, slot, choose(is_busy, vertex, read(state.vertices, slot)))
    state = state._replace(vertices=vertices, best=best, lower=lower, upper=upper, is_busy=is_busy)
    return _expanded(state, vertex.point, search.rounding)._replace(count=state.count + 1)


def _nearest_face(faces: _List, lower: Scalar, rounding: Scalar, wanted: Scalar) -> _Face:
    """Of the faces in one plane, take the one that has the nearest point.

    A polytope around the origin only grows, so a face that is nearer than the last one is a sliver with a false normal.
    """
    least = where(lower > _SURELY * rounding, lower - _SURELY * rounding, -math.inf)

    def with_face(i: Any, best: tuple[Scalar, Any]) -> tuple[Scalar, Any]:
        depth = read(faces.items.depth, i) + where(read(faces.items.corners, i) >= _ASIDE, rounding, 0.0)
        return choose((i < faces.size) & (depth > least) & (depth < best[0]), (depth, i), best)

    return read(faces.items, repeat(faces.size * wanted, with_face, (math.inf, ZERO))[1])


def _expanded(state: _State, apex: Vec3, rounding: Scalar) -> _State:
    """Replace the faces that see the new vertex with a cone from it to their horizon."""
    (faces, size), points = state.faces, state.vertices.point
    removed = _seen_from(apex, _List(faces, size * state.is_busy), rounding, _List(state.removed))
    horizon = _horizon(removed, _List(state.horizon))
    turns, grown = jnp.maximum(horizon.size, removed.size), size + jnp.maximum(horizon.size - removed.size, 0)
    is_busy = state.is_busy & (removed.size > 0) & (turns < _MOST_VERTICES) & (grown < _MOST_FACES)

    def add(i: Any, faces: _Face) -> _Face:
        edge = read(horizon.items, i)
        face = _face(read(points, edge & _MASK), read(points, edge >> _BITS), apex, edge | state.count << 2 * _BITS)
        slot = where(i < removed.size, read(removed.items, i) >> 3 * _BITS, size + (i - removed.size))
        face = choose(
            (state.lower > _SURELY * rounding) & (face.depth < 0), _Face(-face.normal, -face.depth, face.corners), face
        )
        # Rounding can leave a slot over, and no search finds a face at this depth.
        return write(faces, slot, face._replace(depth=where(i < horizon.size, face.depth, math.inf)))

    faces = _List(repeat(turns * is_busy, add, faces), grown)
    return state._replace(faces=faces, removed=removed.items, horizon=horizon.items, is_busy=is_busy)


def _seen_from(apex: Vec3, faces: _List, rounding: Scalar, seen: _List) -> _List:
    """Return the corners of each face that the point is above, with its slot in the highest bits."""

    def with_batch(batch: Any, seen: _List) -> _List:
        first = batch * _BATCH

        def mark(i: Any, marks: Any) -> Any:
            face = read(faces.items, first + i)
            is_seen = (first + i < faces.size) & (face.normal.dot(apex) - face.depth > rounding / 2)
            return marks | jnp.where(is_seen, (ZERO + 1) << i, ZERO)

        def take(state: tuple[Any, _List]) -> tuple[Any, _List]:
            marks, seen = state
            slot = first + jax.lax.population_count(~marks & (marks - 1))
            corners = read(faces.items.corners, slot) & (_ASIDE - 1)
            return marks & (marks - 1), seen.appended(corners | slot << 3 * _BITS, marks != 0)

        marks = repeat(jnp.minimum(faces.size - first, _BATCH), mark, ZERO)
        return jax.lax.while_loop(lambda state: any_lane(state[0] != 0), take, (marks, seen))[1]

    return repeat((faces.size + (_BATCH - 1)) // _BATCH, with_batch, seen)


def _horizon(removed: _List, horizon: _List) -> _List:
    def edges_of(i: Any, is_reversed: bool) -> list[Any]:
        a, b, c = ((read(removed.items, i) >> _BITS * n) & _MASK for n in range(3))
        return [q | p << _BITS if is_reversed else p | q << _BITS for p, q in ((a, b), (b, c), (c, a))]

    def with_face(i: Any, horizon: _List) -> _List:
        edges = edges_of(i, False)

        def unless_shared(j: Any, flags: list[Scalar]) -> list[Scalar]:
            a, b, c = edges_of(j, True)
            are_shared = [(j < removed.size) & ((edge == a) | (edge == b) | (edge == c)) for edge in edges]
            return [flag & ~is_shared for flag, is_shared in zip(flags, are_shared, strict=True)]

        for edge, is_open in zip(edges, repeat(removed.size, unless_shared, [i < removed.size] * 3), strict=True):
            horizon = horizon.appended(edge, is_open)
        return horizon

    return repeat(removed.size, with_face, horizon)


def _face(a: Vec3, b: Vec3, c: Vec3, corners: Any) -> _Face:
    area = normal_of(a, b, c)
    normal = area.direction(Z, shortest=0.0)
    ab, bc, ca = (normal.dot(p.cross(q - p)) for p, q in ((a, b), (b, c), (c, a)))
    depth = where(area.length() > 0, normal.dot(c), math.inf)
    return _Face(normal, depth, corners | jnp.where((ab < 0) | (bc < 0) | (ca < 0), ZERO + _ASIDE, ZERO))
