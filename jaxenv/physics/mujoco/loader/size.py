"""Whether a model fits in a kernel. Tracing it would tell exactly, but that takes long for one that is too large."""

from typing import Any

import mujoco
import numpy as np

from jaxenv.physics.mujoco.collision.colliders import COLLIDERS
from jaxenv.physics.mujoco.loader.source import geom_kind
from jaxenv.physics.mujoco.model import Cause

MOST_FLOATS = 16_384  # That an instance may have in a kernel on any CPU.
_FOR_ROWS = 5500  # The most that the engine gives to contacts between bodies, and to limits that work like them.
_FOR_ANY_MODEL = 200
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_POINTS_ON_FLOOR = {second: x.most_contacts for (first, second), x in COLLIDERS.items() if first == "plane"}
_CONTACTS_IN_A_PAIR = max(x.most_contacts for (first, _), x in COLLIDERS.items() if first != "plane")

_FEWER_PAIRS = "Let fewer geoms collide with each other, with contype and conaffinity."
_FEWER_POINTS = "Let fewer geoms collide with the floor, with contype and conaffinity."
_FEWER_BODIES = 'Use fewer bodies. <compiler fusestatic="true"/> merges those that have no joint.'
_FEWER_JOINTS = "Use fewer joints."


def excess_size(m: Any, partners: np.ndarray) -> list[Cause]:
    """Return a cause for each kernel that the model overfills. `partners` is what `count_partners` gives."""
    causes = []
    for needs in floats_in_kernels(m, partners):
        if (total := _FOR_ANY_MODEL + sum(needs.values())) > MOST_FLOATS:
            largest = max(needs, key=needs.__getitem__)
            need = f"so that an instance needs about {total:,} floats in a kernel, where the limit is {MOST_FLOATS:,}"
            causes.append(Cause(f"{largest.feature} ({need})", largest.way_out))
    return causes


def floats_in_kernels(m: Any, partners: np.ndarray) -> list[dict[Cause, int]]:
    """Return the floats that each part needs in the kernels of the step, the invweights and the readings."""
    with_bodies = (partners.sum(axis=1) - partners[:, _PLANE]) * (m.geom_type != _PLANE)
    num_pairs, num_paired = int(with_bodies.sum()) // 2, int(np.count_nonzero(with_bodies))
    num_points = int(partners[:, _PLANE] @ [_POINTS_ON_FLOOR.get(geom_kind(m, i), 0) for i in range(m.ngeom)])
    num_limits = int(m.tendon_limited.sum() + m.jnt_limited[m.jnt_type == mujoco.mjtJoint.mjJNT_BALL].sum())
    for_rows = min(_FOR_ROWS, (_CONTACTS_IN_A_PAIR * num_pairs + num_limits) * (8 * m.nv + 56))

    pairs = Cause(f"{num_pairs:,} pairs of geoms that can come into contact", _FEWER_PAIRS)
    points = Cause(f"{num_points:,} points that can touch the floor", _FEWER_POINTS)
    bodies, dofs = Cause(f"{m.nbody:,} bodies", _FEWER_BODIES), Cause(f"{m.nv:,} degrees of freedom", _FEWER_JOINTS)
    sensors = Cause(f"{m.nsensor:,} sensors", "Use fewer sensors.")
    others = Cause(f"{m.nsite + m.ntendon + m.nu:,} sites, tendons and actuators", "Use fewer of them.")
    step = {pairs: 6 * num_pairs + 30 * num_paired + for_rows, points: 54 * num_points, bodies: 20 * m.nbody}
    step |= {dofs: 40 * m.nv, sensors: 2 * m.nsensordata, others: 3 * (m.ntendon + m.nu)}
    invweights = {dofs: 53 * m.nv, bodies: 7 * m.nbody, others: m.ntendon + m.nu}
    readings = {bodies: 53 * m.nbody, dofs: 5 * m.nv, others: 3 * (m.nsite + m.ntendon + m.nu)}
    return [step, invweights, readings]
