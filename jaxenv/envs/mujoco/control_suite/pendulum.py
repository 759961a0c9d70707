"""dm_control's pendulum."""

import math
from typing import Any, ClassVar

import jax

from jaxenv.mujoco import Kinematics, built_in_model

from .base import ControlState, ControlTask, Shapes

_LEAST_COSINE = math.cos(math.radians(8))


class Pendulum(ControlTask):
    """Swing a pole up with a weak motor, and keep it within 8 degrees of upright.

    Observation: The cosine and sine of the angle from upright, and the angular speed.
    Action: The torque.
    Reward: 1 while the pole is within those 8 degrees.
    """

    xml_file = built_in_model("dm_control/pendulum.xml")
    _time_limit = 20.0
    _joints: ClassVar = {"hinge": "hinge"}
    _starts_within_limits = False

    @property
    def _shapes(self) -> Shapes:
        return {"orientation": (2,), "velocity": (1,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        pole = pose.xmat("pole")
        return [pole[2, 2], pole[0, 2]], pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return pose.xmat("pole")[2, 2] >= _LEAST_COSINE
