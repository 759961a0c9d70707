"""Time stepping, by the semi-implicit method of `mj_Euler` or the fourth-order one of `mj_RungeKutta`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, plus, plus_times
from jaxenv.physics.math.space import Quaternion, Vec3, X
from jaxenv.physics.mujoco.model import Model

Joints = list[Scalar]
T = TypeVar("T")  # What one evaluation of the dynamics hands to the next.
Accelerate = Callable[[Joints, Joints, T], tuple[Joints, T]]  # From qpos and qvel to qacc.

# (1 - x/2 cot(x/2)) / x^2 as a series in x^2, from the highest power.
_COTANGENT_SERIES = (691 / 1307674368000, 1 / 47900160, 1 / 1209600, 1 / 30240, 1 / 720, 1 / 12)


class _Stage(NamedTuple):
    """A state within a step: the displacement since the step began, and the velocity."""

    displacement: Joints  # For each degree of freedom. That of a quaternion is a rotation vector.
    qvel: Joints

    def advanced(self, velocity: Joints, acceleration: Joints, time: Scalar) -> "_Stage":
        return _Stage(plus_times(self.displacement, velocity, time), plus_times(self.qvel, acceleration, time))


def integrate(
    model: Model, num_steps: int, accelerate: Accelerate[T], qpos: Joints, qvel: Joints, last: T
) -> tuple[Joints, Joints, Joints, tuple[Joints, Joints], T]:
    """Return the new qpos and qvel, the change in qpos, the two before the last step, and the last evaluation."""
    turning = {
        i for x, at in zip(model.joints, model.position_ranges(), strict=True) if x.has_quaternion for i in at[-4:]
    }
    origin = [0.0 if i in turning else x for i, x in enumerate(qpos)]
    method = _runge_kutta if model.runge_kutta else _euler

    def step(_: Any, carry: tuple[Joints, Joints, Any, T]) -> tuple[Joints, Joints, Any, T]:
        moved, qvel, _, last = carry

        def evaluate(state: _Stage, last: T) -> tuple[Joints, T]:
            there = _displaced(model, moved, state.displacement) if model.runge_kutta else moved
            return accelerate(list(map(plus, origin, there)), state.qvel, last)

        state, last = method(model, evaluate, _Stage([0.0] * len(qvel), qvel), last)
        return _displaced(model, moved, state.displacement), state.qvel, (moved, qvel), last

    unmoved = [x if i in turning else 0.0 for i, x in enumerate(qpos)]
    moved, qvel, before, last = jax.lax.fori_loop(0, num_steps, step, (unmoved, qvel, (unmoved, qvel), last))
    return list(map(plus, origin, moved)), qvel, moved, (list(map(plus, origin, before[0])), before[1]), last


def _euler(model: Model, evaluate: Callable[..., Any], start: _Stage, last: T) -> tuple[_Stage, T]:
    """Take the step `qvel += h qacc`, and then `qpos += h qvel` with the new qvel."""
    acceleration, last = evaluate(start, last)
    return start.advanced(plus_times(start.qvel, acceleration, model.timestep), acceleration, model.timestep), last


def _runge_kutta(model: Model, evaluate: Callable[..., Any], start: _Stage, last: T) -> tuple[_Stage, T]:
    def stage(i: Scalar, carry: tuple[_Stage, _Stage, T]) -> tuple[_Stage, _Stage, T]:
        (probe, end, last), dt = carry, model.timestep
        acceleration, last = evaluate(probe, last)
        velocity = _displacement_rates(model, probe)
        reach, weight = jnp.where(i < 2, dt / 2, dt), jnp.where((i == 0) | (i == 3), dt / 6, dt / 3)
        return start.advanced(velocity, acceleration, reach), end.advanced(velocity, acceleration, weight), last

    return jax.lax.fori_loop(0, 4, stage, (start, start, last))[1:]


def _displacement_rates(model: Model, state: _Stage) -> Joints:
    """Return how fast the displacement grows. For a rotation vector that is not the spin (Munthe-Kaas's method)."""
    rates = list(state.qvel)
    for joint, dofs in zip(model.joints, model.speed_ranges(), strict=True):
        if joint.has_quaternion:
            at = slice(dofs.stop - 3, dofs.stop)
            turn, spin, series = Vec3(*state.displacement[at]), Vec3(*state.qvel[at]), 0.0
            for coefficient in _COTANGENT_SERIES:
                series = series * turn.dot(turn) + coefficient
            rates[at] = spin + turn.cross(spin) * 0.5 + turn.cross(turn.cross(spin)) * series
    return rates


def _displaced(model: Model, positions: Sequence[Scalar], displacement: Sequence[Scalar]) -> Joints:
    """Return the positions after a displacement, as `mj_integratePos` does."""
    result: Joints = []
    for joint, at, dofs in zip(model.joints, model.position_ranges(), model.speed_ranges(), strict=True):
        own, by = positions[at.start : at.stop], displacement[dofs.start : dofs.stop]
        if joint.has_quaternion:
            turn = Vec3(*by[-3:])
            turned = Quaternion.of(own[-4:]).after(Quaternion.about(turn.direction(X), turn.length()))
            result += [*map(plus, own[:-4], by[:-3]), *turned.numbers()]
        else:
            result += map(plus, own, by)
    return result
