"""Stepping through time, by Euler's method or by the classic Runge-Kutta method."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, plus, plus_times
from jaxenv.physics.math.space import Quaternion, Vec3, X
from jaxenv.physics.mujoco.model import Model

Joints = list[Scalar]
T = TypeVar("T")  # What is kept from one evaluation of the dynamics to the next.
Accelerate = Callable[[Joints, Joints, T], tuple[Joints, T]]  # Of qpos and qvel.

# (1 - x/2 cot(x/2)) / x^2 as a series in x^2, from the highest power.
_COTANGENT_SERIES = (691 / 1307674368000, 1 / 47900160, 1 / 1209600, 1 / 30240, 1 / 720, 1 / 12)


class _Change(NamedTuple):
    """Since the start of a step."""

    travel: Joints  # For each degree of freedom. That of a quaternion is a rotation vector.
    qvel: Joints

    def advanced(self, velocity: Joints, acceleration: Joints, time: Scalar) -> "_Change":
        return _Change(plus_times(self.travel, velocity, time), plus_times(self.qvel, acceleration, time))


def integrate(
    model: Model, num_steps: int, accelerate: Accelerate[T], qpos: Joints, qvel: Joints, kept: T
) -> tuple[Joints, Joints, Joints, tuple[Joints, Joints], T]:
    """Returns the new qpos and qvel, the change in qpos, both before the last step, and what was kept at the end."""
    turning = {
        i for x, at in zip(model.joints, model.position_ranges(), strict=True) if x.has_quaternion for i in at[-4:]
    }
    origin = [0.0 if i in turning else x for i, x in enumerate(qpos)]
    method = _runge_kutta if model.runge_kutta else _euler

    def step(_: Any, carry: tuple[Joints, Joints, Any, T]) -> tuple[Joints, Joints, Any, T]:
        moved, qvel, _, kept = carry

        def evaluate(change: _Change, kept: T) -> tuple[Joints, T]:
            there = _displaced(model, moved, change.travel) if model.runge_kutta else moved
            return accelerate(list(map(plus, origin, there)), change.qvel, kept)

        change, kept = method(model, evaluate, _Change([0.0] * len(qvel), qvel), kept)
        return _displaced(model, moved, change.travel), change.qvel, (moved, qvel), kept

    unmoved = [x if i in turning else 0.0 for i, x in enumerate(qpos)]
    moved, qvel, before, kept = jax.lax.fori_loop(0, num_steps, step, (unmoved, qvel, (unmoved, qvel), kept))
    return list(map(plus, origin, moved)), qvel, moved, (list(map(plus, origin, before[0])), before[1]), kept


def _euler(model: Model, evaluate: Callable[..., Any], start: _Change, kept: T) -> tuple[_Change, T]:
    acceleration, kept = evaluate(start, kept)
    return start.advanced(plus_times(start.qvel, acceleration, model.timestep), acceleration, model.timestep), kept


def _runge_kutta(model: Model, evaluate: Callable[..., Any], start: _Change, kept: T) -> tuple[_Change, T]:
    def stage(i: Scalar, carry: tuple[_Change, _Change, T]) -> tuple[_Change, _Change, T]:
        (probe, end, kept), dt = carry, model.timestep
        acceleration, kept = evaluate(probe, kept)
        velocity = _rates_of_travel(model, probe)
        reach, share = jnp.where(i < 2, dt / 2, dt), jnp.where((i == 0) | (i == 3), dt / 6, dt / 3)
        return start.advanced(velocity, acceleration, reach), end.advanced(velocity, acceleration, share), kept

    return jax.lax.fori_loop(0, 4, stage, (start, start, kept))[1:]


def _rates_of_travel(model: Model, change: _Change) -> Joints:
    """A rotation vector does not grow at the rate of the spin. MuJoCo allows for that, by Munthe-Kaas's method."""
    rates = list(change.qvel)
    for joint, dofs in zip(model.joints, model.speed_ranges(), strict=True):
        if joint.has_quaternion:
            at = slice(dofs.stop - 3, dofs.stop)
            turn, spin, series = Vec3(*change.travel[at]), Vec3(*change.qvel[at]), 0.0
            for coefficient in _COTANGENT_SERIES:
                series = series * turn.dot(turn) + coefficient
            rates[at] = spin + turn.cross(spin) * 0.5 + turn.cross(turn.cross(spin)) * series
    return rates


def _displaced(model: Model, positions: Sequence[Scalar], travel: Sequence[Scalar]) -> Joints:
    result: Joints = []
    for joint, at, dofs in zip(model.joints, model.position_ranges(), model.speed_ranges(), strict=True):
        own, by = positions[at.start : at.stop], travel[dofs.start : dofs.stop]
        if joint.has_quaternion:
            turn = Vec3(*by[-3:])
            turned = Quaternion.of(own[-4:]).after(Quaternion.about(turn.direction(X), turn.length()))
            result += [*map(plus, own[:-4], by[:-3]), *turned.numbers()]
        else:
            result += map(plus, own, by)
    return result
