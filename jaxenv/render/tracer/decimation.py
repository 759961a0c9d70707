"""Coarser levels of a mesh, for pictures in which many of its triangles would share a pixel.

This is Garland and Heckbert's method. A vertex keeps the planes of all triangles that it stands for, and moves onto a
neighbour if that is near enough to each of them. Many vertices move in one round, so that NumPy does the work.
"""

import numpy as np

from jaxenv.render.tracer.scene import Mesh

_FEWEST_TRIANGLES = 32
_LEAST_ERROR, _NUM_LEVELS = 2.0**-11, 8  # As a share of the mesh's diagonal. Each level doubles it.
_LEAST_PROGRESS = 0.02  # A level is finished when a round removes a smaller share of its triangles.
_ROWS, _COLUMNS = np.triu_indices(4)


def coarser_levels(mesh: Mesh) -> tuple[float, list[Mesh]]:
    """How far the first may be from the mesh, and the levels."""
    points, same = np.unique(mesh.vertices.astype(float), axis=0, return_inverse=True)
    faces, least_error = same.ravel()[mesh.faces], _LEAST_ERROR * float(np.linalg.norm(np.ptp(points, axis=0)))
    faces, normals = faces[is_whole := _is_whole(faces)], mesh.normals[is_whole]
    quadrics, own_normals, levels = _quadrics(points, faces), _sums(faces, normals, len(points)), []
    own_normals /= np.linalg.norm(own_normals, axis=1, keepdims=True) + 1e-30
    for level in range(_NUM_LEVELS):
        while (count := len(faces)) > _FEWEST_TRIANGLES:
            moved = _moves(points, faces, quadrics, least_error * 2**level)[faces]
            if not (is_whole := _is_whole(moved)).any():
                break
            normals = np.where((moved != faces)[..., None], own_normals[moved], normals)[is_whole]
            faces = moved[is_whole]
            if len(faces) > (1 - _LEAST_PROGRESS) * count:
                break
        levels.append(Mesh(points, faces, normals))
    return least_error, levels if len(mesh.faces) > _FEWEST_TRIANGLES and len(faces) else []


def _is_whole(faces: np.ndarray) -> np.ndarray:
    found: np.ndarray = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return found


def _sums(indices: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(indices.ravel(), x, count) for x in rows.reshape(indices.size, -1).T], axis=1)


def _facing(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def _quadrics(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """For each vertex, the sum of the squared distances to its planes, as the upper half of a matrix.

    An open edge adds a plane across its triangle, so that it stays where it is.
    """
    starts, ends, facing = faces.ravel(), np.roll(faces, -1, axis=1).ravel(), np.repeat(_facing(points[faces]), 3, 0)
    is_open = ~np.isin(starts * len(points) + ends, ends * len(points) + starts)
    across = np.cross(points[ends] - points[starts], facing)[is_open]
    vertices, normals = np.concatenate([starts, starts[is_open], ends[is_open]]), np.vstack([facing, across, across])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    planes = np.column_stack([normals, -(normals * points[vertices]).sum(axis=1)])
    return _sums(vertices, planes[:, _ROWS] * planes[:, _COLUMNS] * np.where(_ROWS == _COLUMNS, 1, 2), len(points))


def _moves(points: np.ndarray, faces: np.ndarray, quadrics: np.ndarray, error: float) -> np.ndarray:
    """The vertex that takes the place of each in this round. It takes on the other's quadric too."""
    sources, targets = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    lifted = np.column_stack([points, np.ones(len(points))])
    costs = np.einsum("ij,ij->i", quadrics[sources], (lifted[:, _ROWS] * lifted[:, _COLUMNS])[targets])
    cheap = np.flatnonzero(costs < error**2)
    cheap = cheap[np.argsort(-costs[cheap])]
    moves = np.arange(len(points))
    moves[sources[cheap]] = targets[cheap]  # The last and cheapest stays.
    moves = _without_clashes(faces, moves)
    changed = faces[(moves[faces] != faces).any(axis=1) & _is_whole(moves[faces])]
    flipped = changed[np.einsum("ij,ij->i", _facing(points[changed]), _facing(points[moves[changed]])) < 0]
    moves[flipped] = flipped
    leaving = np.flatnonzero(moves != np.arange(len(points)))
    np.add.at(quadrics, moves[leaving], quadrics[leaving])
    return moves


def _without_clashes(faces: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """At most one corner of each triangle moves. A scrambled rank lets many win at once, and always the same."""
    stay = np.arange(len(moves))
    ranks, wins = np.where(moves != stay, (stay + len(faces)) * 2654435761 % 2**32 + 1, 0), np.zeros(len(moves), bool)
    for _ in range(2):
        loses, corners = ranks == 0, ranks[faces]
        loses[faces[corners < corners.max(axis=1, keepdims=True)]] = True
        wins |= ~loses
        ranks[faces[wins[faces].any(axis=1)]] = 0
    return np.where(wins, moves, stay)
