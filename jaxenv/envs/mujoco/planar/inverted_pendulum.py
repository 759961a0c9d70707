"""InvertedPendulum, as Gymnasium defines it."""

import jax
import jax.numpy as jnp

from jaxenv import TimeStep
from jaxenv.envs.mujoco.base import GymnasiumTask, unbounded
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.envs.mujoco.planar.base import PlanarEnv, PlanarState
from jaxenv.envs.mujoco.planar.picture import View
from jaxenv.spaces import Box


class InvertedPendulum(GymnasiumTask, PlanarEnv):
    """Balance a pole on a cart.

    Observation: `qpos` and `qvel`.
    Action: The force on the cart.
    Reward: 1 for each step that leaves the pole upright.
    End: The pole leans by more than 0.2 radians.
    """

    reset_noise_scale: float = 0.01

    xml_file = BuiltIn("inverted_pendulum.xml")
    frame_skip = 2

    _view = View(height=1.7, center_y=0.25, follows_x=False)

    @property
    def observation_space(self) -> Box:
        return unbounded(2 * len(self.init_qpos))

    def reset(self, key: jax.Array) -> tuple[PlanarState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale))

    def observe(self, state: PlanarState) -> jax.Array:
        return jnp.concatenate([state.qpos, state.qvel])

    def step(self, key: jax.Array, state: PlanarState, action: jax.Array) -> tuple[PlanarState, TimeStep]:
        state = self.simulate(state, action)
        obs = self.observe(state)
        upright = jnp.abs(state.qpos[1]) <= 0.2
        reward = upright.astype(float)
        return state, TimeStep(obs=obs, reward=reward, terminated=~upright, info={"reward_survive": reward})
