"""A whole step on a course, with motors as inputs. It does what `world.step` does, for bodies that span many edges."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import Packed, lanewise, pack, records
from jaxenv.physics.box2d import continuous
from jaxenv.physics.box2d.bodies import Body, Motion, Shape, kicked
from jaxenv.physics.box2d.course import Course, Obstacle, Scenery, Stretch
from jaxenv.physics.box2d.footholds import NOTHING, Foothold, survey
from jaxenv.physics.box2d.island import Island, Mechanism, solve
from jaxenv.physics.box2d.joints import JointImpulse
from jaxenv.physics.box2d.time_of_impact import NEVER, time_of_impact
from jaxenv.physics.box2d.world import padded_shapes, stacked
from jaxenv.physics.scalars import Scalar
from jaxenv.physics.vectors import choose

_EDGES_EACH_WAY, _MOST_BOXES = 9, 6  # Around the first body. The walker's feet reach under 7 edges from its hull.


class CourseWorld(NamedTuple):
    """`bodies` and `footholds` have a row for each body."""

    bodies: Packed[Body]
    footholds: Packed[Foothold]
    island: Packed[Island]
    course: Course


class Motor(NamedTuple):
    speed: Scalar
    max_torque: Scalar


def new_world(mechanism: Mechanism, bodies: Sequence[Body], course: Course) -> CourseWorld:
    island = pack(Island((JointImpulse(),) * len(mechanism.joints)))
    return CourseWorld(stacked(bodies), stacked([Foothold()] * len(bodies)), island, course)


def step(mechanism: Mechanism, world: CourseWorld, kicks: Packed[Motion], motors: Packed[Motor]) -> CourseWorld:
    """`kicks` has a row for each body, of what the step's forces add to its velocity, and `motors` for each joint."""
    run, spacing = functools.partial(lanewise, static=(mechanism,)), mechanism.terrain_spacing
    start = world.bodies[0].unpack().pose.linear.x - _EDGES_EACH_WAY * spacing
    stretch = world.course.stretch(spacing, start, 2 * _EDGES_EACH_WAY + 2, _MOST_BOXES)
    bodies, footholds, island, may_hit = run(_solve, world._replace(course=None), stretch, kicks, motors)

    def resolve(shape: Any, before: Any, after: Any, foothold: Any, needed: jax.Array) -> Any:
        return run(_resolve, shape, stretch, before, after, foothold, where=needed, otherwise=(after, foothold))

    bodies, footholds = jax.vmap(resolve)(padded_shapes(mechanism), world.bodies, bodies, footholds, may_hit.unpack())
    return CourseWorld(bodies, footholds, island, world.course)


# In these, the world is unpacked.


def _solve(
    mechanism: Mechanism, world: Any, stretch: Stretch, kicks: Sequence[Motion], motors: Sequence[Motor]
) -> tuple[Any, ...]:
    scenery, shapes = Scenery(stretch, mechanism.terrain_spacing), mechanism.shapes
    found = [
        survey(shape, body.pose, scenery, foothold)
        for shape, body, foothold in zip(shapes, world.bodies, world.footholds, strict=True)
    ]
    joints = (
        joint._replace(motor_speed=motor.speed, max_motor_torque=motor.max_torque)
        for joint, motor in zip(mechanism.joints, motors, strict=True)
    )
    # Setting a motor wakes the bodies.
    island = world.island._replace(still_steps=jnp.where(world.island.asleep, 0, world.island.still_steps))
    bodies, island, impulses = solve(
        mechanism._replace(joints=tuple(joints)),
        kicked(world.bodies, kicks),
        island,
        [each.manifolds for each in found],
        [each.impulses for each in found],
    )
    footholds = [each.foothold.with_impulses(own) for each, own in zip(found, impulses, strict=True)]
    may_hit = map(functools.partial(_may_hit, scenery), shapes, world.bodies, bodies)
    return bodies, footholds, island, [flag & ~island.asleep for flag in may_hit]


def _may_hit(scenery: Scenery, shape: Shape, before: Body, after: Body) -> Scalar:
    poses = before.pose, after.pose
    return scenery.visit(shape, poses, lambda so_far, x: so_far | _is_in_the_way(x, shape, poses), jnp.asarray(False))


def _is_in_the_way(obstacle: Obstacle, shape: Shape, poses: Sequence[Motion]) -> Scalar:
    return obstacle.is_near & (obstacle.clearance(shape, poses) < continuous.WITHIN_REACH)


class _Impact(NamedTuple):
    time: Scalar
    obstacle: Scalar
    place: Scalar


def _resolve(
    mechanism: Mechanism, shape: Shape, stretch: Stretch, before: Body, after: Body, foothold: Foothold
) -> tuple[Body, Foothold]:
    scenery = Scenery(stretch, mechanism.terrain_spacing)

    def next_impact(sweep: continuous.Sweep) -> continuous.Sweep:
        impact = _first_impact(shape, scenery, sweep)
        sub_step = functools.partial(_sub_step, mechanism, shape, scenery, impact)
        sweep = jax.lax.cond(impact.time < NEVER - 1e-6, sub_step, lambda sweep: sweep, sweep)
        return sweep._replace(finished=~(impact.time < NEVER - 1e-6))

    allowances = jnp.full(scenery.size, continuous.MOST_IMPACTS_AN_OBSTACLE, float)
    first = continuous.Sweep(before.pose, after, foothold, jnp.asarray(mechanism.dt, float), allowances, False)
    last = jax.lax.while_loop(lambda sweep: ~sweep.finished, next_impact, first)
    return last.body, last.footing


def _first_impact(shape: Shape, scenery: Scenery, sweep: continuous.Sweep) -> _Impact:
    poses = sweep.start, sweep.body.pose

    def try_obstacle(earliest: _Impact, obstacle: Obstacle) -> _Impact:
        is_wanted = _is_in_the_way(obstacle, shape, poses) & (records.read(sweep.allowances, obstacle.place) > 0)
        time = time_of_impact(shape, *poses, obstacle.form, skipped=~is_wanted)
        return choose(time < earliest.time, _Impact(time, obstacle.number, obstacle.place), earliest)

    return scenery.visit(shape, poses, try_obstacle, _Impact(NEVER, NOTHING, records.ZERO))


def _sub_step(
    mechanism: Mechanism, shape: Shape, scenery: Scenery, impact: _Impact, sweep: continuous.Sweep
) -> continuous.Sweep:
    pose = sweep.start.towards(sweep.body.pose, impact.time)
    found = survey(shape, pose, scenery, sweep.footing, impact.obstacle)
    solid = found.foothold.touches[0].contact.touching  # Otherwise the obstacle is ignored for the rest of the step.
    allowance = jnp.where(solid, records.read(sweep.allowances, impact.place) - 1, 0)
    foothold = choose(solid, found.foothold, sweep.footing.without(impact.obstacle))
    sweep = continuous.rebound(mechanism, shape, sweep, pose, impact.time, found.manifolds, solid)
    return sweep._replace(footing=foothold, allowances=records.write(sweep.allowances, impact.place, allowance))
