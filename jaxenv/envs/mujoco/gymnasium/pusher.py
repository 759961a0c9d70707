"""Pusher, as Gymnasium defines it."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import TimeStep, ops
from jaxenv.mujoco import MujocoState, built_in_model
from jaxenv.spaces import Box

from .base import GymnasiumTask, sum_of_squares, unbounded

_OBJECT_LOW, _OBJECT_HIGH, _CLEARANCE = np.array([-0.3, -0.2]), np.array([0.0, 0.2]), 0.17
_NUM_DRAWS = 20  # All are too near the goal once in 250 million resets. The object then starts in a corner.


class Pusher(GymnasiumTask):
    """Push a cylinder to a goal with an arm of seven joints. Four more joints place the cylinder and the goal.

    Observation: The arm's angles and speeds, and the positions of its tips, the cylinder and the goal.
    Action: The torques of seven joints.
    Reward: Minus the cylinder's distances from the goal and from the tips, and the squared action, each with its
        weight.
    """

    reward_near_weight: float = 0.5
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 0.1

    xml_file = built_in_model("pusher_v5.xml")
    free_camera: ClassVar = {"distance": 4.0}
    frame_skip = 5
    max_episode_steps = 100
    readings = ("xpos",)

    @property
    def observation_space(self) -> Box:
        return unbounded(23)

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        count = len(self.init_qvel) - 4
        draws = ops.uniform(key, (2 * _NUM_DRAWS + count,))
        drawn = _OBJECT_LOW[None] + draws[count:].reshape(-1, 2) * (_OBJECT_HIGH - _OBJECT_LOW)[None]
        places = jnp.vstack([drawn, _OBJECT_LOW])
        place = places[jnp.argmax(jnp.square(places).sum(axis=1) > _CLEARANCE**2)]
        qpos = jnp.concatenate([self.init_qpos[:-4], place, np.zeros(2)])
        return self.reset_to(qpos, jnp.pad(0.01 * draws[:count] - 0.005, (0, 4)))

    def observe(self, state: MujocoState) -> jax.Array:
        return jnp.concatenate([state.qpos[:7], state.qvel[:7], *self._places(state)])

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state = self.simulate(state, action)
        info = self._rewards(state, action)
        return state, TimeStep(obs=self.observe(state), reward=sum(info.values()), terminated=False, info=info)

    def _rewards(self, state: MujocoState, action: jax.Array) -> dict[str, jax.Array]:
        tips, cylinder, goal = self._places(state)
        return {
            "reward_dist": -self.reward_dist_weight * ops.safe_sqrt(jnp.sum(jnp.square(cylinder - goal))),
            "reward_ctrl": -self.reward_control_weight * sum_of_squares(action),
            "reward_near": -self.reward_near_weight * ops.safe_sqrt(jnp.sum(jnp.square(cylinder - tips))),
        }

    def _places(self, state: MujocoState) -> list[jax.Array]:
        return [state.xpos[self.body_id(name)] for name in ("tips_arm", "object", "goal")]
