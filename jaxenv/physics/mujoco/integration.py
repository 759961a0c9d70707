"""Stepping through time, by Euler's method with implicit damping or by the classic Runge-Kutta method."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import lanewise
from jaxenv.physics.mujoco.articulated import ArticulatedTree
from jaxenv.physics.mujoco.constraints import Mobilities, constraint_rows, mobilities
from jaxenv.physics.mujoco.forces import dampings, free_dynamics, motor_forces
from jaxenv.physics.mujoco.kinematics import link_frames
from jaxenv.physics.mujoco.model import Model, Scales
from jaxenv.physics.mujoco.solver import solve
from jaxenv.physics.vectors import Scalar, times

Joints = list[Scalar]


class Simulated(NamedTuple):
    """Vectors with an entry for each joint.

    Attributes:
        qpos: The new positions.
        qvel: The new velocities.
        moved: The change in position, which keeps its precision far from the origin.
        lagging_qpos: Where the dynamics were last evaluated. MuJoCo's body and site positions are those of this pose.
        limit_forces: What the joints' limits applied there.
    """

    qpos: jax.Array
    qvel: jax.Array
    moved: jax.Array
    lagging_qpos: jax.Array
    limit_forces: jax.Array


def simulate(
    model: Model, scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, num_steps: int
) -> Simulated:
    (mobility,) = lanewise(mobilities, scales, static=(model,))  # Once for all instances, if they share their scales.
    results = lanewise(_simulate, scales, mobility, qpos, qvel, controls, static=(model, num_steps))
    return Simulated(*(each.values[:, 0] for each in results))


class _Evaluation(NamedTuple):
    """What is kept of the last evaluation of the dynamics."""

    qpos: Joints
    limit_forces: Joints
    pushing: list[Scalar]


class _State(NamedTuple):
    moved: Joints
    qvel: Joints

    def advanced(self, velocity: Joints, acceleration: Joints, time: Scalar) -> "_State":
        return _State(_plus(self.moved, velocity, time), _plus(self.qvel, acceleration, time))


Accelerate = Callable[[_State, _Evaluation], tuple[Joints, _Evaluation]]


def _simulate(
    model: Model, num_steps: int, scales: Scales, mobility: Mobilities, qpos: Joints, qvel: Joints, controls: Joints
) -> tuple[Joints, ...]:
    accelerate = functools.partial(_accelerate, model, scales, mobility, motor_forces(model, scales, controls), qpos)
    step = functools.partial(_runge_kutta if model.runge_kutta else _euler, accelerate, model.timestep)
    zeros = [0.0] * len(qpos)
    start = (_State(zeros, qvel), _Evaluation(qpos, zeros, [True] * _num_rows(model)))
    state, last = jax.lax.fori_loop(0, num_steps, lambda _, carry: step(*carry), start)
    return _plus(qpos, state.moved, 1), state.qvel, state.moved, last.qpos, last.limit_forces


def _euler(accelerate: Accelerate, dt: float, state: _State, last: _Evaluation) -> tuple[_State, _Evaluation]:
    acceleration, last = accelerate(state, last)
    return state.advanced(_plus(state.qvel, acceleration, dt), acceleration, dt), last


def _runge_kutta(accelerate: Accelerate, dt: float, start: _State, last: _Evaluation) -> tuple[_State, _Evaluation]:
    def stage(i: Scalar, carry: tuple[_State, _State, _Evaluation]) -> tuple[_State, _State, _Evaluation]:
        probe, end, last = carry
        acceleration, last = accelerate(probe, last)
        reach, share = jnp.where(i < 2, dt / 2, dt), jnp.where((i == 0) | (i == 3), dt / 6, dt / 3)
        return start.advanced(probe.qvel, acceleration, reach), end.advanced(probe.qvel, acceleration, share), last

    return jax.lax.fori_loop(0, 4, stage, (start, start, last))[1:]


def _accelerate(
    model: Model, scales: Scales, mobility: Mobilities, motors: Joints, start: Joints, state: _State, last: _Evaluation
) -> tuple[Joints, _Evaluation]:
    qpos = _plus(start, state.moved, 1)
    frames = link_frames(model, qpos, state.qvel)
    dynamics = free_dynamics(model, scales, frames, qpos, state.qvel, motors)
    rows = constraint_rows(model, scales, mobility, frames, qpos, state.qvel)
    acceleration, pushing = solve(model, frames, dynamics, rows, last.pushing)

    limit_forces: Joints = [0.0] * len(qpos)
    for row in rows:
        for i, sign in row.joint_forces.items():
            limit_forces[i] = sign * row.weight * jnp.maximum(row.target - sign * acceleration[i], 0)

    if not model.runge_kutta:  # The dampers resist the velocity at the end of the step, not that at its start.
        extra = [model.timestep * damping for damping in dampings(model, scales)]
        tree = ArticulatedTree(model, frames, dynamics.inertias, _plus(dynamics.armatures, extra, 1))
        resisted = tree.solve({}, {i: times(each, acceleration[i]) for i, each in enumerate(extra)})
        acceleration = _plus(acceleration, resisted.joints, -1)
    return acceleration, _Evaluation(qpos, limit_forces, pushing)


def _num_rows(model: Model) -> int:
    on_floor = sum(1 if contact.friction is None else 3 for contact in model.floor_contacts)
    return sum(link.limit is not None for link in model.links) + on_floor + len(model.pair_contacts)


def _plus(values: Sequence[Any], rates: Sequence[Any], factor: Scalar) -> Joints:
    return [value + rate * factor for value, rate in zip(values, rates, strict=True)]
