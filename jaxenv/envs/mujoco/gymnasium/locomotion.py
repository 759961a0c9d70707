"""What the tasks that reward moving forward share."""

import jax
import jax.numpy as jnp

from jaxenv import TimeStep
from jaxenv.mujoco import MujocoState
from jaxenv.spaces import Box

from .base import PlanarTask, sum_of_squares, unbounded


class Locomotion(PlanarTask):
    """A task that rewards moving forward. The first entry of `qpos` is the position along the track."""

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.1
    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True

    _num_track_positions = 1

    @property
    def observation_space(self) -> Box:
        return unbounded(len(self.init_qpos) + len(self.init_qvel) - self._num_hidden)

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale))

    def observe(self, state: MujocoState) -> jax.Array:
        return jnp.concatenate([state.qpos[self._num_hidden :], state.qvel])

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        return self._move(state, action)[:2]

    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        return {"x_position": state.qpos[0]}

    def _move(self, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep, jax.Array]:
        """A step, and the joints' mean velocities over it."""
        state, extras = self.simulate_with(state, action, ["delta_qpos"])
        velocity = extras["delta_qpos"] / self.dt
        forward = self.forward_reward_weight * velocity[0]
        cost = self.ctrl_cost_weight * sum_of_squares(action)
        info = {**self.reset_info(state), "x_velocity": velocity[0], "reward_forward": forward, "reward_ctrl": -cost}
        return state, TimeStep(obs=self.observe(state), reward=forward - cost, terminated=False, info=info), velocity

    @property
    def _num_hidden(self) -> int:
        return self._num_track_positions * self.exclude_current_positions_from_observation


class UprightLocomotion(Locomotion):
    """A task that also rewards not falling. `qpos[1]` is the torso's height, and `qpos[2]` its angle."""

    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: tuple[float, float] = (0.8, 2.0)
    healthy_angle_range: tuple[float, float] = (-1.0, 1.0)

    frame_skip = 4
    ctrl_cost_weight = 1e-3
    reset_noise_scale = 5e-3

    def observe(self, state: MujocoState) -> jax.Array:
        return super().observe(state._replace(qvel=jnp.clip(state.qvel, -10, 10)))

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, ts = super().step(key, state, action)
        healthy = self._is_healthy(state)
        bonus = jnp.where(healthy, jnp.asarray(self.healthy_reward, float), 0)
        info = {**ts.info, "reward_survive": bonus}
        return state, ts.replace(
            reward=ts.reward + bonus, terminated=~healthy & self.terminate_when_unhealthy, info=info
        )

    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        return {**super().reset_info(state), "z_distance_from_origin": state.qpos[1] - self.init_qpos[1].item()}

    def _is_healthy(self, state: MujocoState) -> jax.Array:
        return within(state.qpos[1], self.healthy_z_range) & within(state.qpos[2], self.healthy_angle_range)


def within(values: jax.Array, bounds: tuple[float, float]) -> jax.Array:
    return jnp.all((bounds[0] < values) & (values < bounds[1]))
