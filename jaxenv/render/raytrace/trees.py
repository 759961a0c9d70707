"""Meshes as tables of words: the triangles, and a tree of boxes around them for each level of detail.

A node has four children. Each is a box, as its centre and half of each side, and then a reference. That is a node's
number, or for a leaf the complement of its first triangle and its count.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxenv.render.raytrace.decimation import coarser_levels, facing_of, unit_vectors
from jaxenv.render.raytrace.plan import Levels
from jaxenv.render.raytrace.scene import Mesh

LEAF_BITS, NORMAL_BITS = 3, 10
MOST_PENDING = 48  # Three for each level of a tree, and more than any needs.
_LEAF_SIZE = 4
_SMOOTH = 0.8  # MuJoCo takes the triangle's normal at a corner whose own has a lower cosine with it.


class Forest(NamedTuple):
    levels: dict[tuple[Mesh, bool], Levels]
    roots: np.ndarray
    nodes: np.ndarray
    triangles: np.ndarray


def forest_of(meshes: Sequence[tuple[Mesh, bool]], is_exact: bool) -> Forest:
    """Each mesh comes with whether its `texcoords` are used. Coarser triangles would distort those."""
    roots: list[int] = []
    levels, nodes, triangles = {}, [], []
    width, num_nodes, num_triangles = 19 if any(is_mapped for _, is_mapped in meshes) else 12, 0, 0
    for mesh, is_mapped in dict.fromkeys(meshes):
        least_error, trees = _trees(mesh, is_exact or is_mapped)
        levels[mesh, is_mapped] = Levels(len(roots), len(trees), least_error)
        for own_nodes, own_triangles in trees:
            roots.append(num_nodes)
            nodes.append(moved := own_nodes.copy())
            moved[..., 6] += np.where(moved[..., 6] < 0, -num_triangles << LEAF_BITS, num_nodes)
            triangles.append(np.pad(own_triangles[:, :width], ((0, 0), (0, max(width - own_triangles.shape[1], 0)))))
            num_nodes, num_triangles = num_nodes + len(own_nodes), num_triangles + len(own_triangles)
    return Forest(levels, np.array(roots, np.int32), np.concatenate(nodes), np.concatenate(triangles))


@functools.lru_cache(256)
def _trees(mesh: Mesh, is_exact: bool) -> tuple[float, list[tuple[np.ndarray, np.ndarray]]]:
    if mesh.texcoords is None:
        facing = unit_vectors(facing_of(mesh.vertices[mesh.faces].astype(float)))[:, None]
        is_sharp = (mesh.normals * facing).sum(axis=-1, keepdims=True) < _SMOOTH
        mesh = dataclasses.replace(mesh, normals=np.where(is_sharp, facing, mesh.normals))
    least_error, coarser = (1.0, []) if is_exact else coarser_levels(mesh)
    return least_error, [_tree(each) for each in (mesh, *coarser)]


def _tree(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Its nodes from the root on, and its triangles in the order of the leaves."""
    corners, count = mesh.vertices[mesh.faces].astype(np.float32), len(mesh.faces)
    depth = (-(-count // _LEAF_SIZE) - 1).bit_length()
    order, ends = _halving_order(corners.mean(axis=1), depth), _even_parts(count, depth)
    low = np.minimum.reduceat(corners[order].min(axis=1), ends[:-1])
    high = np.maximum.reduceat(corners[order].max(axis=1), ends[:-1])
    children: Any = ~(ends[:-1] << LEAF_BITS | np.diff(ends))
    layers: list[np.ndarray] = []
    while not layers or len(children) > 1:
        layers.append(_nodes(low, high, children))
        starts = np.arange(0, len(children), 4)
        low, high, children = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts), starts // 4
    for i, layer in enumerate(layers[1:], start=1):  # The layer below starts after this one and those above.
        layer[..., 6] += np.where(layer[..., 6] < 0, 0, sum(map(len, layers[i:])))
    return np.concatenate(layers[::-1]), _triangles(mesh, corners)[order]


def _even_parts(count: int, depth: int) -> np.ndarray:
    return np.arange(2**depth + 1) * count >> depth


def _halving_order(centers: np.ndarray, depth: int) -> np.ndarray:
    """Each part is halved across its longest side, all parts at once."""
    order = np.arange(len(centers))
    for level in range(depth):
        ends, points = _even_parts(len(centers), level), centers[order].astype(float)
        low, high = np.minimum.reduceat(points, ends[:-1]), np.maximum.reduceat(points, ends[:-1])
        part = np.repeat(np.arange(2**level), np.diff(ends))
        axis = (high - low).argmax(axis=1)[part]
        share = (points[np.arange(len(part)), axis] - low[part, axis]) / (2 * (high - low).max(axis=1)[part] + 1e-30)
        order = order[np.argsort(part + share)]
    return order


def _nodes(low: np.ndarray, high: np.ndarray, children: np.ndarray) -> np.ndarray:
    """A missing child is an empty leaf in a box that nothing enters."""
    nodes = np.zeros((-(-len(children) // 4) * 4, 7), np.int32)
    nodes[:, 3:6], nodes[:, 6] = np.float32(-1e10).view(np.int32), ~0
    slack = 1e-5 * np.maximum(abs(low), abs(high)).max(axis=1, keepdims=True)
    nodes[: len(children), :6] = np.hstack([(low + high) / 2, (high - low) / 2 + slack]).view(np.int32)
    nodes[: len(children), 6] = children
    return nodes.reshape(-1, 4, 7)


def _triangles(mesh: Mesh, corners: np.ndarray) -> np.ndarray:
    """A corner, the two edges from it and three normals. Any `texcoords` follow, and their change in a metre."""
    edges = corners[:, 1:] - corners[:, :1]
    normals, mapping = mesh.normals, []
    if mesh.texcoords is not None:
        (du, dv), (eu, ev) = np.moveaxis(mesh.texcoords[:, 1:] - mesh.texcoords[:, :1], 0, -1)
        rate = np.sqrt(abs(du * ev - dv * eu) / (np.linalg.norm(facing_of(corners), axis=1) + 1e-30))
        mapping = [mesh.texcoords.reshape(-1, 6), rate[:, None]]
    parts = np.rint(np.clip(normals, -1, 1) * (2 ** (NORMAL_BITS - 1) - 1)).astype(np.int32) & 2**NORMAL_BITS - 1
    words = parts[..., 0] | parts[..., 1] << NORMAL_BITS | parts[..., 2] << 2 * NORMAL_BITS
    places = np.hstack([corners[:, 0], edges.reshape(-1, 6)]).view(np.int32)
    return np.hstack([places, words, *(each.astype(np.float32).view(np.int32) for each in mapping)])
