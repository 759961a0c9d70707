"""Reading which geoms can collide, and how their contacts behave."""

from collections.abc import Container, Iterator
from typing import Any

import mujoco
import numpy as np

from jaxenv.physics.mujoco.loader.flags import is_disabled
from jaxenv.physics.mujoco.loader.source import Source
from jaxenv.physics.mujoco.model import Pair, Surface


def read_contacts(source: Source, left_out: Container[tuple[int, int]]) -> tuple[tuple[Surface, ...], tuple[Pair, ...]]:
    m, colliding = source.m, {}
    for geom, partners in _partners(m):
        for other in partners[partners > geom].tolist():
            if (geom, other) not in left_out:
                first, second = sorted((geom, other), key=lambda each: m.geom_type[each])
                colliding[first, second] = _surface(source, first, second)
    surfaces = {surface: i for i, surface in enumerate(dict.fromkeys(colliding.values()))}
    return tuple(surfaces), tuple(Pair(*pair, surfaces[surface]) for pair, surface in colliding.items())


def count_partners(m: Any) -> np.ndarray:
    """Return for each geom how many geoms of each `mjtGeom` type it can collide with."""
    counts = np.zeros((m.ngeom, int(mujoco.mjtGeom.mjNGEOMTYPES)), int)
    for geom, partners in _partners(m):
        counts[geom] = np.bincount(m.geom_type[partners], minlength=counts.shape[1])
    return counts


def _partners(m: Any) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each geom, with the others that pass the filters of `mj_collision`."""
    bodies, types, affinities = m.geom_bodyid, m.geom_contype, m.geom_conaffinity
    welds = m.body_weldid[bodies]
    parents = m.body_weldid[m.body_parentid[welds]]
    for i in np.flatnonzero(types | affinities).tolist():
        accepts = ((types[i] & affinities) | (affinities[i] & types)) != 0
        are_related = ((parents[i] == welds) & (welds != 0)) | ((parents == welds[i]) & (welds[i] != 0))
        excluded = np.isin((np.minimum(bodies, bodies[i]) << 16) + np.maximum(bodies, bodies[i]), m.exclude_signature)
        apart = (are_related & (not is_disabled(m, "filterparent"))) | excluded | (welds == welds[i])
        yield i, np.flatnonzero(accepts & ~apart)


def _surface(source: Source, *geoms: int) -> Surface:
    """Mix the contact parameters of two geoms of equal priority, as `mj_contactParam` does."""
    m, pair = source.m, list(geoms)
    solref, solimp = (values[pair].mean(axis=0) for values in (m.geom_solref, m.geom_solimp))
    friction = float(m.geom_friction[pair, 0].max()) if m.geom_condim[pair].max() == 3 else None
    return Surface(source.solver_parameters(solref, solimp, m.geom_margin[pair].sum()), friction)
