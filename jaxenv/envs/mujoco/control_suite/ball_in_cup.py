"""dm_control's ball in a cup."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import kernel, ops
from jaxenv.mujoco import Kinematics, built_in_model

from .base import ControlState, ControlTask, Shapes


class BallInCup(ControlTask):
    """Move a cup so that it catches the ball that hangs from it on a string.

    Observation: `qpos` and `qvel`, of the cup and then of the ball.
    Action: The forces on the cup, sideways and up.
    Reward: 1 while the ball is in the cup.
    """

    xml_file = built_in_model("dm_control/ball_in_cup.xml")
    _control_timestep = 0.02
    _joints = dict.fromkeys(["cup_x", "cup_z", "ball_x", "ball_z"], "slide")

    @property
    def _shapes(self) -> Shapes:
        return {"position": (4,), "velocity": (4,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos, pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        x, _, z = pose.site_xpos("target") - pose.xpos("ball")
        (half_width, _, half_height), radius = self._size_of_site("target"), self._radius_of("ball")
        return (jnp.abs(x) < half_width - radius) & (jnp.abs(z) < half_height - radius)

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._without_contacts(self._with_ball_anywhere, key), self.init_qvel

    @kernel
    def _with_ball_anywhere(self, key: jax.Array) -> jax.Array:
        return ops.uniform(key, (4,)) * np.array([0, 0, 0.4, 0.3]) + np.array([*self.init_qpos[:2], -0.2, 0.2])
