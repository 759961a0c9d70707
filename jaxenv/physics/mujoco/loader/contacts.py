"""Reading which geoms can collide, and how their contacts behave."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jaxenv.physics.mujoco.loader.flags import is_disabled
from jaxenv.physics.mujoco.loader.source import Source, geom_kind
from jaxenv.physics.mujoco.model import Pair, Surface, UnsupportedModelError

_COLLIDERS = ("plane", "sphere", "capsule", "cylinder", "box")
_NEXT_TO_NO_MOBILITY = 1e-6  # As a share of that of the model's whole mass.


def read_contacts(source: Source) -> tuple[tuple[Surface, ...], tuple[Pair, ...]]:
    colliding = {pair: _surface(source, *pair) for pair in _colliding_geoms(source.m)}
    surfaces = {surface: i for i, surface in enumerate(dict.fromkeys(colliding.values()))}
    return tuple(surfaces), tuple(Pair(*pair, surfaces[surface]) for pair, surface in colliding.items())


def bodies_with_rigid_contacts(source: Source, pairs: Iterable[Pair]) -> str:
    """The names of those that only turn about their centres of mass, and can reach what is no more mobile."""
    m = source.m
    is_pinned = m.body_invweight0[:, 0] * m.body_mass[m.body_weldid != 0].sum() < _NEXT_TO_NO_MOBILITY
    rigid = [x[:2] for x in pairs if is_pinned[m.geom_bodyid[list(x[:2])]].all() and _can_reach(source, *x[:2])]
    bodies = sorted({int(m.geom_bodyid[geom]) for geoms in rigid for geom in geoms})
    return " and ".join(f"body {m.body(i).name or i}" for i in bodies if m.body_weldid[i])


def _can_reach(source: Source, *geoms: int) -> bool:
    """For two geoms that at most turn about their bodies' centres of mass."""
    m, pair = source.m, list(geoms)
    bodies, centers = m.geom_bodyid[pair], source.pose.geom_xpos[pair]
    pivots = np.where(m.body_weldid[bodies, None] != 0, source.pose.xipos[bodies], centers)
    reach = (np.linalg.norm(centers - pivots, axis=1) + m.geom_rbound[pair] + m.geom_margin[pair]).sum()
    apart = pivots[1] - pivots[0]
    return bool((apart[2] if geom_kind(m, geoms[0]) == "plane" else np.linalg.norm(apart)) < reach)


def _colliding_geoms(m: Any) -> Iterator[tuple[int, int]]:
    """The pairs that pass MuJoCo's filters."""
    bodies, welds = m.geom_bodyid, m.body_weldid[m.geom_bodyid]
    accepts = (m.geom_contype[:, None] & m.geom_conaffinity) != 0
    is_child = (m.body_weldid[m.body_parentid[welds]][:, None] == welds) & (welds != 0)
    excluded = np.isin((bodies[:, None] << 16) + bodies, m.exclude_signature)
    apart = (is_child & (not is_disabled(m, "filterparent"))) | excluded | (welds[:, None] == welds)
    for pair in np.argwhere(np.triu((accepts | accepts.T) & ~apart & ~apart.T)).tolist():
        first, second = sorted(pair, key=lambda geom: m.geom_type[geom])
        yield first, second


def _surface(source: Source, *geoms: int) -> Surface:
    m, pair = source.m, list(geoms)
    _check_shapes(source, *geoms)
    if (dimensions := m.geom_condim[pair].max()) > 3:
        raise UnsupportedModelError("torsional or rolling friction (condim above 3)")
    solref, solimp = (values[pair].mean(axis=0) for values in (m.geom_solref, m.geom_solimp))
    friction = float(m.geom_friction[pair, 0].max()) if dimensions == 3 else None
    return Surface(source.softness(solref, solimp, m.geom_margin[pair].sum()), friction)


def _check_shapes(source: Source, first: int, second: int) -> None:
    m, kinds = source.m, [geom_kind(source.m, geom) for geom in (first, second)]
    for geom, kind in zip((first, second), kinds, strict=True):
        if kind not in _COLLIDERS:
            article = "an" if kind == "ellipsoid" else "a"
            raise UnsupportedModelError(f"{article} {kind} that can collide (geom {m.geom(geom).name or geom})")
    if kinds[1] == "box" and kinds[0] != "plane":
        raise UnsupportedModelError(f"a box that can collide with a body (geom {m.geom(second).name or second})")
    if kinds[0] == "cylinder":
        raise UnsupportedModelError("two cylinders that can collide with each other")
    if kinds[0] == "plane" and np.abs(source.pose.geom_xmat[first][2::3] - (0, 0, 1)).max() > 1e-9:
        raise UnsupportedModelError("contact with a plane that is not a level floor")
