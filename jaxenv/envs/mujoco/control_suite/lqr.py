"""dm_control's linear-quadratic regulator."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv import check_fields, kernel
from jaxenv.mujoco import Kinematics, built_in_model

from .base import ControlState, ControlTask, Shapes
from .starts import normals
from .vectors import normalized

_AT_REST = 1e-6


class LQR(ControlTask):
    """Bring a chain of masses on springs to rest. That ends the episode, and there is no time limit.

    Observation: `qpos` and `qvel`.
    Action: The forces on the first joints, without bounds.
    Reward: 1, less half the squares of the positions, and less `control_cost_coef` times half those of the forces.
    """

    control_cost_coef: float = 0.1

    max_episode_steps = None
    xml_file = built_in_model("dm_control/lqr_2_1.xml")

    def __check_init__(self) -> None:
        check_fields(self, positive=["control_cost_coef"])

    @property
    def _own_limit(self) -> None:
        return None

    @property
    def _shapes(self) -> Shapes:
        return {"position": (self.model_info.nq,), "velocity": (self.model_info.nv,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos, pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return 1 - (jnp.sum(pose.qpos**2) + self.control_cost_coef * jnp.sum(controls**2)) / 2

    def _has_ended(self, state: ControlState) -> jax.Array:
        return jnp.sum(state.physics.qpos**2) + jnp.sum(state.physics.qvel**2) < _AT_REST**2

    @kernel
    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return math.sqrt(2) * normalized(normals(key, self.model_info.nq)), jnp.zeros(self.model_info.nv)
