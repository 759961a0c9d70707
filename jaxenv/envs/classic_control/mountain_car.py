"""MountainCar, after Moore (1990), with discrete and with continuous actions, as Gymnasium defines them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv import Env, TimeStep, check_fields, field, ops
from jaxenv.render import Canvas, palette
from jaxenv.spaces import Box, Discrete

PUSHES = Discrete(3)  # Left, none, right.


class MountainCarState(NamedTuple):
    position: jax.Array
    velocity: jax.Array


class _Valley(Env):
    """The valley and the car, which both tasks share."""

    goal_velocity: float = 0.0
    goal_position: float = 0.5
    gravity: float = 0.0025
    min_position: float = -1.2
    max_position: float = 0.6
    max_speed: float = 0.07
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)

    def __check_init__(self) -> None:
        check_fields(self)

    @property
    def observation_space(self) -> Box:
        return Box([self.min_position, -self.max_speed], [self.max_position, self.max_speed])

    def reset(self, key: jax.Array) -> tuple[MountainCarState, jax.Array]:
        state = MountainCarState(ops.uniform(key, (), -0.6, -0.4), jnp.zeros(()))
        return state, _observe(state)

    def render(self, state: MountainCarState) -> jax.Array:
        canvas = Canvas(self.render_size, x=(self.min_position, self.max_position), y=(0, 1.2))
        ground, slope = _hill(canvas.x)
        above_ground = (canvas.y - ground) / jnp.hypot(1, slope)
        canvas.fill(above_ground, palette.LIGHT_GREY)
        canvas.fill(jnp.abs(above_ground) - 0.004, palette.INK)
        canvas.flag((self.goal_position, _hill(self.goal_position)[0]), 0.15)
        _draw_car(canvas, state.position)
        return canvas.image()

    def _drive(self, state: MountainCarState, push: jax.Array) -> tuple[MountainCarState, jax.Array]:
        """The next state, and whether it is at the goal."""
        _, slope = ops.sin_cos(3 * state.position, is_small=True)
        velocity = jnp.clip(state.velocity + (push - self.gravity * slope), -self.max_speed, self.max_speed)
        position = jnp.clip(state.position + velocity, self.min_position, self.max_position)
        hit_wall = (position <= self.min_position) & (velocity < 0)
        velocity = jnp.where(hit_wall, 0, velocity)
        return MountainCarState(position, velocity), (position >= self.goal_position) & (velocity >= self.goal_velocity)


class MountainCar(_Valley):
    """Rock a weak car out of a valley, in as few steps as possible.

    Observation: The car's position and velocity.
    Action: 0 pushes left, 1 coasts and 2 pushes right.
    Reward: -1 for each step.
    End: The car reaches `goal_position` with at least `goal_velocity`.
    """

    force: float = 0.001

    max_episode_steps = 200

    @property
    def action_space(self) -> Discrete:
        return PUSHES

    def step(self, key: jax.Array, state: MountainCarState, action: jax.Array) -> tuple[MountainCarState, TimeStep]:
        state, arrived = self._drive(state, (PUSHES.conform(action, "action") - 1) * self.force)
        return state, TimeStep(obs=_observe(state), reward=-1.0, terminated=arrived)


class MountainCarContinuous(_Valley):
    """Rock a weak car out of a valley, with as little throttle as possible.

    Observation: The car's position and velocity.
    Action: The throttle, which is positive to the right.
    Reward: 100 at the goal, less 0.1 times the squared throttle at each step.
    End: The car reaches `goal_position` with at least `goal_velocity`.
    """

    power: float = 0.0015

    goal_position = 0.45
    max_episode_steps = 999

    @property
    def action_space(self) -> Box:
        return _throttles()

    def step(self, key: jax.Array, state: MountainCarState, action: jax.Array) -> tuple[MountainCarState, TimeStep]:
        throttle = _throttles().conform(action, "action")[0].astype(float)
        state, arrived = self._drive(state, jnp.clip(throttle, -1, 1) * self.power)
        reward = jnp.where(arrived, 100, 0) - 0.1 * throttle**2  # Gymnasium charges for the unclipped throttle.
        return state, TimeStep(obs=_observe(state), reward=reward, terminated=arrived)


def _hill(x: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The ground's height and slope in the picture."""
    return 0.55 + 0.45 * jnp.sin(3 * x), 1.35 * jnp.cos(3 * x)


def _draw_car(canvas: Canvas, position: jax.Array) -> None:
    ground, slope = _hill(position)
    tilt = jnp.arctan(slope)
    sin, cos = ops.sin_cos(tilt, is_small=True)

    def on_car(forward: float, up: float) -> tuple[jax.Array, jax.Array]:
        return position + forward * cos - up * sin, ground + forward * sin + up * cos

    canvas.rectangle(on_car(-0.008, 0.078), (0.085, 0.056), palette.BLUE, angle=tilt, rounding=0.02)
    canvas.rectangle(on_car(-0.008, 0.085), (0.06, 0.022), palette.LIGHT_BLUE, angle=tilt, rounding=0.009)
    canvas.rectangle(on_car(0, 0.05), (0.15, 0.044), palette.BLUE, angle=tilt, rounding=0.014)
    for axle in (-0.042, 0.042):
        canvas.circle(on_car(axle, 0.025), 0.021, palette.INK)
        canvas.circle(on_car(axle, 0.025), 0.008, palette.LIGHT_GREY)


def _throttles() -> Box:
    return Box(-1, 1, (1,))


def _observe(state: MountainCarState) -> jax.Array:
    return ops.stack_float32(state)
