"""dm_control's walker."""

from typing import Any

import jax

from jaxenv import field
from jaxenv.mujoco import Kinematics, built_in_model

from .base import TORSO_VELOCITY, ControlState, ControlTask, Shapes, check_move_speed
from .rewards import bell, ramp, short_of

_STAND_HEIGHT = 1.2


class Walker(ControlTask):
    """Stand up on two legs, and move forward at `move_speed`, in m/s. At 0, it only has to stand.

    Observation: The direction of each body, the torso's height, and `qvel`.
    Action: The torques of six joints.
    Reward: How high and upright the torso is, times how much of the speed it reaches.
    """

    move_speed: float = field(default=0.0, static=True)

    xml_file = built_in_model("dm_control/walker.xml")
    _control_timestep = 0.025
    _sensors = TORSO_VELOCITY

    def __check_init__(self) -> None:
        check_move_speed(self.move_speed)

    @property
    def _shapes(self) -> Shapes:
        return {"orientations": (2 * len(self.model_info.bodies[1:]),), "height": (), "velocity": self.init_qvel.shape}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        all_axes = map(pose.xmat, range(1, len(self.model_info.bodies)))
        return [x for axes in all_axes for x in (axes[0, 0], axes[0, 2])], pose.xpos("torso")[2], pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        standing = bell(2 * short_of(pose.xpos("torso")[2] / _STAND_HEIGHT, 1))
        posture = (3 * standing + (1 + pose.xmat("torso")[2, 2]) / 2) / 4
        if not self.move_speed:
            return posture
        return posture * (1 + 5 * ramp(short_of(pose.subtree_linvel("torso")[0] / self.move_speed, 1))) / 6
