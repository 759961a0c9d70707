"""Time stepping, by the semi-implicit method of `mj_Euler` or the fourth-order one of `mj_RungeKutta`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.kernels.records import repeat
from jaxenv.physics.math.scalars import Scalar, is_known, plus, plus_times
from jaxenv.physics.math.space import Quaternion, Vec3
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.smooth.activations import Activations

Joints = list[Scalar]
T = TypeVar("T")  # What one evaluation of the dynamics hands to the next.
Accelerate = Callable[[Joints, Joints, T, Joints], tuple[Joints, T]]  # From qpos, qvel and act to qacc.

# (1 - x/2 cot(x/2)) / x^2 as a series in x^2, from the highest power.
_COTANGENT_SERIES = (691 / 1307674368000, 1 / 47900160, 1 / 1209600, 1 / 30240, 1 / 720, 1 / 12)


class State(NamedTuple):
    qpos: Joints
    qvel: Joints
    act: Joints


class Integrated(NamedTuple):
    end: State
    moved: Joints  # The change in qpos.
    earlier: State  # Before the last step.
    lagging_act: Joints  # At the last evaluation.
    last: Any  # That evaluation.


class _Stage(NamedTuple):
    """A state within a step, or its rate of change."""

    displacement: Joints  # Since the step began, for each degree of freedom. That of a quaternion is a rotation vector.
    qvel: Joints
    act: Joints

    def advanced(self, rates: "_Stage", time: Scalar) -> "_Stage":
        return _Stage(*(plus_times(own, rate, time) for own, rate in zip(self, rates, strict=True)))


def integrate(
    model: Model, num_steps: Scalar, accelerate: Accelerate[T], activations: Activations, start: State, last: T
) -> Integrated:
    turning = {
        i for x, at in zip(model.joints, model.position_ranges(), strict=True) if x.has_quaternion for i in at[-4:]
    }
    origin = [0.0 if i in turning else x for i, x in enumerate(start.qpos)]
    method = _runge_kutta if model.runge_kutta else _euler

    def placed(state: State) -> State:
        return state._replace(qpos=list(map(plus, origin, state.qpos)))

    def step(_: Any, carry: tuple[State, State, Any]) -> tuple[State, State, Any]:
        """Its states have the change in qpos in place of qpos."""
        before, _, lagging = carry

        def evaluate(stage: _Stage, lagging: tuple[Joints, T]) -> tuple[Joints, Joints, tuple[Joints, T]]:
            there = displaced(model, before.qpos, stage.displacement) if model.runge_kutta else before.qpos
            qacc, last = accelerate(list(map(plus, origin, there)), stage.qvel, lagging[1], stage.act)
            return qacc, activations.rates(stage.act), (stage.act, last)

        start = _Stage([0.0] * len(before.qvel), before.qvel, before.act)
        end, act_dot, lagging = method(model, evaluate, start, lagging)
        act = activations.advanced(before.act, act_dot, placed(before).qpos) if before.act else []
        return State(displaced(model, before.qpos, end.displacement), end.qvel, act), before, lagging

    unmoved = State([x if i in turning else 0.0 for i, x in enumerate(start.qpos)], start.qvel, list(start.act))
    loop: Any = functools.partial(jax.lax.fori_loop, 0) if is_known(num_steps) else repeat
    end, earlier, lagging = loop(num_steps, step, (unmoved, unmoved, (unmoved.act, last)))
    return Integrated(placed(end), end.qpos, placed(earlier), *lagging)


def _euler(model: Model, evaluate: Callable[..., Any], start: _Stage, last: T) -> tuple[_Stage, Joints, T]:
    """Take the step `qvel += h qacc`, and then `qpos += h qvel` with the new qvel. Return it with `act_dot`."""
    qacc, act_dot, last = evaluate(start, last)
    rates = _Stage(plus_times(start.qvel, qacc, model.timestep), qacc, act_dot)
    return start.advanced(rates, model.timestep), act_dot, last


def _runge_kutta(model: Model, evaluate: Callable[..., Any], start: _Stage, last: T) -> tuple[_Stage, Joints, T]:
    """Return the step with the mean `act_dot`, to which MuJoCo then applies each actuator's own rule."""

    def stage(i: Scalar, carry: tuple[_Stage, _Stage, T]) -> tuple[_Stage, _Stage, T]:
        (probe, end, last), dt = carry, model.timestep
        qacc, act_dot, last = evaluate(probe, last)
        rates = _Stage(_displacement_rates(model, probe), qacc, act_dot)
        reach, weight = jnp.where(i < 2, dt / 2, dt), jnp.where((i == 0) | (i == 3), dt / 6, dt / 3)
        return start.advanced(rates, reach), end.advanced(rates, weight), last

    _, end, last = jax.lax.fori_loop(0, 4, stage, (start, start._replace(act=[0.0] * len(start.act)), last))
    return end, [x / model.timestep for x in end.act], last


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


def displaced(model: Model, positions: Sequence[Scalar], displacement: Sequence[Scalar]) -> Joints:
    """Return the positions after a displacement, as `mj_integratePos` does."""
    result: Joints = []
    for joint, at, dofs in zip(model.joints, model.position_ranges(), model.speed_ranges(), strict=True):
        own, by = positions[at.start : at.stop], displacement[dofs.start : dofs.stop]
        if joint.has_quaternion:
            turned = Quaternion.of(own[-4:]).after(Quaternion.by(Vec3(*by[-3:])))
            result += [*map(plus, own[:-4], by[:-3]), *turned.numbers()]
        else:
            result += map(plus, own, by)
    return result
