"""Reacher, as Gymnasium defines it."""

import math

import jax
import jax.numpy as jnp

from jaxenv import TimeStep, ops
from jaxenv.envs.mujoco.base import GymnasiumTask, number_of, sum_of_squares, unbounded
from jaxenv.envs.mujoco.models import BuiltIn, check_needs
from jaxenv.envs.mujoco.planar.base import PlanarEnv, PlanarState
from jaxenv.envs.mujoco.planar.picture import View
from jaxenv.envs.mujoco.planar.plane import Pose, is_upright
from jaxenv.spaces import Box

_TARGET_RADIUS = 0.2


class Reacher(GymnasiumTask, PlanarEnv):
    """Bring the tip of a two-jointed arm to a target, seen from above. Two more joints place the target.

    Observation: The cosines and the sines of both angles, the target's position, both angular speeds, and the vector
        from the target to the tip.
    Action: The torques of two joints.
    Reward: Minus the tip's distance from the target and the squared action, each with its weight.
    """

    reward_dist_weight: float = 1.0
    reward_control_weight: float = 1.0

    xml_file = BuiltIn("reacher.xml")
    frame_skip = 2
    max_episode_steps = 50
    render_size = (400, 400)

    _view = View(height=0.68, center_y=0.0, follows_x=False)

    def __check_init__(self) -> None:
        if len(self._model.joints) != 4 or is_upright(self._model):
            check_needs(["two joints in the arm and then two for the target, which move in the x-y plane"])

    @property
    def observation_space(self) -> Box:
        return unbounded(10)

    def reset(self, key: jax.Array) -> tuple[PlanarState, jax.Array]:
        angles, speeds, (area, turn) = ops.uniform(key, (3, 2), -1, 1)
        target = (
            _TARGET_RADIUS * jnp.sqrt((area + 1) / 2) * jnp.stack(ops.sin_cos(math.pi * turn, is_small=True))
        )  # Uniform in a disc.
        return self.reset_to(jnp.append(self.init_qpos[:2] + 0.1 * angles, target), jnp.pad(0.005 * speeds, (0, 2)))

    def observe(self, state: PlanarState) -> jax.Array:
        return _observe(state, self._miss(state.qpos))

    def step(self, key: jax.Array, state: PlanarState, action: jax.Array) -> tuple[PlanarState, TimeStep]:
        state, simulated = self._simulate(state, action, "lagging_qpos")
        miss = self._miss(simulated.lagging_qpos)
        info = {
            "reward_dist": -self.reward_dist_weight * jnp.hypot(*miss),
            "reward_ctrl": -self.reward_control_weight * sum_of_squares(action),
        }
        return state, TimeStep(obs=_observe(state, miss), reward=sum(info.values()), terminated=False, info=info)

    def _miss(self, qpos: jax.Array) -> jax.Array:
        pose, bodies = Pose(self._model, qpos), self._model.bodies  # A site may have the name of a body.
        numbers = (number_of("body", name, bodies) for name in ("fingertip", "target"))
        tip, target = (pose.place(i, bodies[i].position) for i in numbers)
        return jnp.stack([tip.x - target.x, tip.y - target.y])


def _observe(state: PlanarState, miss: jax.Array) -> jax.Array:
    sin, cos = ops.sin_cos(state.qpos[:2], is_small=True)
    return jnp.concatenate([cos, sin, state.qpos[2:], state.qvel[:2], miss])
