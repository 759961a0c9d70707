"""dm_control's humanoid."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv import field
from jaxenv.mujoco import Kinematics, built_in_model
from jaxenv.ops import safe_sqrt

from .base import TORSO_VELOCITY, ControlState, ControlTask, Shapes, check_move_speed
from .rewards import bell, gentleness, ramp, short_of, uprightness
from .vectors import in_axes

_STAND_HEIGHT = 1.4


class Humanoid(ControlTask):
    """Stand up, and move in any direction at `move_speed`, in m/s. At a speed of 0, keep still.

    Observation: The joints' angles, the head's height, the places of the hands and feet, the torso's tilt, the centre
        of mass's velocity, and `qvel`. With `pure_state`, it is `qpos` and `qvel`.
    Action: The torques of 21 joints.
    Reward: A product of how high the head is, how upright the torso, and how right the speed. A large action takes up
        to a fifth off.
    """

    move_speed: float = field(default=0.0, static=True)
    pure_state: bool = field(default=False, kw_only=True)

    xml_file = built_in_model("dm_control/humanoid.xml")
    _control_timestep = 0.025
    _sensors = TORSO_VELOCITY
    _torso, _spine = "torso", 2  # That body's axis which points up when it stands.
    _limbs = "left_hand", "left_foot", "right_hand", "right_foot"

    def __check_init__(self) -> None:
        check_move_speed(self.move_speed)

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self.model_info.nq, self.model_info.nv
        if self.pure_state:
            return {"position": (nq,), "velocity": (nv,)}
        own = {"joint_angles": (nq - 7,), "head_height": (), "extremities": (12,), "torso_vertical": (3,)}
        return {**own, "com_velocity": (3,), "velocity": (nv,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        if self.pure_state:
            return pose.qpos, pose.qvel
        torso, axes = pose.xpos(self._torso), pose.xmat(self._torso)
        limbs = jnp.concatenate([in_axes(axes, pose.xpos(name) - torso) for name in self._limbs])
        return pose.qpos[7:], pose.xpos("head")[2], limbs, axes[2], pose.subtree_linvel(self._torso), pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        standing = bell(4 * short_of(pose.xpos("head")[2] / _STAND_HEIGHT, 1))
        upright, (x, y, _) = uprightness(pose.xmat(self._torso)[2, self._spine], 0.9), pose.subtree_linvel(self._torso)
        if self.move_speed:
            moving = (1 + 5 * ramp(short_of(safe_sqrt(x * x + y * y) / self.move_speed, 1))) / 6
        else:
            moving = (bell(x / 2) + bell(y / 2)) / 2
        return standing * upright * gentleness(controls) * moving

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._without_contacts(self._random_joints, key), self.init_qvel
