"""InvertedPendulum, as Gymnasium defines it."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxenv import TimeStep
from jaxenv.mujoco import MujocoState, built_in_model
from jaxenv.spaces import Box

from .base import PlanarTask, unbounded


class InvertedPendulum(PlanarTask):
    """Balance a pole on a cart.

    Observation: `qpos` and `qvel`.
    Action: The force on the cart.
    Reward: 1 for each step that leaves the pole upright.
    End: The pole leans by more than 0.2 radians.
    """

    reset_noise_scale: float = 0.01

    xml_file = built_in_model("inverted_pendulum.xml")
    free_camera: ClassVar = {"distance": 2.04}
    frame_skip = 2

    @property
    def observation_space(self) -> Box:
        return unbounded(len(self.init_qpos) + len(self.init_qvel))

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale))

    def observe(self, state: MujocoState) -> jax.Array:
        return jnp.concatenate([state.qpos, state.qvel])

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state = self.simulate(state, action)
        obs = self.observe(state)
        upright = jnp.abs(state.qpos[1]) <= 0.2
        reward = upright.astype(float)
        return state, TimeStep(obs=obs, reward=reward, terminated=~upright, info={"reward_survive": reward})
