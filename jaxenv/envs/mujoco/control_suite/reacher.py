"""dm_control's reacher."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv import check_fields, field, kernel, ops
from jaxenv.mujoco import Kinematics, Staging, built_in_model

from .base import ControlState, ControlTask, Shapes

_HEIGHT = 0.01  # Of the arm and the target.


class Reacher(ControlTask):
    """Put the tip of an arm of two links on a target.

    Observation: `qpos`, the vector from the tip to the target, and `qvel`.
    Action: The torques of two joints.
    Reward: 1 while the tip touches the target.
    """

    target_radius: float = field(default=0.05, static=True)

    xml_file = built_in_model("dm_control/reacher.xml")
    _has_target = True
    _time_limit = 20.0

    def __check_init__(self) -> None:
        check_fields(self, positive=["target_radius"])

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self.model_info.nq, self.model_info.nv
        return {"position": (nq,), "to_target": (2,), "velocity": (nv,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos, _to_target(state, pose), pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return jnp.linalg.norm(_to_target(state, pose)) <= self.target_radius + self._radius_of("finger")

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        turn, share = ops.uniform(key, (2,))
        angle, radius = 2 * math.pi * turn, 0.05 + 0.15 * share
        return jnp.array([radius * jnp.sin(angle), radius * jnp.cos(angle), _HEIGHT])

    def staging(self, state: ControlState) -> Staging:
        return Staging(geom_xpos={"target": state.target}, geom_size={"target": (self.target_radius,)})


def _to_target(state: ControlState, pose: Kinematics) -> jax.Array:
    return (state.target - pose.geom_xpos("finger"))[:2]
