"""BipedalWalker, as Gymnasium defines it."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import Env, TimeStep, check_fields, field, ops
from jaxenv.envs.box2d import walker_picture
from jaxenv.envs.box2d.walker_course import NUM_POINTS, draw_course
from jaxenv.envs.box2d.walker_model import (
    FIRST_BODIES,
    FPS,
    HULL,
    JOINTS,
    LIDAR_RAYS,
    PIXEL,
    SOLVING_ORDER,
    SPACING,
    VIEW_HEIGHT,
    VIEW_WIDTH,
    WALKER,
    ZERO_ANGLES,
)
from jaxenv.kernels import pack
from jaxenv.physics.box2d import rays
from jaxenv.physics.box2d.bodies import Motion
from jaxenv.physics.box2d.course import Course
from jaxenv.physics.box2d.course_world import CourseWorld, Motor, new_world, step
from jaxenv.physics.math.vectors import Vec
from jaxenv.spaces import Box

_MOTOR_SPEEDS = np.array([4.0, 6.0, 4.0, 6.0])  # Of the hips and the knees.
_INITIAL_FORCE = 5.0
_FINISH = (NUM_POINTS - 10) * SPACING
_SHINS = (2, 4)


class BipedalWalker(Env):
    """Walk to the end of the course, with a motor in each hip and knee, and without letting the hull touch the ground.

    Observation: The hull's angle, angular speed and velocity. For each leg, the angle and speed of the hip and of the
        knee, and whether the foot touches the ground. Last come ten distances from the lidar.
    Action: The torques of the first leg's hip and knee, and then those of the second leg's.
    Reward: The progress along the course, which is worth over 300 in all, less the change in tilt and the torques. A
        fall costs 100.
    End: The hull touches the ground, or the walker passes either end of the course.

    The state is the world, whose bodies are the hull, and then the thigh and the shin of each leg.
    """

    hardcore: bool = False
    gravity: float = -10.0
    motor_torque: float = 80.0
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)

    max_episode_steps = 1600
    render_fps = FPS

    def __check_init__(self) -> None:
        check_fields(self, not_negative=["motor_torque"])

    @property
    def observation_space(self) -> Box:
        leg = [math.pi, 5, math.pi, 5]
        low = [math.pi, 5, 5, 5, *leg, 0, *leg, 0, *[1] * len(LIDAR_RAYS)]
        high = [math.pi, 5, 5, 5, *leg, 5, *leg, 5, *[1] * len(LIDAR_RAYS)]
        return Box(-np.array(low), np.array(high))

    @property
    def action_space(self) -> Box:
        return Box(-1, 1, (4,))

    def reset(self, key: jax.Array) -> tuple[CourseWorld, jax.Array]:
        course_key, push_key = jax.random.split(key)
        push = ops.uniform(push_key, (), -_INITIAL_FORCE, _INITIAL_FORCE)
        return self._start(draw_course(course_key, self.hardcore), push)

    def step(self, key: jax.Array, state: CourseWorld, action: jax.Array) -> tuple[CourseWorld, TimeStep]:
        action = self.action_space.conform(action, "action").astype(float)
        world = self._advance(state, action, push=jnp.zeros(()))
        x = _place(world).x
        has_fallen = world.contact_caches[0].unpack().has_touched | (x < 0)
        effort = 0.00035 * self.motor_torque * jnp.minimum(jnp.abs(action), 1).sum()
        progress = 130 * PIXEL * (x - _place(state).x) - 5 * (_tilt(world) - _tilt(state))
        reward = jnp.where(has_fallen, -100, progress - effort)
        return world, TimeStep(obs=_observe(world), reward=reward, terminated=has_fallen | (x > _FINISH))

    def render(self, state: CourseWorld) -> jax.Array:
        return walker_picture.draw(state, _place(state), _lidar(state), self.render_size)

    def _start(self, course: Course, push: jax.Array) -> tuple[CourseWorld, jax.Array]:
        """Gymnasium's reset pushes the hull, and takes a step with the motors off."""
        world = self._advance(new_world(WALKER, FIRST_BODIES, course), jnp.zeros(len(JOINTS)), push)
        return world, _observe(world)

    def _advance(self, world: CourseWorld, action: jax.Array, push: jax.Array) -> CourseWorld:
        """An action's sign is the way that its motor turns, and its size is the torque."""
        on_hull = np.arange(len(WALKER.shapes)) == 0
        kicks = Motion(Vec(on_hull * push * HULL.inverse_mass, self.gravity) * WALKER.dt, 0.0)
        order = np.array(SOLVING_ORDER)
        action, speeds = action[order], _MOTOR_SPEEDS[order]
        way = jnp.where(action < 0, -1, 1)  # At zero there is no torque, and the gradient is that of a positive action.
        motors = Motor(speeds * way, self.motor_torque * jnp.minimum(jnp.abs(action), 1))
        return step(WALKER, world, pack(kicks), pack(motors))


def _place(world: CourseWorld) -> Vec:
    """Of the hull's origin, which is not its centre of mass."""
    return world.bodies[0].unpack().pose.to_world(-HULL.center)


def _tilt(world: CourseWorld) -> jax.Array:
    return jnp.abs(world.bodies[0].unpack().pose.angular)


def _lidar(world: CourseWorld) -> jax.Array:
    return rays.cast(world.course, SPACING, ops.materialize(_place(world)), LIDAR_RAYS)


def _observe(world: CourseWorld) -> jax.Array:
    pose, velocity = world.bodies.unpack()

    def joint(i: int, offset: float) -> list[jax.Array]:
        a, b = JOINTS[i].bodies
        angle = pose.angular[b] - pose.angular[a] - ZERO_ANGLES[i]
        return [angle + offset, (velocity.angular[b] - velocity.angular[a]) / float(_MOTOR_SPEEDS[i])]

    features = [
        pose.angular[0],
        velocity.angular[0] * (2 / FPS),
        velocity.linear.x[0] * (0.3 * VIEW_WIDTH / FPS),
        velocity.linear.y[0] * (0.3 * VIEW_HEIGHT / FPS),
    ]
    for hip, shin in zip((0, 2), _SHINS, strict=True):
        features += [*joint(hip, 0.0), *joint(hip + 1, 1.0), world.contact_caches[shin].unpack().grounded.astype(float)]
    return jnp.concatenate([ops.stack_float32(features), _lidar(world).astype(jnp.float32)])
