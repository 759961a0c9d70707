"""InvertedDoublePendulum, as Gymnasium defines it."""

import jax
import jax.numpy as jnp

from jaxenv import TimeStep, ops
from jaxenv.envs.mujoco.base import GymnasiumTask, unbounded
from jaxenv.envs.mujoco.models import BuiltIn, check_needs
from jaxenv.envs.mujoco.planar.base import PlanarEnv, PlanarState
from jaxenv.envs.mujoco.planar.picture import View
from jaxenv.envs.mujoco.planar.plane import Pose, is_upright
from jaxenv.physics.mujoco.step import Engine
from jaxenv.spaces import Box


class InvertedDoublePendulum(GymnasiumTask, PlanarEnv):
    """Balance two poles, one on the other, on a cart.

    Observation: The cart's position, the sines and the cosines of both angles, `qvel`, and the force of the track's
        ends on the cart.
    Action: The force on the cart.
    Reward: `healthy_reward`, less penalties for the tip's distance from the top and for the poles' speeds.
    End: The tip falls to a height of 1.
    """

    healthy_reward: float = 10.0
    reset_noise_scale: float = 0.1

    xml_file = BuiltIn("inverted_double_pendulum.xml")
    frame_skip = 5

    _view = View(height=2.0, center_y=0.5, follows_x=False)

    def __check_init__(self) -> None:
        model, needs = self._model, []
        if len(model.joints) < 3 or not is_upright(model) or not model.sites:
            needs.append("three joints or more, which move in the x-z plane, and a site for the tip")
        if model.pairs or model.joints[0].friction_loss or any(tendon.limit for tendon in model.tendons):
            needs.append("no contacts, tendon limits or frictionloss on the cart, whose forces it would not observe")
        check_needs(needs)

    @property
    def observation_space(self) -> Box:
        return unbounded(3 * len(self.init_qpos))

    def reset(self, key: jax.Array) -> tuple[PlanarState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale, normal_speeds=True))

    def observe(self, state: PlanarState) -> jax.Array:
        # Euler's method evaluates the forces at the state itself.
        euler, idle = self._model._replace(runge_kutta=False), jnp.zeros(self.action_space.shape, jnp.float32)
        at_state = Engine(euler).simulate(["limit_forces"], self._scales(), state.qpos, state.qvel, idle, 1)
        return _observe(state, at_state.limit_forces)

    def step(self, key: jax.Array, state: PlanarState, action: jax.Array) -> tuple[PlanarState, TimeStep]:
        state, simulated = self._simulate(state, action, "lagging_qpos", "limit_forces")
        tip = self._model.sites[0]
        place = Pose(self._model, simulated.lagging_qpos).place(tip.body, tip.position)
        x, height = place.x, place.y
        fallen = height <= 1
        info = {
            "reward_survive": jnp.where(fallen, 0, jnp.asarray(self.healthy_reward, float)),
            "distance_penalty": -(0.01 * x**2 + (height - 2) ** 2),
            "velocity_penalty": -(1e-3 * state.qvel[1] ** 2 + 5e-3 * state.qvel[2] ** 2),
        }
        obs = _observe(state, simulated.limit_forces)
        return state, TimeStep(obs=obs, reward=sum(info.values()), terminated=fallen, info=info)


def _observe(state: PlanarState, limit_forces: jax.Array) -> jax.Array:
    clipped = jnp.clip(jnp.append(state.qvel, limit_forces[0]), -10, 10)
    return jnp.concatenate([state.qpos[:1], *ops.sin_cos(state.qpos[1:], is_small=True), clipped])
