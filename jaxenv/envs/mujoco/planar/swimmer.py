"""Swimmer, as Gymnasium defines it."""

import jax
import jax.numpy as jnp

from jaxenv import TimeStep
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.envs.mujoco.planar.base import PlanarState
from jaxenv.envs.mujoco.planar.locomotion import Locomotion
from jaxenv.envs.mujoco.planar.picture import View


class Swimmer(Locomotion):
    """Swim to the right through a thick fluid, seen from above.

    Observation: `qpos` without x and y, and `qvel`.
    Action: The torques of two joints.
    Reward: The speed to the right, less `ctrl_cost_weight` times the squared action.
    """

    xml_file = BuiltIn("swimmer.xml")
    frame_skip = 4
    ctrl_cost_weight = 1e-4

    _num_track_positions = 2
    _view = View(height=4.0, center_y=0.0, follows_y=True, grid=1.0)

    def step(self, key: jax.Array, state: PlanarState, action: jax.Array) -> tuple[PlanarState, TimeStep]:
        state, ts, velocity = self._move(state, action)
        return state, ts.replace(info={**ts.info, "y_velocity": velocity[1]})

    def reset_info(self, state: PlanarState) -> dict[str, jax.Array]:
        x, y = state.qpos[0], state.qpos[1]
        return {"x_position": x, "y_position": y, "distance_from_origin": jnp.hypot(x, y)}
