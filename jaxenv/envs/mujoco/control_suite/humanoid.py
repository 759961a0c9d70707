"""dm_control's humanoid."""

from typing import Any

import jax
from jax.typing import ArrayLike

from jaxenv.core.arguments import check_not_negative
from jaxenv.core.struct import field
from jaxenv.envs.mujoco.control_suite.base import TORSO_VELOCITY, ControlTask, Shapes
from jaxenv.envs.mujoco.control_suite.rewards import bell, gentleness, ramp, short_of
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3

_STAND_HEIGHT = 1.4
_LIMBS = "left_hand", "left_foot", "right_hand", "right_foot"


class Humanoid(ControlTask):
    """Stand up, and move in any direction at `move_speed`, in m/s. At a speed of 0, keep still.

    Observation: The joints' angles, the head's height, the places of the hands and feet, the torso's tilt, the centre
        of mass's velocity, and `qvel`.
    Action: The torques of 21 joints.
    Reward: A product of how high the head is, how upright the torso, and how right the speed. A large action takes up
        to a fifth off.
    """

    move_speed: float = field(default=0.0, static=True)

    xml_file = BuiltIn("dm_control/humanoid.xml")
    camera_azimuth = 115.0
    camera_elevation = -14.0
    camera_distance = 3.8
    _control_timestep = 0.025
    _sensors = TORSO_VELOCITY

    def __check_init__(self) -> None:
        check_not_negative("move_speed", self.move_speed)

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self._sizes
        own = {"joint_angles": (nq - 7,), "head_height": (), "extremities": (12,), "torso_vertical": (3,)}
        return {**own, "com_velocity": (3,), "velocity": (nv,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        torso, axes = scene.body_place("torso"), scene.body_axes("torso")
        limbs = [x for name in _LIMBS for x in axes.undo(scene.body_place(name) - torso)]
        head, vertical = scene.body_place("head").z, [axis.z for axis in axes]
        return scene.qpos[7:], head, limbs, vertical, scene.center_velocity("torso"), scene.qvel

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        standing = bell(4 * short_of(scene.body_place("head").z / _STAND_HEIGHT, 1))
        upright, (x, y, _) = ramp(short_of(scene.body_axes("torso").z.z, 0.9) / 1.9), scene.center_velocity("torso")
        if self.move_speed:
            moving = (1 + 5 * ramp(short_of(Vec3(x, y).length() / self.move_speed, 1))) / 6
        else:
            moving = (bell(x / 2) + bell(y / 2)) / 2
        return standing * upright * gentleness(controls) * moving

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._without_contacts(self._random_joints, key), self.init_qvel
