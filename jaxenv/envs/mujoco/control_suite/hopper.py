"""dm_control's hopper."""

from typing import Any

from jaxenv.envs.mujoco.control_suite.base import TORSO_VELOCITY, ControlTask, Shapes
from jaxenv.envs.mujoco.control_suite.rewards import gentleness, ramp, short_of
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar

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

    xml_file = BuiltIn("dm_control/hopper.xml")
    readings = ("sensors",)
    camera_distance = 3.0
    _control_timestep = 0.02
    _sensors = TORSO_VELOCITY

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self._sizes
        return {"position": (nq - 1,), "velocity": (nv,), "touch": (2,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        return scene.qpos[1:], scene.qvel, scene.touches("touch_toe", "touch_heel")

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        height = scene.body_center("torso").z - scene.body_center("foot").z
        stands = (height >= _STAND_HEIGHTS[0]) & (height <= _STAND_HEIGHTS[1])
        moving = ramp(short_of(scene.center_velocity("torso").x / _HOP_SPEED, 1))
        return stands * (moving if self.hopping else gentleness(controls))
