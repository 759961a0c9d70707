"""Ant, as Gymnasium defines it."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxenv import TimeStep
from jaxenv.mujoco import MujocoState, built_in_model
from jaxenv.spaces import Box

from .base import GymnasiumTask, sum_of_squares, unbounded


class Ant(GymnasiumTask):
    """Walk forward on four legs.

    Observation: `qpos` without x and y, `qvel`, and the clipped contact forces on each body.
    Action: The torques of eight joints.
    Reward: The forward speed plus `healthy_reward`, less weighted squares of the action and of the contact forces.
    End: The torso's height leaves `healthy_z_range`.
    """

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4
    healthy_reward: float = 1.0
    main_body: int | str = 1
    terminate_when_unhealthy: bool = True
    healthy_z_range: tuple[float, float] = (0.2, 1.0)
    contact_force_range: tuple[float, float] = (-1.0, 1.0)
    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    xml_file = built_in_model("ant.xml")
    free_camera: ClassVar = {"distance": 4.0}
    frame_skip = 5
    readings = ("xpos", "cfrc_ext")

    def __check_init__(self) -> None:
        if self._main_body not in range(count := len(self.model_info.bodies)):
            raise ValueError(f"main_body must be a body's name, or a number below {count}, but is {self.main_body}.")

    @property
    def observation_space(self) -> Box:
        of_joints = len(self.init_qpos) + len(self.init_qvel) - 2 * self.exclude_current_positions_from_observation
        return unbounded(of_joints + 6 * len(self.model_info.bodies[1:]) * self.include_cfrc_ext_in_observation)

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale, normal_speeds=True))

    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        x, y = state.qpos[:2]
        return {"x_position": x, "y_position": y, "distance_from_origin": jnp.hypot(x, y)}

    def observe(self, state: MujocoState) -> jax.Array:
        forces = [self._contact_forces(state)[1:].ravel()] * self.include_cfrc_ext_in_observation
        return jnp.concatenate([state.qpos[2 * self.exclude_current_positions_from_observation :], state.qvel, *forces])

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        before, state = state, self.simulate(state, action)
        x_velocity, y_velocity = (state.xpos[self._main_body, :2] - before.xpos[self._main_body, :2]) / self.dt
        healthy = self._is_healthy(state)
        rewards = {
            "reward_forward": self.forward_reward_weight * x_velocity,
            "reward_survive": jnp.where(healthy, jnp.asarray(self.healthy_reward, float), 0),
            "reward_ctrl": -self.ctrl_cost_weight * sum_of_squares(action),
            "reward_contact": -self.contact_cost_weight * sum_of_squares(self._contact_forces(state)),
        }
        info = {**self.reset_info(state), "x_velocity": x_velocity, "y_velocity": y_velocity, **rewards}
        terminated = ~healthy & self.terminate_when_unhealthy
        return state, TimeStep(obs=self.observe(state), reward=sum(rewards.values()), terminated=terminated, info=info)

    @property
    def _main_body(self) -> int:
        return self.body_id(self.main_body) if isinstance(self.main_body, str) else self.main_body

    def _contact_forces(self, state: MujocoState) -> jax.Array:
        return jnp.clip(state.cfrc_ext, *self.contact_force_range)

    def _is_healthy(self, state: MujocoState) -> jax.Array:
        (lowest, highest), height = self.healthy_z_range, state.qpos[2]
        return (
            jnp.isfinite(state.qpos).all() & jnp.isfinite(state.qvel).all() & (lowest <= height) & (height <= highest)
        )
