"""LunarLander, as Gymnasium defines it."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, ops
from jaxenv.core.struct import field, is_traced
from jaxenv.envs.box2d import lander_picture
from jaxenv.envs.box2d.lander_model import (
    FIRST_BODIES,
    FPS,
    HEIGHT,
    HULL,
    LANDER,
    LEG_DOWN,
    NUM_TERRAIN_POINTS,
    PAD_HEIGHT,
    PAD_POINTS,
    PIXEL,
    WIDTH,
)
from jaxenv.physics.box2d.bodies import Motion
from jaxenv.physics.box2d.world import World, new_world, step, step_in_air
from jaxenv.physics.math.vectors import ZERO, Rotation, Vec
from jaxenv.spaces import Box, Discrete

_INITIAL_FORCE = 1000.0
_WIND_PHASES = 9999


class LanderState(NamedTuple):
    world: World  # Its bodies are the hull, the right leg and the left leg.
    wind_phases: jax.Array  # Of the force and the torque. They count the steps that the wind has blown for.
    throttles: jax.Array  # Of the main engine and, with a sign, the side engines in the last step; only drawn.


class LunarLander(Env):
    """Land on the pad between the flags, with a main engine and two side engines.

    Observation: The position from the pad, the velocity, the angle, the angular speed, and whether each leg touches the
        ground.
    Action: 0 does nothing, 2 fires the main engine, and 1 and 3 fire the side engines. With `continuous`, it is the
        throttles of the main engine and the side engines.
    Reward: The progress in distance, speed, tilt and leg contacts, less the fuel. Coming to rest pays 100, and a crash
        costs 100.
    End: The lander comes to rest, its hull touches the ground, or it leaves the picture at one side.
    """

    continuous: bool = False
    gravity: float = -10.0
    enable_wind: bool = False
    wind_power: float = 15.0
    turbulence_power: float = 1.5
    main_engine_power: float = 13.0
    side_engine_power: float = 0.6
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)

    max_episode_steps = 1000
    render_fps = FPS

    def __check_init__(self) -> None:
        if not is_traced(self.gravity) and not np.all((self.gravity > -12) & (self.gravity < 0)):
            raise ValueError(f"gravity must be between -12 and 0, as in Gymnasium, but got {self.gravity}.")
        check_fields(self)

    @property
    def observation_space(self) -> Box:
        high = np.array([2.5, 2.5, 10, 10, 2 * math.pi, 10, 1, 1])
        return Box(np.append(-high[:6], [0, 0]), high)

    @property
    def action_space(self) -> Box | Discrete:
        return Box(-1, 1, (2,)) if self.continuous else Discrete(4)

    def reset(self, key: jax.Array) -> tuple[LanderState, jax.Array]:
        push, phases, heights = jnp.split(ops.uniform(key, (4 + NUM_TERRAIN_POINTS + 1,)), [2, 4])
        phases = jnp.floor(2 * _WIND_PHASES * phases) - _WIND_PHASES
        return self._start(HEIGHT / 2 * heights, _INITIAL_FORCE * (2 * push - 1), phases)

    def step(self, key: jax.Array, state: LanderState, action: jax.Array) -> tuple[LanderState, TimeStep]:
        return self._advance(state, self.action_space.conform(action, "action"), ops.uniform(key, (2,), -1, 1))

    def render(self, state: LanderState) -> jax.Array:
        return lander_picture.draw(state.world, state.throttles, self.render_size)

    def _start(self, heights: jax.Array, push: jax.Array, wind_phases: jax.Array) -> tuple[LanderState, jax.Array]:
        """Gymnasium's reset pushes the hull, and takes a step with the engines off."""
        state = LanderState(new_world(LANDER, FIRST_BODIES, _terrain(heights)), wind_phases, jnp.zeros(2))
        wind, wind_phases = self._wind(state)
        world = step_in_air(LANDER, state.world, self._kicks(wind.pushed(HULL, Vec(*push) * LANDER.dt, 0.0)))
        return LanderState(world, wind_phases, state.throttles), ops.stack_float32(_observe(world))

    def _advance(self, state: LanderState, action: jax.Array, scatter: jax.Array) -> tuple[LanderState, TimeStep]:
        """`scatter` is the engines' noise: two numbers between -1 and 1."""
        main, side = self._throttles(action)
        wind, wind_phases = self._wind(state)
        kick = self._fire(
            wind, state.world.bodies[0].unpack().pose, main, side, ops.materialize(tuple(scatter * PIXEL))
        )
        world = step(LANDER, state.world, self._kicks(kick))

        obs = _observe(world)
        landed = world.island.unpack().asleep
        crashed = world.contact_caches[0].unpack().has_touched | (jnp.abs(obs[0]) >= 1)
        progress = _shaping(obs) - _shaping(_observe(state.world)) - 0.3 * main - 0.03 * jnp.abs(side)
        reward = jnp.where(landed, 100, jnp.where(crashed, -100, progress))
        state = LanderState(world, wind_phases, jnp.stack([main, side]))
        return state, TimeStep(obs=ops.stack_float32(obs), reward=reward, terminated=landed | crashed)

    def _throttles(self, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        """An engine is off, or at half its power at least."""
        if not self.continuous:
            return (action == 2).astype(float), (action == 3).astype(float) - (action == 1)
        main, side = jnp.clip(action, -1, 1).astype(float)
        return jnp.where(main > 0, (main + 1) / 2, 0), jnp.where(jnp.abs(side) > 0.5, side, 0)

    def _wind(self, state: LanderState) -> tuple[Motion, jax.Array]:
        """What it adds to the hull's velocity, and its next phases. It drops while a leg is on the ground."""
        calm = Motion(ZERO, 0.0)
        if not self.enable_wind:
            return calm, state.wind_phases
        blows = ~state.world.contact_caches[1:].unpack().grounded.any()
        waves = (
            ops.sin_cos(0.02 * state.wind_phases, is_small=True)[0]
            + ops.sin_cos(0.01 * math.pi * (state.wind_phases % 200), is_small=True)[0]
        )
        force, torque = jnp.tanh(waves) * blows * LANDER.dt
        gust = calm.pushed(HULL, Vec(force * self.wind_power, 0.0), torque * self.turbulence_power)
        return gust, state.wind_phases + blows

    def _fire(self, kick: Motion, pose: Motion, main: jax.Array, side: jax.Array, scatter: Any) -> Motion:
        """Each impulse points from a nozzle to the hull's origin, and grows with the distance between them."""
        sin, cos = rotation = Rotation.by(pose.angular)
        down, across = Vec(sin, -cos), Vec(-cos, -sin)
        origin = -rotation.apply(HULL.center)

        nozzle = down * (4 * PIXEL + 2 * scatter[0]) + across * scatter[1]
        impulse = nozzle * (-self.main_engine_power * main)
        kick = kick.pushed(HULL, impulse, (origin + nozzle).cross(impulse))

        nozzle = down * scatter[0] + across * (3 * scatter[1] + 12 * PIXEL * jnp.sign(side))
        impulse = nozzle * (-self.side_engine_power * jnp.abs(side))
        mount = Vec(-17 * sin, 14 * cos) * PIXEL  # Gymnasium's two numbers differ, so it moves as the hull turns.
        return kick.pushed(HULL, impulse, (origin + mount + nozzle).cross(impulse))

    def _kicks(self, on_hull: Motion) -> list[Motion]:
        fall = Motion(Vec(0.0, self.gravity * LANDER.dt), 0.0)
        return ops.materialize([on_hull.advanced(fall, 1.0), fall, fall])


def _terrain(heights: jax.Array) -> jax.Array:
    """From one height more than there are points: the last is the first's left neighbour."""
    heights = jnp.where(np.isin(np.arange(len(heights)), PAD_POINTS), PAD_HEIGHT, heights)
    return 0.33 * (jnp.roll(heights, 1) + heights + jnp.roll(heights, -1))[:-1]


def _observe(world: World) -> list[jax.Array]:
    pose, velocity = world.bodies[0].unpack()
    place = pose.to_world(-HULL.center)
    return [
        (place.x - WIDTH / 2) / (WIDTH / 2),
        (place.y - (PAD_HEIGHT + LEG_DOWN)) / (HEIGHT / 2),
        velocity.linear.x * (WIDTH / 2 / FPS),
        velocity.linear.y * (HEIGHT / 2 / FPS),
        pose.angular,
        velocity.angular * (20 / FPS),
        *world.contact_caches[1:].unpack().grounded.astype(float),
    ]


def _shaping(obs: list[jax.Array]) -> jax.Array:
    """The reward is the change in this."""
    x, y, x_speed, y_speed, angle, _, right_leg, left_leg = obs
    error = sum(ops.safe_sqrt(v.dot(v)) for v in (Vec(x, y), Vec(x_speed, y_speed))) + jnp.abs(angle)
    return 10 * (right_leg + left_leg) - 100 * error
