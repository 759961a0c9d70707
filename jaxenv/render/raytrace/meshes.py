"""Where a pixel's rays meet a mesh. All lanes walk its tree together, so they read each box and triangle as scalars."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import any_lane
from jaxenv.kernels.promises import unfilled
from jaxenv.kernels.records import ZERO, Chosen, blank, read, write
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.math.vectors import choose
from jaxenv.render.raytrace.arithmetic import between, bits_of, float_of, larger, product, smaller, whole
from jaxenv.render.raytrace.plan import Assets, Beam, Levels
from jaxenv.render.raytrace.tile import only_if
from jaxenv.render.raytrace.trees import LEAF_BITS, MOST_PENDING, NORMAL_BITS

_OVERLAP = 1e-5  # Of triangles, so that no ray slips between two.


class Meeting(NamedTuple):
    depth: Scalar
    triangle: Any


def root_of(assets: Assets, levels: Levels, error: Scalar) -> Any:
    """That of the coarsest level that is off by no more than the error."""
    doublings = (bits_of(error / levels.least_error) >> 23) - 127
    return read(assets.roots, whole(levels.first + between(doublings.astype(np.float32) + 1, 0.0, levels.count - 1)))


def meet(assets: Assets, root: Any, beam: Beam, meetings: list[Meeting]) -> list[Meeting]:
    """For each ray, the nearer of its meeting so far and its first with the mesh."""
    passes = _test_of_boxes(beam)

    def open_node(node: Any, pending: Chosen, meetings: list[Meeting]) -> tuple[Chosen, list[Meeting]]:
        far = functools.reduce(larger, (each.depth for each in meetings))
        for *box, child in map(jnp.unstack, jnp.unstack(read(assets.nodes, node))):
            center, half = (Vec3(*map(float_of, words)) for words in (box[:3], box[3:]))
            pending = pending.appended(child, passes(center, half, far))
        return pending, meetings

    def open_leaf(leaf: Any, pending: Chosen, meetings: list[Meeting]) -> tuple[Chosen, list[Meeting]]:
        first, count = ~leaf >> LEAF_BITS, ~leaf & 2**LEAF_BITS - 1
        add = functools.partial(_with_triangle, assets.triangles, beam)
        return pending, jax.lax.fori_loop(first, first + count, add, meetings)

    def open_last(walk: tuple[Chosen, list[Meeting]]) -> Any:
        (indices, size), meetings = walk
        last = read(indices, size - 1)
        return jax.lax.cond(last < 0, open_leaf, open_node, last, Chosen(indices, size - 1), meetings)

    start = Chosen(write(unfilled(blank(0, MOST_PENDING)), ZERO, root), ZERO + 1)
    found: list[Meeting] = jax.lax.while_loop(lambda walk: walk[0].size > 0, open_last, (start, meetings))[1]
    return found


def _test_of_boxes(beam: Beam) -> Callable[[Vec3, Vec3, Scalar], Scalar]:
    """Whether any of the rays may enter a box before a depth. The box is its centre and half of each side."""
    rates = Vec3(*(1 / jnp.where(abs(x) < 1e-6, 1e-6, x) for x in beam.middle.direction))
    sizes, starts = Vec3(*map(abs, rates)), product(beam.middle.start, rates)
    spreads = sizes * beam.spread + Vec3(*map(abs, starts)) * 1e-6  # With room for rounding.

    def passes(center: Vec3, half: Vec3, far: Scalar) -> Scalar:
        middle, reach = product(center, rates) - starts, product(half, sizes) + spreads
        return functools.reduce(larger, middle - reach, beam.near) <= functools.reduce(smaller, middle + reach, far)

    return passes


def _with_triangle(triangles: Any, beam: Beam, i: Any, meetings: list[Meeting]) -> list[Meeting]:
    """By Cramer's rule, in which most products are the same for all rays from one point."""
    corner, first, second = _edges(jnp.unstack(read(triangles, i)))
    inward = second.cross(first)

    def nearer(meetings: list[Meeting]) -> list[Meeting]:
        found = []
        for ray, old in zip(beam.rays, meetings, strict=True):
            offset, per_area = ray.start - corner, 1 / inward.dot(ray.direction)
            u, v = (x.dot(ray.direction) * per_area for x in (second.cross(offset), offset.cross(first)))
            depth, is_inside = -inward.dot(offset) * per_area, smaller(smaller(u, v), 1 - u - v) >= -_OVERLAP
            found.append(choose(is_inside & (beam.near < depth) & (depth < old.depth), Meeting(depth, i), old))
        return found

    return only_if(beam.is_light or any_lane(inward.dot(beam.middle.start - corner) < 0), nearer, meetings)


def _edges(words: Any) -> list[Vec3]:
    """A corner, and the two edges from it."""
    return [Vec3(*map(float_of, words[n : n + 3])) for n in (0, 3, 6)]


def surface_at(triangles: Any, i: Any, point: Vec3) -> tuple[Vec3, Vec3 | None]:
    """The normal at a point of a triangle. If any mesh has them, also `u`, `v` and their change in a metre."""
    words = jnp.unstack(read(triangles, i))
    corner, first, second = _edges(words)
    outward, offset = first.cross(second), point - corner
    u, v = (outward.dot(x) / outward.dot(outward) for x in (offset.cross(second), first.cross(offset)))
    u, v = between(u, 0.0, 1.0), between(v, 0.0, 1.0)

    def mixed(a: Vec3, b: Vec3, c: Vec3) -> Vec3:
        return a + (b - a) * u + (c - a) * v

    normal, mapping = mixed(*map(_normal, words[9:12])), list(map(float_of, words[12:]))
    return normal, mixed(*(Vec3(mapping[n], mapping[n + 1], mapping[6]) for n in (0, 2, 4))) if mapping else None


def _normal(word: Any) -> Vec3:
    return Vec3(*((word << 32 - NORMAL_BITS * n >> 32 - NORMAL_BITS).astype(np.float32) for n in (1, 2, 3)))
