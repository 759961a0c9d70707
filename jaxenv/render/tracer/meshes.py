"""Where a pixel's rays meet a mesh. All lanes walk its tree together, so they read each box and triangle as scalars."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.kernels import any_lane
from jaxenv.kernels.records import Chosen, blank, read, write
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.math.vectors import choose
from jaxenv.render.tracer.arithmetic import between, bits_of, float_of, larger, smaller, whole
from jaxenv.render.tracer.plan import Assets, Beam, Hit, Levels
from jaxenv.render.tracer.tile import only_if
from jaxenv.render.tracer.trees import LEAF_BITS, MOST_PENDING, NORMAL_BITS


def root_of(assets: Assets, levels: Levels, error: Scalar) -> Any:
    """That of the coarsest level that is off by no more than the error."""
    level = between((bits_of(error / levels.least_error) >> 23).astype(np.float32) - 126, 0.0, levels.count - 1)
    return read(assets.roots, whole(levels.first + level))


def nearest_hits(assets: Assets, root: Any, number: Scalar, beam: Beam, hits: list[Hit]) -> list[Hit]:
    per_direction = Vec3(*(1 / jnp.where(abs(x) < 1e-12, 1e-12, x) for x in beam.middle.direction))

    def open_node(node: Any, pending: Chosen, hits: list[Hit]) -> tuple[Chosen, list[Hit]]:
        far = hits[0].depth
        for hit in hits[1:]:
            far = larger(far, hit.depth)
        for *box, child in map(jnp.unstack, jnp.unstack(read(assets.nodes, node))):
            pending = pending.appended(child, _passes(beam, per_direction, list(map(float_of, box)), far))
        return pending, hits

    def open_leaf(leaf: Any, pending: Chosen, hits: list[Hit]) -> tuple[Chosen, list[Hit]]:
        def add(i: Any, hits: list[Hit]) -> list[Hit]:
            return _with_triangle(assets.triangles, i, number, beam, hits)

        first = ~leaf >> LEAF_BITS
        return pending, jax.lax.fori_loop(first, first + (~leaf & 2**LEAF_BITS - 1), add, hits)

    def open_last(walk: tuple[Chosen, list[Hit]]) -> Any:
        (indices, size), hits = walk
        last = read(indices, size - 1)
        return jax.lax.cond(last < 0, open_leaf, open_node, last, Chosen(indices, size - 1), hits)

    start = Chosen(write(blank(0, MOST_PENDING), np.int32(0), root), np.int32(1))
    found: list[Hit] = jax.lax.while_loop(lambda walk: walk[0].size > 0, open_last, (start, hits))[1]
    return found


def _passes(beam: Beam, per_direction: Vec3, box: list[Scalar], far: Scalar) -> Scalar:
    """Whether any of the rays may enter the box, which is its centre and half of each side."""
    enters, leaves = beam.near, far
    for center, half, start, rate in zip(box[:3], box[3:], beam.middle.start, per_direction, strict=True):
        middle, reach = (center - start) * rate, (half + beam.spread) * abs(rate)
        enters, leaves = larger(enters, middle - reach), smaller(leaves, middle + reach)
    return enters <= leaves


def _with_triangle(triangles: Any, i: Any, number: Scalar, beam: Beam, hits: list[Hit]) -> list[Hit]:
    """By Cramer's rule, in which most products are the same for all rays from one point."""
    words = jnp.unstack(read(triangles, i))
    corner, first, second = (Vec3(*map(float_of, words[n : n + 3])) for n in (0, 3, 6))
    facing, meetings = second.cross(first), []
    for ray, hit in zip(beam.rays, hits, strict=True):
        offset, area = ray.start - corner, facing.dot(ray.direction)
        u, v, depth = (
            x / area
            for x in (
                offset.cross(second).dot(ray.direction),
                first.cross(offset).dot(ray.direction),
                -facing.dot(offset),
            )
        )
        is_inside = (smaller(u, v) >= -1e-5) & (u + v <= 1 + 1e-5)
        # Only a shadow, which has no normal, is also cast by a triangle's back.
        is_seen = is_inside & (area > 0) if hit.normal is not None else is_inside
        meetings.append((is_seen & (beam.near < depth) & (depth < hit.depth), depth, u, v))

    def nearer(hits: list[Hit]) -> list[Hit]:
        words = jnp.unstack(read(triangles, i))  # Again, so that they are not loaded in vain.
        return [choose(x[0], _hit(hit, words[9:], number, *x[1:]), hit) for hit, x in zip(hits, meetings, strict=True)]

    return only_if(any_lane(jnp.any(jnp.stack([each[0] for each in meetings]))), nearer, hits)


def _hit(like: Hit, words: Any, number: Scalar, depth: Scalar, u: Scalar, v: Scalar) -> Hit:
    def mixed(a: Vec3, b: Vec3, c: Vec3) -> Vec3:
        return a + (b - a) * u + (c - a) * v

    hit = like._replace(depth=depth, number=number)
    if like.normal is not None:
        hit = hit._replace(normal=mixed(*map(_normal, words[:3])))
    if like.texcoord is not None:
        *places, rate = map(float_of, words[3:])
        hit = hit._replace(texcoord=mixed(*(Vec3(*places[n : n + 2], rate) for n in (0, 2, 4))))
    return hit


def _normal(word: Any) -> Vec3:
    return Vec3(*((word << 32 - NORMAL_BITS * n >> 32 - NORMAL_BITS).astype(np.float32) for n in (1, 2, 3)))
