"""The planar engine's step."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import lanewise
from jaxenv.physics.mujoco.integration import Joints, Simulated, integrate
from jaxenv.physics.mujoco.joints import dampings, motor_forces
from jaxenv.physics.mujoco.model import Scales
from jaxenv.physics.mujoco.planar.articulated import ArticulatedTree
from jaxenv.physics.mujoco.planar.constraints import Mobilities, constraint_rows, mobilities
from jaxenv.physics.mujoco.planar.forces import free_dynamics
from jaxenv.physics.mujoco.planar.kinematics import link_frames
from jaxenv.physics.mujoco.planar.model import PlanarModel
from jaxenv.physics.mujoco.planar.solver import solve
from jaxenv.physics.scalars import Scalar, plus_times, times


@dataclasses.dataclass(frozen=True)
class PlanarEngine:
    model: PlanarModel

    def simulate(self, scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, steps: int) -> Simulated:
        (mobility,) = lanewise(mobilities, scales, static=(self.model,))  # Once for all that share their scales.
        results = lanewise(_simulate, scales, mobility, qpos, qvel, controls, static=(self.model, steps))
        return Simulated(*(each.values[:, 0] for each in results))


class _Evaluation(NamedTuple):
    """What is kept of the last evaluation of the dynamics."""

    qpos: Joints
    limit_forces: Joints
    pushing: list[Scalar]


def _simulate(
    model: PlanarModel, steps: int, scales: Scales, mobility: Mobilities, qpos: Joints, qvel: Joints, controls: Joints
) -> tuple[Joints, ...]:
    accelerate = functools.partial(_accelerate, model, scales, mobility, motor_forces(model.source, scales, controls))
    start = _Evaluation(qpos, [0.0] * len(qpos), [True] * _num_rows(model))
    qpos, qvel, moved, last = integrate(model.source, steps, accelerate, qpos, qvel, start)
    return qpos, qvel, moved, last.qpos, last.limit_forces


def _accelerate(
    model: PlanarModel,
    scales: Scales,
    mobility: Mobilities,
    motors: Joints,
    qpos: Joints,
    qvel: Joints,
    last: _Evaluation,
) -> tuple[Joints, _Evaluation]:
    frames = link_frames(model, qpos, qvel)
    dynamics = free_dynamics(model, scales, frames, qpos, qvel, motors)
    rows = constraint_rows(model, scales, mobility, frames, qpos, qvel)
    acceleration, pushing = solve(model, frames, dynamics, rows, last.pushing)

    limit_forces: Joints = [0.0] * len(qpos)
    for row in rows:
        for i, sign in row.joint_forces.items():
            limit_forces[i] = sign * row.weight * jnp.maximum(row.target - sign * acceleration[i], 0)

    if not model.source.runge_kutta:  # The dampers resist the velocity at the end of the step, not that at its start.
        extra = [times(model.source.timestep, damping) for damping in dampings(model.source, scales)]
        tree = ArticulatedTree(model, frames, dynamics.inertias, plus_times(dynamics.armatures, extra, 1))
        resisted = tree.solve({}, {i: times(each, acceleration[i]) for i, each in enumerate(extra)})
        acceleration = plus_times(acceleration, resisted.joints, -1)
    return acceleration, _Evaluation(qpos, limit_forces, pushing)


def _num_rows(model: PlanarModel) -> int:
    on_floor = sum(1 if contact.friction is None else 3 for contact in model.floor_contacts)
    return sum(link.limit is not None for link in model.links) + on_floor + len(model.pair_contacts)
