"""dm_control's walker."""

from typing import Any

from jaxenv.core.arguments import check_not_negative
from jaxenv.core.struct import field
from jaxenv.envs.mujoco.control_suite.base import TORSO_VELOCITY, ControlTask, Shapes
from jaxenv.envs.mujoco.control_suite.rewards import bell, ramp, short_of
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar

_STAND_HEIGHT = 1.2


class Walker(ControlTask):
    """Stand up on two legs, and move forward at `move_speed`, in m/s. At 0, it only has to stand.

    Observation: The direction of each body, the torso's height, and `qvel`.
    Action: The torques of six joints.
    Reward: How high and upright the torso is, times how much of the speed it reaches.
    """

    move_speed: float = field(default=0.0, static=True)

    xml_file = BuiltIn("dm_control/walker.xml")
    camera_distance = 4.2
    _control_timestep = 0.025
    _sensors = TORSO_VELOCITY

    def __check_init__(self) -> None:
        check_not_negative("move_speed", self.move_speed)

    @property
    def _shapes(self) -> Shapes:
        return {"orientations": (2 * len(self._model.bodies[1:]),), "height": (), "velocity": self.init_qvel.shape}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        all_axes = [scene.axes(i, body.orientation) for i, body in enumerate(scene.model.bodies) if i]
        return [x for axes in all_axes for x in (axes.x.x, axes.z.x)], scene.body_place("torso").z, scene.qvel

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        standing = bell(2 * short_of(scene.body_place("torso").z / _STAND_HEIGHT, 1))
        posture = (3 * standing + (1 + scene.body_axes("torso").z.z) / 2) / 4
        if not self.move_speed:
            return posture
        return posture * (1 + 5 * ramp(short_of(scene.center_velocity("torso").x / self.move_speed, 1))) / 6
