"""Coarser levels of a mesh, for pictures in which many of its triangles would share a pixel.

This is Garland and Heckbert's method. A vertex keeps the planes of all triangles that it stands for, and moves onto a
neighbour if that is near enough to them, as a root mean square. Many vertices move in one round, so that NumPy does
the work.
"""

from collections.abc import Callable

import numpy as np

from jaxenv.render.raytrace.scene import Mesh

_FEWEST_TRIANGLES = 16
_LEAST_ERROR, _NUM_LEVELS = 2.0**-11, 8  # As a share of the mesh's diagonal. Each level doubles it.
_LEAST_PROGRESS = 0.02  # A level is finished when a round removes a smaller share of its triangles.
_DAMPING, _NUM_NEAREST = 0.05, 4
_INSIDE = np.eye(3) / 2 + 1 / 6  # Halfway from the middle of a triangle to each corner.
_ROWS, _COLUMNS = np.triu_indices(4)


def coarser_levels(mesh: Mesh) -> tuple[float, list[Mesh]]:
    """How far the first may be from the mesh, and the levels. `mesh` has the normals with which it is drawn."""
    points, same = np.unique(mesh.vertices.astype(float), axis=0, return_inverse=True)
    faces, least_error = same.ravel()[mesh.faces], _LEAST_ERROR * float(np.linalg.norm(np.ptp(points, axis=0)))
    if len(faces := faces[_is_whole(faces)]) <= _FEWEST_TRIANGLES:
        return 1.0, []
    quadrics, normals_at, levels = _quadrics(points, faces), _normals_of(mesh), []
    for error in least_error * 2.0 ** np.arange(_NUM_LEVELS):
        while (count := len(faces)) > _FEWEST_TRIANGLES:
            moved = _moves(points, faces, quadrics, error)[faces]
            faces = moved[is_whole] if (is_whole := _is_whole(moved)).any() else faces
            kept, numbers = np.unique(faces, return_inverse=True)
            points, quadrics, faces = points[kept], quadrics[kept], numbers.reshape(-1, 3)
            if len(faces) > (1 - _LEAST_PROGRESS) * count:
                break
        vertices = _fitted(points, quadrics)
        levels.append(Mesh(vertices, faces, normals_at(vertices[faces])))
    return least_error, levels


def _fitted(points: np.ndarray, quadrics: np.ndarray) -> np.ndarray:
    """Each vertex moved nearer to its planes. Vertices on the surface would make all that is round too thin."""
    matrices = np.zeros((len(points), 4, 4))
    matrices[:, _ROWS, _COLUMNS] = quadrics / 2
    matrices += matrices.swapaxes(1, 2)
    slopes = np.einsum("nij,nj->ni", matrices[:, :3, :3], points) + matrices[:, :3, 3]
    damping = (_DAMPING * _areas(quadrics) + 1e-30)[:, None, None] * np.eye(3)
    fitted: np.ndarray = points - np.linalg.solve(matrices[:, :3, :3] + damping, slopes[..., None])[..., 0]
    return fitted


def _normals_of(mesh: Mesh) -> Callable[[np.ndarray], np.ndarray]:
    """For coarse triangles' corners. They give the mesh's own normals at three places inside each triangle.

    A corner's own would be wrong on a large flat side that ends in a small bevel.
    """
    from scipy.spatial import KDTree  # It takes long to import.

    corners = mesh.vertices[mesh.faces]
    places, normals = (np.einsum("ij,njk->nik", _INSIDE, x).reshape(-1, 3) for x in (corners, mesh.normals))
    tree = KDTree(places, balanced_tree=False, compact_nodes=False)

    def normals_at(corners: np.ndarray) -> np.ndarray:
        facing = unit_vectors(facing_of(corners))[:, None]
        near = normals[tree.query(np.einsum("ij,njk->nik", _INSIDE, corners), _NUM_NEAREST)[1]]
        weights = np.maximum(np.einsum("nijk,nlk->nij", near, facing) - 0.5, 0)
        inside = unit_vectors(np.einsum("nij,nijk->nik", weights, near) + 0.2 * facing)
        return unit_vectors(np.einsum("ij,njk->nik", np.linalg.inv(_INSIDE), inside))

    return normals_at


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    units: np.ndarray = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)
    return units


def _areas(quadrics: np.ndarray) -> np.ndarray:
    found: np.ndarray = quadrics[:, (_ROWS == _COLUMNS) & (_ROWS < 3)].sum(axis=1)
    return found


def _is_whole(faces: np.ndarray) -> np.ndarray:
    found: np.ndarray = (faces != np.roll(faces, 1, axis=1)).all(axis=1)
    return found


def _sums(indices: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(indices.ravel(), x, count) for x in rows.reshape(indices.size, -1).T], axis=1)


def facing_of(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def _quadrics(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """For each vertex, its planes' squared distances times their areas, summed as the upper half of a matrix.

    An open edge adds a plane across its triangle, so that it stays where it is.
    """
    starts, ends, facing = faces.ravel(), np.roll(faces, -1, axis=1).ravel(), np.repeat(facing_of(points[faces]), 3, 0)
    is_open = ~np.isin(starts * len(points) + ends, ends * len(points) + starts)
    across = np.cross(points[ends] - points[starts], facing)[is_open]
    vertices, normals = np.concatenate([starts, starts[is_open], ends[is_open]]), np.vstack([facing, across, across])
    areas = np.linalg.norm(np.vstack([facing, facing[is_open], facing[is_open]]), axis=1, keepdims=True)
    planes = np.column_stack(
        [unit_vectors(normals), -(unit_vectors(normals) * points[vertices]).sum(axis=1)]
    ) * np.sqrt(areas)
    return _sums(vertices, planes[:, _ROWS] * planes[:, _COLUMNS] * np.where(_ROWS == _COLUMNS, 1, 2), len(points))


def _moves(points: np.ndarray, faces: np.ndarray, quadrics: np.ndarray, error: float) -> np.ndarray:
    """The vertex that takes the place of each in this round. It takes on the other's quadric too."""
    sources, targets = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    lifted = np.column_stack([points, np.ones(len(points))])
    costs = np.einsum("ij,ij->i", quadrics[sources], (lifted[:, _ROWS] * lifted[:, _COLUMNS])[targets])
    cheap = np.flatnonzero(costs <= error**2 * _areas(quadrics)[sources])
    cheap = cheap[np.argsort(-costs[cheap])]
    moves = np.arange(len(points))
    moves[sources[cheap]] = targets[cheap]  # The last and cheapest stays.
    moves = _without_clashes(faces, moves)
    changed = faces[(moves[faces] != faces).any(axis=1) & _is_whole(moves[faces])]
    flipped = changed[np.einsum("ij,ij->i", facing_of(points[changed]), facing_of(points[moves[changed]])) < 0]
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
