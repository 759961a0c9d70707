"""A model that moves in a plane, seen from the side or from above."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.physics.mujoco.engine.kinematics import link_frames
from jaxenv.physics.mujoco.engine.tree import tree_of
from jaxenv.physics.mujoco.model import Model, Numbers, UnsupportedModelError
from jaxenv.physics.vectors import Vec

_TOLERANCE = 1e-9


@functools.lru_cache(32)
def is_upright(model: Model) -> bool:
    """Whether it moves in the x-z plane, and not in the x-y plane. It refuses a model that does neither."""
    if any(joint.has_quaternion for joint in model.joints):
        feature = "free or ball joints"
    elif _stays_in_plane(model, normal=(0, 1, 0)):
        return True
    elif _stays_in_plane(model, normal=(0, 0, 1)):
        return False
    else:
        feature = "joints that leave the x-z plane or the x-y plane"
    raise UnsupportedModelError(feature, "jaxenv.planar", "build the task on jaxenv.mujoco, ")


class Pose:
    def __init__(self, model: Model, qpos: jax.Array) -> None:
        self._tree = tree_of(model)
        self._frames = link_frames(self._tree, jnp.unstack(qpos))

    def place(self, body: int, at_rest: Numbers | np.ndarray) -> Vec:
        """Of the point of a body that is at `at_rest` in the reference pose."""
        link = self._tree.link_of[body]
        place = self._frames[link].place(self._tree.place_in(link, at_rest)) + self._frames[link].base
        return Vec(place.x, place.z if is_upright(self._tree.model) else place.y)


def _stays_in_plane(model: Model, normal: Numbers) -> bool:
    """A hinge's axis must be the normal, and a slide's at right angles to it."""
    tilts = (np.cross(x.axis, normal) if x.kind == "hinge" else np.dot(x.axis, normal) for x in model.joints)
    return all(np.linalg.norm(tilt) < _TOLERANCE for tilt in tilts)
