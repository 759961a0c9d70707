"""Motors and servos."""

import functools
import operator
from collections.abc import Sequence

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar, dot, plus_times, times, where
from jaxenv.physics.math.vectors import clamp
from jaxenv.physics.mujoco.model import Actuator, Model, Numbers, Scales
from jaxenv.physics.mujoco.smooth.tendons import Path
from jaxenv.physics.mujoco.smooth.tree import Tree

_LARGEST_CONTROL = 1e10


def usable_controls(model: Model, controls: Sequence[Scalar]) -> list[Scalar]:
    """As in MuJoCo, one control that is NaN or absurdly large sets them all to zero."""
    if model.clamps_controls:
        controls = [clamp(x, motor.lowest, motor.highest) for motor, x in zip(model.motors, controls, strict=True)]
    are_sound = functools.reduce(operator.and_, (jnp.abs(x) <= _LARGEST_CONTROL for x in controls), True)
    return [jnp.where(are_sound, x, 0) for x in controls]


class Motors:
    """In one pose, under the controls that `usable_controls` gives."""

    def __init__(
        self,
        tree: Tree,
        scales: Scales,
        tendons: Sequence[Path],
        qpos: Sequence[Scalar],
        qvel: Sequence[Scalar],
        controls: Sequence[Scalar],
    ) -> None:
        self._tree, self._motors, self._scales = tree, tree.model.motors, scales.gear
        self.paths = [_path(tree, motor, tendons, qpos, qvel) for motor in self._motors]
        self._forces = list(map(_force, self._motors, self.paths, controls))

    def force(self, i: int) -> Scalar:
        return times(self._scales[i], self._forces[i])

    def on_tendon(self, tendon: int) -> Scalar:
        own = [i for i, motor in enumerate(self._motors) if motor.tendon == tendon]
        return dot((self._motors[i].gears[0] for i in own), map(self.force, own))

    def on_joints(self) -> list[Scalar]:
        """For each degree of freedom."""
        forces: list[Scalar] = [0.0] * self._tree.model.num_dofs()
        for path, scale, force in zip(self.paths, self._scales, self._forces, strict=True):
            forces = plus_times(forces, [times(x, scale) for x in path.gradient], force)
        for link in self._tree.links:
            forces[link.dofs.start] = _within(forces[link.dofs.start], link.joint.force_range)
        return forces

    def with_dampings(self, dampings: list[Scalar]) -> list[Scalar]:
        """Adds how much servos resist each joint's speed. One at its force limit, or at its joint's, does not."""
        on_joints = self.on_joints()
        for motor, path, scale, force in zip(self._motors, self.paths, self._scales, self._forces, strict=True):
            is_free = _is_inside(force, motor.force_range)
            if motor.joint is not None:
                link = self._tree.links[motor.joint]
                is_free &= _is_inside(on_joints[link.dofs.start], link.joint.force_range)
            damping = where(is_free, times(-motor.bias[2], scale), 0.0)
            dampings = plus_times(dampings, [times(x, x) for x in path.gradient], damping)
        return dampings


def _path(tree: Tree, motor: Actuator, tendons: Sequence[Path], qpos: Sequence[Scalar], qvel: Sequence[Scalar]) -> Path:
    if motor.joint is None:
        (gear,), tendon = motor.gears, tendons[motor.tendon or 0]
        return Path(times(gear, tendon.length), times(gear, tendon.speed), [times(gear, x) for x in tendon.gradient])
    link, gradient = tree.links[motor.joint], [0.0] * len(qvel)
    gradient[link.dofs.start : link.dofs.stop] = motor.gears
    length = 0.0 if link.joint.has_quaternion else times(motor.gears[0], qpos[link.positions.start])
    return Path(length, dot(gradient, qvel), list(gradient))


def _force(motor: Actuator, path: Path, control: Scalar) -> Scalar:
    return _within(dot((motor.gain, *motor.bias), (control, 1.0, path.length, path.speed)), motor.force_range)


def _within(force: Scalar, bounds: Numbers | None) -> Scalar:
    return force if bounds is None else clamp(force, *bounds)


def _is_inside(force: Scalar, bounds: Numbers | None) -> Scalar:
    return True if bounds is None else (force > bounds[0]) & (force < bounds[1])
