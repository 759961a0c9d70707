"""Hopper, as Gymnasium defines it."""

import math
from typing import ClassVar

import jax

from jaxenv.mujoco import MujocoState, built_in_model

from .locomotion import UprightLocomotion, within


class Hopper(UprightLocomotion):
    """Hop forward on one leg.

    Observation: `qpos` without the position along the track, and `qvel` clipped to 10.
    Action: The torques of three joints.
    Reward: The forward speed plus `healthy_reward`, less `ctrl_cost_weight` times the squared action.
    End: The torso's height or angle, or any other part of the state, leaves its healthy range.
    """

    healthy_state_range: tuple[float, float] = (-100.0, 100.0)

    xml_file = built_in_model("hopper.xml")
    free_camera: ClassVar = {"distance": 3.0, "lookat": (0.0, 0.0, 1.15), "elevation": -20.0}
    healthy_z_range = (0.7, math.inf)
    healthy_angle_range = (-0.2, 0.2)

    def _is_healthy(self, state: MujocoState) -> jax.Array:
        in_range = within(state.qpos[2:], self.healthy_state_range) & within(state.qvel, self.healthy_state_range)
        return super()._is_healthy(state) & in_range
