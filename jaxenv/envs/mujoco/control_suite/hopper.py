"""dm_control's hopper."""

from typing import Any

import jax

from jaxenv.mujoco import Kinematics, built_in_model

from .base import TORSO_VELOCITY, ControlState, ControlTask, Shapes
from .rewards import gentleness, ramp, short_of

_STAND_HEIGHTS = 0.6, 2.0
_HOP_SPEED = 2.0


class Hopper(ControlTask):
    """Stand up on one leg. With `hopping`, also hop forward at 2 m/s.

    Observation: `qpos` without the position along the track, `qvel`, and the touch of the toe and the heel.
    Action: The torques of four joints.
    Reward: 0 unless it stands. Then it is 1, less up to a fifth for a large action. With `hopping`, it is the share of
        the speed instead.
    """

    hopping: bool = False

    xml_file = built_in_model("dm_control/hopper.xml")
    readings = ("sensors",)
    _control_timestep = 0.02
    _sensors = TORSO_VELOCITY

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self.model_info.nq, self.model_info.nv
        return {"position": (nq - 1,), "velocity": (nv,), "touch": (2,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos[1:], pose.qvel, self._touches(state, "touch_toe", "touch_heel")

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        height = pose.xipos("torso")[2] - pose.xipos("foot")[2]
        stands = (height >= _STAND_HEIGHTS[0]) & (height <= _STAND_HEIGHTS[1])
        moving = ramp(short_of(pose.subtree_linvel("torso")[0] / _HOP_SPEED, 1))
        return stands * (moving if self.hopping else gentleness(controls))
