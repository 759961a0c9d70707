"""dm_control's pendulum."""

import math
from typing import Any, ClassVar

from jaxenv.envs.mujoco.control_suite.base import ControlTask, Shapes
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar

_LEAST_COSINE = math.cos(math.radians(8))


class Pendulum(ControlTask):
    """Swing a pole up with a weak motor, and keep it within 8 degrees of upright.

    Observation: The cosine and sine of the angle from upright, and the angular speed.
    Action: The torque.
    Reward: 1 while the pole is within those 8 degrees.
    """

    xml_file = BuiltIn("dm_control/pendulum.xml")
    camera_distance = 2.2
    _camera_center = (0.0, 0.0, 0.6)
    _time_limit = 20.0
    _joints: ClassVar = {"hinge": "hinge"}
    _starts_within_limits = False

    @property
    def _shapes(self) -> Shapes:
        return {"orientation": (2,), "velocity": (1,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        pole = scene.body_axes("pole").z
        return [pole.z, pole.x], scene.qvel

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        return scene.body_axes("pole").z.z >= _LEAST_COSINE
