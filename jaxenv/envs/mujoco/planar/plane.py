"""A model that moves in a plane, seen from the side or from above."""

import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.physics.math.vectors import Vec
from jaxenv.physics.mujoco.model import Cause, JointAxis, Model, Numbers, UnsupportedModelError
from jaxenv.physics.mujoco.smooth.kinematics import link_frames
from jaxenv.physics.mujoco.smooth.tree import tree_of

_TOLERANCE = 1e-9
_Y, _Z = (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
_IN_SPACE = "Use slides and hinges that stay in the x-z or the x-y plane, or build the task on jaxenv.mujoco."


@functools.lru_cache(32)
def is_upright(model: Model) -> bool:
    """Whether it moves in the x-z plane, and not in the x-y plane. It refuses a model that does neither."""
    joints = [(joint.kind, joint.axis) for joint in model.joints]
    if causes := list(out_of_plane(joints)):
        raise UnsupportedModelError(*causes)
    return _stay_in_plane(joints, _Y)


def out_of_plane(joints: Sequence[JointAxis]) -> Iterator[Cause]:
    single = [(kind, axis) for kind, axis in joints if kind in ("hinge", "slide")]
    if len(single) < len(joints):
        yield Cause("free or ball joints in a planar task", _IN_SPACE)
    if not _stay_in_plane(single, _Y) and not _stay_in_plane(single, _Z):
        yield Cause("joints that leave the x-z plane or the x-y plane in a planar task", _IN_SPACE)


class Pose:
    def __init__(self, model: Model, qpos: jax.Array) -> None:
        self._tree = tree_of(model)
        self._frames = link_frames(self._tree, jnp.unstack(qpos))

    def place(self, body: int, at_rest: Numbers | np.ndarray) -> Vec:
        """Of the point of a body that is at `at_rest` in the reference pose."""
        link = self._tree.link_of[body]
        place = self._frames[link].place(self._tree.place_in(link, at_rest)) + self._frames[link].base
        return Vec(place.x, place.z if is_upright(self._tree.model) else place.y)


def _stay_in_plane(joints: Sequence[JointAxis], normal: Numbers) -> bool:
    """A hinge's axis must be the normal, and a slide's at right angles to it."""
    tilts = (np.cross(axis, normal) if kind == "hinge" else np.dot(axis, normal) for kind, axis in joints)
    return all(np.linalg.norm(tilt) < _TOLERANCE for tilt in tilts)
