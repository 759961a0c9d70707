"""Swimmer, as Gymnasium defines it."""

import jax
import jax.numpy as jnp

from jaxenv import TimeStep
from jaxenv.mujoco import MujocoState, built_in_model

from .locomotion import Locomotion


class Swimmer(Locomotion):
    """Swim to the right through a thick fluid, seen from above.

    Observation: `qpos` without x and y, and `qvel`.
    Action: The torques of two joints.
    Reward: The speed to the right, less `ctrl_cost_weight` times the squared action.
    """

    xml_file = built_in_model("swimmer.xml")
    frame_skip = 4
    ctrl_cost_weight = 1e-4

    _num_track_positions = 2

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts, velocity = self._move(state, action)
        return state, ts.replace(info={**ts.info, "y_velocity": velocity[1]})

    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        x, y = state.qpos[0], state.qpos[1]
        return {"x_position": x, "y_position": y, "distance_from_origin": jnp.hypot(x, y)}
