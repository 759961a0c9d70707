"""Acrobot, after Sutton (1996) with the equations of Sutton and Barto's book, as Gymnasium defines it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, kernel, ops
from jaxenv.render import Canvas, palette
from jaxenv.spaces import Box, Discrete

TORQUES = Discrete(3)  # -1, 0 and 1, at the elbow.
GOAL_HEIGHT = 1.0


class AcrobotState(NamedTuple):
    theta1: jax.Array  # The upper link, from hanging down, anticlockwise.
    theta2: jax.Array  # The lower link, from the upper one.
    theta1_dot: jax.Array
    theta2_dot: jax.Array


class Acrobot(Env):
    """Swing the tip of a two-link chain above a line, with a motor at the elbow alone.

    Observation: The cosine and sine of the upper link's angle, the same of the elbow's, and both angular speeds.
    Action: A torque at the elbow: 0 is -1, 1 is none and 2 is +1.
    Reward: -1 for each step but the one that reaches the line.
    End: The tip is higher than one link above the pivot.
    """

    gravity: float = 9.8
    link_length_1: float = 1.0
    link_mass_1: float = 1.0
    link_mass_2: float = 1.0
    link_com_pos_1: float = 0.5
    link_com_pos_2: float = 0.5
    link_moi: float = 1.0
    dt: float = 0.2
    max_vel_1: float = 4 * math.pi
    max_vel_2: float = 9 * math.pi
    render_size: tuple[int, int] = field(default=(400, 400), static=True, kw_only=True)

    max_episode_steps = 500
    render_fps = 15

    def __check_init__(self) -> None:
        check_fields(self, not_negative=["link_length_1", "link_mass_1", "link_mass_2", "link_moi"])

    @property
    def observation_space(self) -> Box:
        high = np.array([1, 1, 1, 1, self.max_vel_1, self.max_vel_2])
        return Box(-high, high)

    @property
    def action_space(self) -> Discrete:
        return TORQUES

    def reset(self, key: jax.Array) -> tuple[AcrobotState, jax.Array]:
        state = AcrobotState(*ops.uniform(key, (4,), -0.1, 0.1))
        return state, _observe(state)

    @kernel
    def step(self, key: jax.Array, state: AcrobotState, action: jax.Array) -> tuple[AcrobotState, TimeStep]:
        torque = TORQUES.conform(action, "action") - 1.0
        moved = _runge_kutta(lambda at: self._rates(at, torque), state, self.dt)
        state = AcrobotState(
            ops.wrap_angle(moved.theta1),
            ops.wrap_angle(moved.theta2),
            jnp.clip(moved.theta1_dot, -self.max_vel_1, self.max_vel_1),
            jnp.clip(moved.theta2_dot, -self.max_vel_2, self.max_vel_2),
        )
        tip_height = (
            -ops.sin_cos(state.theta1, is_small=True)[1] - ops.sin_cos(state.theta1 + state.theta2, is_small=True)[1]
        )
        reached = tip_height > GOAL_HEIGHT
        return state, TimeStep(obs=_observe(state), reward=jnp.where(reached, 0, -1), terminated=reached)

    def render(self, state: AcrobotState) -> jax.Array:
        canvas = Canvas(self.render_size, x=(-2.2, 2.2), y=(-2.2, 2.2))
        canvas.fill(GOAL_HEIGHT - canvas.y, palette.LIGHT_GREEN)
        canvas.line((-2.2, GOAL_HEIGHT), (2.2, GOAL_HEIGHT), 0.024, palette.GREEN)
        # Both links are drawn one unit long, as the goal measures them.
        sin1, cos1 = ops.sin_cos(state.theta1, is_small=True)
        sin12, cos12 = ops.sin_cos(state.theta1 + state.theta2, is_small=True)
        elbow = (sin1, -cos1)
        canvas.line((0, 0), elbow, 0.19, palette.BLUE)
        canvas.line(elbow, (sin1 + sin12, -cos1 - cos12), 0.19, palette.ORANGE)
        for joint in ((0, 0), elbow):
            canvas.circle(joint, 0.06, palette.INK)
        return canvas.image()

    def _rates(self, state: AcrobotState, torque: jax.Array) -> AcrobotState:
        """The time derivative of the state."""
        sin1, cos1 = ops.sin_cos(state.theta1, is_small=True)
        sin2, cos2 = ops.sin_cos(state.theta2, is_small=True)
        m1, m2, length1 = self.link_mass_1, self.link_mass_2, self.link_length_1
        coupling = m2 * length1 * self.link_com_pos_2

        # The mass matrix is [[inertia1, inertia12], [inertia12, inertia2]].
        inertia2 = m2 * self.link_com_pos_2**2 + self.link_moi
        inertia12 = inertia2 + coupling * cos2
        inertia1 = m1 * self.link_com_pos_1**2 + self.link_moi + m2 * length1**2 + inertia2 + 2 * coupling * cos2

        # The torques that gravity and the links' motion take from each joint.
        weight2 = m2 * self.link_com_pos_2 * self.gravity * (sin1 * cos2 + cos1 * sin2)
        weight1 = (m1 * self.link_com_pos_1 + m2 * length1) * self.gravity * sin1 + weight2
        bias1 = weight1 - coupling * sin2 * state.theta2_dot * (state.theta2_dot + 2 * state.theta1_dot)
        bias2 = weight2 + coupling * sin2 * state.theta1_dot**2

        theta2_acc = (inertia1 * (torque - bias2) + inertia12 * bias1) / (inertia1 * inertia2 - inertia12**2)
        theta1_acc = -(inertia12 * theta2_acc + bias1) / inertia1
        return AcrobotState(state.theta1_dot, state.theta2_dot, theta1_acc, theta2_acc)


def _runge_kutta(rates: Callable[[AcrobotState], AcrobotState], start: AcrobotState, dt: float) -> AcrobotState:
    """One step of the classical fourth-order method."""

    def ahead(rate: AcrobotState, time: float) -> AcrobotState:
        return jax.tree.map(lambda value, change: value + time * change, start, rate)

    k1 = rates(start)
    k2 = rates(ahead(k1, dt / 2))
    k3 = rates(ahead(k2, dt / 2))
    k4 = rates(ahead(k3, dt))
    return ahead(jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4), dt / 6)


def _observe(state: AcrobotState) -> jax.Array:
    sin1, cos1 = ops.sin_cos(state.theta1, is_small=True)
    sin2, cos2 = ops.sin_cos(state.theta2, is_small=True)
    return ops.stack_float32([cos1, sin1, cos2, sin2, state.theta1_dot, state.theta2_dot])
