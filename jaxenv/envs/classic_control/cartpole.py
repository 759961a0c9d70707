"""CartPole, after Barto, Sutton and Anderson (1983), as Gymnasium defines it."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, ops
from jaxenv.render import Canvas, palette
from jaxenv.spaces import Box, Discrete

PUSHES = Discrete(2)  # Left, right.


class CartPoleState(NamedTuple):
    x: jax.Array
    x_dot: jax.Array
    theta: jax.Array  # From upright, clockwise.
    theta_dot: jax.Array


class CartPole(Env):
    """Keep a pole upright by pushing its cart left or right.

    Observation: The cart's position and speed, and the pole's angle and angular speed.
    Action: 0 pushes left, and 1 pushes right.
    Reward: 1 for each step. With `sutton_barto_reward`, it is -1 for the step that fails and otherwise 0.
    End: The cart is beyond `x_threshold`, or the pole beyond `theta_threshold_radians`.
    """

    sutton_barto_reward: bool = False
    gravity: float = 9.8
    masscart: float = 1.0
    masspole: float = 0.1
    length: float = 0.5  # From the pivot to the pole's centre.
    force_mag: float = 10.0
    tau: float = 0.02
    x_threshold: float = 2.4
    theta_threshold_radians: float = math.radians(12)
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)

    max_episode_steps = 500
    render_fps = 50

    def __check_init__(self) -> None:
        check_fields(self, positive=["masscart", "length"], not_negative=["masspole"])

    @property
    def observation_space(self) -> Box:
        high = np.array([2 * self.x_threshold, np.inf, 2 * self.theta_threshold_radians, np.inf])
        return Box(-high, high)

    @property
    def action_space(self) -> Discrete:
        return PUSHES

    def reset(self, key: jax.Array) -> tuple[CartPoleState, jax.Array]:
        state = CartPoleState(*ops.uniform(key, (4,), -0.05, 0.05))
        return state, _observe(state)

    def step(self, key: jax.Array, state: CartPoleState, action: jax.Array) -> tuple[CartPoleState, TimeStep]:
        force = jnp.where(PUSHES.conform(action, "action") == 1, self.force_mag, -self.force_mag)
        x_acc, theta_acc = self._accelerations(state, force)
        state = CartPoleState(
            x=state.x + self.tau * state.x_dot,
            x_dot=state.x_dot + self.tau * x_acc,
            theta=state.theta + self.tau * state.theta_dot,
            theta_dot=state.theta_dot + self.tau * theta_acc,
        )
        failed = (jnp.abs(state.x) > self.x_threshold) | (jnp.abs(state.theta) > self.theta_threshold_radians)
        reward = jnp.where(failed, -1, 0) if self.sutton_barto_reward else 1
        return state, TimeStep(obs=_observe(state), reward=reward, terminated=failed)

    def render(self, state: CartPoleState) -> jax.Array:
        edge = self.x_threshold
        canvas = Canvas(self.render_size, x=(-edge, edge), y=(-edge * 5 / 12, edge * 11 / 12))
        canvas.fill(canvas.y, palette.LIGHT_GREY)
        canvas.line((-edge, 0), (edge, 0), 0.024, palette.INK)
        canvas.rectangle((state.x, 0.23), (0.56, 0.26), palette.BLUE, rounding=0.05)
        for side in (-1, 1):
            canvas.circle((state.x + 0.17 * side, 0.09), 0.08, palette.INK)
            canvas.circle((state.x + 0.17 * side, 0.09), 0.03, palette.LIGHT_GREY)
        sin, cos = ops.sin_cos(state.theta, is_small=True)
        pivot = (state.x, 0.33)
        canvas.line(pivot, (pivot[0] + 2 * self.length * sin, pivot[1] + 2 * self.length * cos), 0.08, palette.ORANGE)
        canvas.circle(pivot, 0.05, palette.INK)
        return canvas.image()

    def _accelerations(self, state: CartPoleState, force: jax.Array) -> tuple[jax.Array, jax.Array]:
        sin, cos = ops.sin_cos(state.theta, is_small=True)
        total_mass = self.masscart + self.masspole
        pole_share = self.masspole / total_mass
        # The cart's acceleration if the pole kept its angular velocity.
        drive = force / total_mass + pole_share * self.length * state.theta_dot**2 * sin
        theta_acc = (self.gravity * sin - cos * drive) / (self.length * (4 / 3 - pole_share * cos**2))
        return drive - pole_share * self.length * theta_acc * cos, theta_acc


def _observe(state: CartPoleState) -> jax.Array:
    return ops.stack_float32(state)
