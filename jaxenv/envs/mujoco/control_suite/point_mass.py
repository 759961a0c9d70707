"""dm_control's point mass."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.mujoco import Kinematics, Marker, built_in_model

from .base import ControlState, ControlTask, Shapes, disc
from .rewards import bell, gentleness, short_of


class PointMass(ControlTask):
    """Push a ball to the middle of a table.

    Observation: `qpos` and `qvel`.
    Action: The forces along x and y.
    Reward: 1 in the target, fading quickly outside it. A large action takes up to a fifth off.
    """

    xml_file = built_in_model("dm_control/point_mass.xml")
    camera_elevation = -80.0
    camera_distance = 1.05
    _camera_center = (0.0, 0.0, 0.0)
    _time_limit = 20.0

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self.model_info.nq, self.model_info.nv
        return {"position": (nq,), "velocity": (nv,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos, pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        distance = jnp.linalg.norm(pose.geom_xpos("target") - pose.geom_xpos("pointmass"))
        return bell(short_of(1, distance / self._radius_of("target"))) * gentleness(controls)

    def _marker(self, state: ControlState, pose: Kinematics) -> Marker:
        return disc(self._radius_of("target"), pose.geom_xpos("target").at[2].set(0), upright=False)
