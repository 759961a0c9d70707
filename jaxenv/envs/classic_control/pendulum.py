"""Pendulum, as Gymnasium defines it."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, ops
from jaxenv.render import Canvas, palette
from jaxenv.spaces import Box


class PendulumState(NamedTuple):
    theta: jax.Array  # From upright, anticlockwise, between -pi and pi.
    theta_dot: jax.Array
    torque: jax.Array  # The last one applied; only drawn.


class Pendulum(Env):
    """Swing a pendulum up with a weak motor, and hold it there.

    Observation: The cosine and sine of the angle from upright, and the angular speed.
    Action: The torque.
    Reward: Minus the sum of the squared angle, 0.1 times the squared speed and 0.001 times the squared torque.
    """

    g: float = 10.0
    m: float = 1.0
    l: float = 1.0  # noqa: E741 (Gymnasium's name)
    dt: float = 0.05
    max_speed: float = 8.0
    max_torque: float = 2.0
    render_size: tuple[int, int] = field(default=(400, 400), static=True, kw_only=True)

    max_episode_steps = 200

    def __check_init__(self) -> None:
        check_fields(self, positive=["m", "l"])

    @property
    def observation_space(self) -> Box:
        high = np.array([1, 1, self.max_speed])
        return Box(-high, high)

    @property
    def action_space(self) -> Box:
        return self._torques()

    def _torques(self) -> Box:
        return Box(-self.max_torque, self.max_torque, (1,))

    def reset(self, key: jax.Array) -> tuple[PendulumState, jax.Array]:
        turn, theta_dot = ops.uniform(key, (2,), -1, 1)
        state = PendulumState(math.pi * turn, theta_dot, jnp.zeros(()))
        return state, _observe(state)

    def step(self, key: jax.Array, state: PendulumState, action: jax.Array) -> tuple[PendulumState, TimeStep]:
        torque = self._torques().conform(action, "action")[0].astype(float)
        torque = jnp.clip(torque, -self.max_torque, self.max_torque)
        cost = ops.wrap_angle(state.theta) ** 2 + 0.1 * state.theta_dot**2 + 0.001 * torque**2
        sin, _ = ops.sin_cos(state.theta, is_small=True)
        theta_acc = 3 * self.g / (2 * self.l) * sin + 3 / (self.m * self.l**2) * torque
        theta_dot = jnp.clip(state.theta_dot + theta_acc * self.dt, -self.max_speed, self.max_speed)
        # Wrapped, so that float32 keeps its precision however often the pendulum goes round.
        state = PendulumState(ops.wrap_angle(state.theta + theta_dot * self.dt), theta_dot, torque)
        return state, TimeStep(obs=_observe(state), reward=-cost, terminated=False)

    def render(self, state: PendulumState) -> jax.Array:
        canvas = Canvas(self.render_size, x=(-1.4, 1.4), y=(-1.4, 1.4))
        canvas.fill(jnp.abs(jnp.hypot(canvas.x, canvas.y) - 1) - 0.008, palette.LIGHT_GREY)
        canvas.polygon([(0, 1.16), (-0.06, 1.27), (0.06, 1.27)], palette.GREEN)
        sin, cos = ops.sin_cos(state.theta, is_small=True)
        canvas.line((0, 0), (-sin, cos), 0.17, palette.ORANGE)
        _draw_torque(canvas, state.torque / self.max_torque)
        canvas.circle((0, 0), 0.05, palette.INK)
        return canvas.image()


def _draw_torque(canvas: Canvas, share: jax.Array) -> None:
    """An arrow round the pivot, the stronger the more opaque, anticlockwise for a positive torque."""
    radius, opacity = 0.3, jnp.abs(share)
    ring = jnp.abs(jnp.hypot(canvas.x, canvas.y) - radius) - 0.02
    canvas.fill(jnp.maximum(ring, -canvas.y), palette.BLUE, opacity)
    head = jnp.where(share > 0, -radius, radius)
    canvas.polygon([(head - 0.075, 0), (head + 0.075, 0), (head, -0.13)], palette.BLUE, opacity)


def _observe(state: PendulumState) -> jax.Array:
    sin, cos = ops.sin_cos(state.theta, is_small=True)
    return ops.stack_float32([cos, sin, state.theta_dot])
