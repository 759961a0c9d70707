"""Reacher, as Gymnasium defines it."""

import math

import jax
import jax.numpy as jnp

from jaxenv import TimeStep, ops
from jaxenv.mujoco import MujocoState, built_in_model
from jaxenv.spaces import Box

from .base import PlanarTask, sum_of_squares, unbounded, unfit_model

_TARGET_RADIUS = 0.2


class Reacher(PlanarTask):
    """Bring the tip of a two-jointed arm to a target, seen from above. Two more joints place the target.

    Observation: The cosines and the sines of both angles, the target's position, both angular speeds, and the vector
        from the target to the tip.
    Action: The torques of two joints.
    Reward: Minus the tip's distance from the target and the squared action, each with its weight.
    """

    reward_dist_weight: float = 1.0
    reward_control_weight: float = 1.0

    xml_file = built_in_model("reacher.xml")
    frame_skip = 2
    max_episode_steps = 50
    render_size = (400, 400)

    def __check_init__(self) -> None:
        if not self.model_info.nq == self.model_info.nv == 4:
            raise unfit_model("just two joints in the arm and then two for the target, each a hinge or a slide")

    @property
    def observation_space(self) -> Box:
        return unbounded(10)

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        angles, speeds, (area, turn) = ops.uniform(key, (3, 2), -1, 1)
        direction = jnp.stack(ops.sin_cos(math.pi * turn, is_small=True))
        target = _TARGET_RADIUS * jnp.sqrt((area + 1) / 2) * direction  # Uniform in a disc.
        return self.reset_to(jnp.append(self.init_qpos[:2] + 0.1 * angles, target), jnp.pad(0.005 * speeds, (0, 2)))

    def observe(self, state: MujocoState) -> jax.Array:
        return self._observe(state, self._miss(state.qpos)[:2])

    def step(self, key: jax.Array, state: MujocoState, action: jax.Array) -> tuple[MujocoState, TimeStep]:
        state, extras = self.simulate_with(state, action, ["lagging_qpos"])
        miss = self._miss(extras["lagging_qpos"])
        obs, info = self._observe(state, miss[:2]), self._rewards(miss, action)
        return state, TimeStep(obs=obs, reward=sum(info.values()), terminated=False, info=info)

    def _rewards(self, miss: list[jax.Array], action: jax.Array) -> dict[str, jax.Array]:
        return {
            "reward_dist": -self.reward_dist_weight * ops.safe_sqrt(jnp.asarray(sum(x * x for x in miss))),
            "reward_ctrl": -self.reward_control_weight * sum_of_squares(action),
        }

    def _miss(self, qpos: jax.Array) -> list[jax.Array]:
        """The vector from the target to the tip, as scalars, which XLA fuses with what uses them."""
        pose = self.kinematics(qpos)
        return [tip - target for tip, target in zip(pose.xpos("fingertip"), pose.xpos("target"), strict=True)]

    def _observe(self, state: MujocoState, miss: list[jax.Array]) -> jax.Array:
        sin, cos = ops.sin_cos(state.qpos[:2], is_small=True)
        return jnp.concatenate([cos, sin, state.qpos[2:], state.qvel[:2], jnp.stack(miss)])
