"""The table from a pair of geom kinds to its collider, like `mjCOLLISIONFUNC`. The loader refuses any other pair."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxenv.physics.mujoco.collision.capsules import capsule_capsule
from jaxenv.physics.mujoco.collision.cylinders import capsule_cylinder
from jaxenv.physics.mujoco.collision.planes import plane_box, plane_capsule, plane_cylinder, plane_sphere
from jaxenv.physics.mujoco.model import Model, Pair


class Collider(NamedTuple):
    """A collision function, and the largest number of contacts that it finds for one pair.

    With a plane, `collide(size, pose)` yields each `FloorPoint` of the other geom. Between bodies,
    `collide(first, second, margin, report, contacts)` takes a `Shape` for each, and returns the longer list.
    """

    collide: Callable[..., Any]
    most_contacts: int


# The two kinds are in the order of mjtGeom.
COLLIDERS = {
    ("plane", "sphere"): Collider(plane_sphere, 1),
    ("plane", "capsule"): Collider(plane_capsule, 2),
    ("plane", "cylinder"): Collider(plane_cylinder, 4),
    ("plane", "box"): Collider(plane_box, 4),
    ("sphere", "sphere"): Collider(capsule_capsule, 1),
    ("sphere", "capsule"): Collider(capsule_capsule, 1),
    ("capsule", "capsule"): Collider(capsule_capsule, 2),
    ("sphere", "cylinder"): Collider(capsule_cylinder, 1),
    ("capsule", "cylinder"): Collider(capsule_cylinder, 2),
}


def collider_of(model: Model, pair: Pair) -> Collider:
    return COLLIDERS[model.geoms[pair.first].kind, model.geoms[pair.second].kind]
