"""Humanoid and HumanoidStandup, as Gymnasium defines them."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxenv import TimeStep, field
from jaxenv.mujoco import MujocoState, built_in_model
from jaxenv.spaces import Box

from .base import GymnasiumTask, sum_of_squares, unbounded


class _HumanoidBody(GymnasiumTask):
    ctrl_cost_weight: float = 0.1
    reset_noise_scale: float = 1e-2
    exclude_current_positions_from_observation: bool = True
    include_cinert_in_observation: bool = True
    include_cvel_in_observation: bool = True
    include_qfrc_actuator_in_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    frame_skip = 5
    readings = ("subtree_com", "cinert", "cvel", "qfrc_actuator", "cfrc_ext", "ten_length", "ten_velocity")

    _first_body, _first_motor = 1, 6  # The readings of the world and of the free joint are zero.

    @property
    def observation_space(self) -> Box:
        of_a_body = 10 * self.include_cinert_in_observation
        of_a_body += 6 * (self.include_cvel_in_observation + self.include_cfrc_ext_in_observation)
        of_joints = len(self.init_qpos) + len(self.init_qvel) - 2 * self.exclude_current_positions_from_observation
        of_motors = len(self.init_qvel[self._first_motor :]) * self.include_qfrc_actuator_in_observation
        return unbounded(of_joints + of_motors + of_a_body * len(self.model_info.bodies[self._first_body :]))

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale))

    def observe(self, state: MujocoState) -> jax.Array:
        parts = [state.qpos[2 * self.exclude_current_positions_from_observation :], state.qvel]
        parts += [state.cinert[self._first_body :]] * self.include_cinert_in_observation
        parts += [state.cvel[self._first_body :]] * self.include_cvel_in_observation
        parts += [state.qfrc_actuator[self._first_motor :]] * self.include_qfrc_actuator_in_observation
        parts += [state.cfrc_ext[self._first_body :]] * self.include_cfrc_ext_in_observation
        return jnp.concatenate([part.ravel() for part in parts])

    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        tendons = {"tendon_length": state.ten_length, "tendon_velocity": state.ten_velocity}
        return {"x_position": state.qpos[0], "y_position": state.qpos[1], **tendons}


class Humanoid(_HumanoidBody):
    """Run forward without falling.

    Observation: `qpos` without x and y, `qvel`, and MuJoCo's `cinert`, `cvel`, `qfrc_actuator` and `cfrc_ext`.
    Action: The torques of 17 joints.
    Reward: The weighted forward speed plus `healthy_reward`, less weighted squares of the action and of the contact
        forces.
    End: The torso's height leaves `healthy_z_range`.
    """

    forward_reward_weight: float = 1.25
    contact_cost_weight: float = 5e-7
    contact_cost_range: tuple[float, float] = (-math.inf, 10.0)
    healthy_reward: float = 5.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: tuple[float, float] = (1.0, 2.0)

    xml_file = built_in_model("humanoid.xml")
    free_camera: ClassVar = {"distance": 4.0, "lookat": (0.0, 0.0, 2.0), "elevation": -20.0}

    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        return {**super().reset_info(state), "distance_from_origin": jnp.hypot(state.qpos[0], state.qpos[1])}

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        before, state = state, self.simulate(state, action)
        x_velocity, y_velocity = (state.subtree_com[0, :2] - before.subtree_com[0, :2]) / self.dt
        healthy = (self.healthy_z_range[0] < state.qpos[2]) & (state.qpos[2] < self.healthy_z_range[1])
        contact_cost = self.contact_cost_weight * sum_of_squares(state.cfrc_ext)
        rewards = {
            "reward_survive": jnp.where(healthy, jnp.asarray(self.healthy_reward, float), 0),
            "reward_forward": self.forward_reward_weight * x_velocity,
            "reward_ctrl": -self.ctrl_cost_weight * sum_of_squares(action),
            "reward_contact": -jnp.clip(contact_cost, *self.contact_cost_range),
        }
        info = {**self.reset_info(state), "x_velocity": x_velocity, "y_velocity": y_velocity, **rewards}
        terminated = ~healthy & self.terminate_when_unhealthy
        return state, TimeStep(obs=self.observe(state), reward=sum(rewards.values()), terminated=terminated, info=info)


class HumanoidStandup(_HumanoidBody):
    """Get up from the floor.

    Observation: The same as Humanoid's.
    Action: The torques of 17 joints.
    Reward: 1 plus the torso's height divided by the timestep, less weighted squares of the action and of the contact
        forces. Gymnasium never uses `uph_cost_weight`, so any value but 1 is refused.
    """

    uph_cost_weight: float = field(default=1.0, static=True)
    impact_cost_weight: float = 0.5e-6
    impact_cost_range: tuple[float, float] = (-math.inf, 10.0)

    xml_file = built_in_model("humanoidstandup.xml")
    free_camera: ClassVar = {"distance": 4.0, "lookat": (0.0, 0.0, 0.8925), "elevation": -20.0}

    def __check_init__(self) -> None:
        if self.uph_cost_weight != 1:
            raise ValueError(
                "Gymnasium never uses uph_cost_weight, so it would have no effect. Leave it out. To weigh the height "
                "against the costs, change ctrl_cost_weight and impact_cost_weight."
            )

    def reset_info(self, state: MujocoState) -> dict[str, jax.Array]:
        return {**super().reset_info(state), "z_distance_from_origin": state.qpos[2] - self.init_qpos[2].item()}

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state = self.simulate(state, action)
        impact_cost = self.impact_cost_weight * sum_of_squares(state.cfrc_ext)
        rewards = {
            "reward_linup": state.qpos[2] / self.model_info.timestep,
            "reward_quadctrl": -self.ctrl_cost_weight * sum_of_squares(action),
            "reward_impact": -jnp.clip(impact_cost, *self.impact_cost_range),
        }
        info = {**self.reset_info(state), **rewards}
        return state, TimeStep(obs=self.observe(state), reward=sum(rewards.values()) + 1, terminated=False, info=info)
