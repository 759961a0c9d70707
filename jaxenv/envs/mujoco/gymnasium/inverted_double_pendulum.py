"""InvertedDoublePendulum, as Gymnasium defines it."""

import jax
import jax.numpy as jnp

from jaxenv import TimeStep, ops
from jaxenv.mujoco import MujocoState, built_in_model
from jaxenv.spaces import Box

from .base import PlanarTask, unbounded, unfit_model


class InvertedDoublePendulum(PlanarTask):
    """Balance two poles, one on the other, on a cart.

    Observation: The cart's position, the sines and the cosines of both angles, `qvel`, and the force of the track's
        ends on the cart.
    Action: The force on the cart.
    Reward: `healthy_reward`, less penalties for the tip's distance from the top and for the poles' speeds.
    End: The tip falls to a height of 1.
    """

    healthy_reward: float = 10.0
    reset_noise_scale: float = 0.1

    xml_file = built_in_model("inverted_double_pendulum.xml")
    frame_skip = 5

    def __check_init__(self) -> None:
        model = self.model_info
        if model.nq < 3 or model.nq != model.nv or not model.sites:
            raise unfit_model("three slides and hinges or more, no other joint, and a site for the tip")
        if any(geom.can_collide for geom in model.geoms) or model.joints[0].frictionloss or model.tendon_limited.any():
            raise unfit_model("no contacts, tendon limits or frictionloss on the cart, whose forces it would not see")
        losses = self.dof_frictionloss
        if losses is not None and not isinstance(losses, jax.core.Tracer) and losses[0] != 0:
            raise ValueError(
                "This task would not see the force of the cart's friction. Leave dof_frictionloss[0] at 0."
            )

    @property
    def observation_space(self) -> Box:
        return unbounded(3 * len(self.init_qpos) - 1 + self._num_forces)

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale, normal_speeds=True))

    def observe(self, state: MujocoState) -> jax.Array:
        return self._observe(state, self.limit_forces(state))

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, extras = self.simulate_with(state, action, ["lagging_qpos", "limit_forces"])
        x, _, height = self.kinematics(extras["lagging_qpos"]).site_xpos(0)
        fallen = height <= 1
        info = {
            "reward_survive": jnp.where(fallen, 0, jnp.asarray(self.healthy_reward, float)),
            "distance_penalty": -(0.01 * x**2 + (height - 2) ** 2),
            "velocity_penalty": -(1e-3 * state.qvel[1] ** 2 + 5e-3 * state.qvel[2] ** 2),
        }
        obs = self._observe(state, extras["limit_forces"])
        return state, TimeStep(obs=obs, reward=sum(info.values()), terminated=fallen, info=info)

    @property
    def _num_forces(self) -> int:
        return 1

    def _observe(self, state: MujocoState, limit_forces: jax.Array) -> jax.Array:
        clipped = jnp.clip(jnp.append(state.qvel, limit_forces[: self._num_forces]), -10, 10)
        return jnp.concatenate([state.qpos[:1], *ops.sin_cos(state.qpos[1:], is_small=True), clipped])
