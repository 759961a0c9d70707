"""MuJoCo's top-level functions, such as mj_step and mj_forward, each as a kernel for one model."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.status import Status, worst
from jaxenv.physics.kernel import as_floats, physics_kernel
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.mujoco.collision.colliders import collider_of
from jaxenv.physics.mujoco.collision.pairs import Contacts, Pairs
from jaxenv.physics.mujoco.constraint.floor_rows import touches_floor
from jaxenv.physics.mujoco.constraint.general_rows import rows_in_a_contact
from jaxenv.physics.mujoco.constraint.invweight import InvWeights, invweights
from jaxenv.physics.mujoco.constraint.solver import Evaluation, Solver
from jaxenv.physics.mujoco.constraint.two_body_limits import two_body_limits
from jaxenv.physics.mujoco.integration import Joints, integrate
from jaxenv.physics.mujoco.model import Model, Scales
from jaxenv.physics.mujoco.pose import Pose
from jaxenv.physics.mujoco.readings import shapes_of_readings, take_readings
from jaxenv.physics.mujoco.sensors import Outcome, read_sensors, sensors_need_forces, simulated_sensors
from jaxenv.physics.mujoco.smooth.kinematics import link_frames
from jaxenv.physics.mujoco.smooth.tree import tree_of

_USUAL_CAPACITY = 32
_LARGEST_VALUE = 1e10  # MuJoCo's mjMAXVAL, beyond which it takes a simulation to have diverged.
_FLOATS_FOR_ROWS = 5500  # Of the 8,192 that an instance may have in a kernel.


class Simulated(NamedTuple):
    """What the engine gives after some steps.

    Attributes:
        qpos: The new positions.
        qvel: The new velocities.
        status: The `Status` of all the steps together.
        moved: The change in qpos, which keeps its precision far from the origin. For a quaternion, the new one.
        lagging_qpos: Where the dynamics were last evaluated. MuJoCo's body and site positions are those of this pose.
        lagging_qvel: The velocities there.
        limit_forces: What the limits of hinges and slides applied there.
        contact_wrenches: What contacts applied to each body there, about the origin of its link.
        sensors: What the sensors read there, by name.
        earlier_qpos: Where the last step began.
        earlier_qvel: The velocities there.
    """

    qpos: jax.Array
    qvel: jax.Array
    status: jax.Array
    moved: Any = None
    lagging_qpos: Any = None
    lagging_qvel: Any = None
    limit_forces: Any = None
    contact_wrenches: Any = None
    sensors: Any = None
    earlier_qpos: Any = None
    earlier_qvel: Any = None


@dataclasses.dataclass(frozen=True)
class Engine:
    """The physics of a model, with room for `max_contacts` contacts between bodies. None is the usual number."""

    model: Model
    max_contacts: int | None = None

    @property
    def capacity(self) -> int:
        return min(self.max_contacts or min(_USUAL_CAPACITY, self.largest_capacity), self._most_contacts)

    @property
    def largest_capacity(self) -> int:
        return _FLOATS_FOR_ROWS // (rows_in_a_contact(self.model) * (2 * self.model.num_dofs() + 12) + 8)

    def simulate(
        self, extras: Sequence[str], scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, steps: int
    ) -> Simulated:
        """mj_step, `steps` times. `extras` names the optional fields that are wanted. Each takes time to write out."""
        if "sensors" in extras and self.model.runge_kutta:  # MuJoCo reads them in the first of the four stages.
            others = [name for name in extras if name != "sensors"]
            end = self.simulate([*others, "earlier_qpos", "earlier_qvel"], scales, qpos, qvel, controls, steps)
            return end._replace(sensors=self.sense(scales, end.earlier_qpos, end.earlier_qvel, controls))
        wanted = ("qpos", "qvel", "status", *extras)
        advance = physics_kernel(_simulate, self.model, self.capacity, steps, wanted)
        results = advance(*self._operands(scales, qpos, qvel, controls))
        end = Simulated(**dict(zip(wanted, results, strict=True)))
        return end._replace(sensors=self._by_sensor(end.sensors)) if "sensors" in extras else end

    def sense(self, scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array) -> dict[str, jax.Array]:
        """mj_forward's `sensordata` in this state, by name. The model must have sensors."""
        sense = physics_kernel(_sense, self.model, self.capacity)
        return self._by_sensor(sense(*self._operands(scales, qpos, qvel, controls)))

    def has_contacts(self, qpos: jax.Array) -> jax.Array:
        """Whether mj_kinematics and mj_collision find any contact in this pose."""
        found: jax.Array = physics_kernel(_has_contacts, self.model)(as_floats(qpos))
        return found

    def read(
        self, names: Sequence[str], scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, wrenches: Any
    ) -> dict[str, jax.Array]:
        """Those of MjData's arrays, as mj_forward and mj_rnePostConstraint fill them.

        `wrenches` is what contacts apply in this pose: the `contact_wrenches` of `Simulated`, or None.
        """
        wrenches = jnp.zeros((len(self.model.bodies), 6)) if wrenches is None else wrenches
        shapes = shapes_of_readings(self.model)
        readings = {name: jnp.zeros(shapes[name]) for name in names if not math.prod(shapes[name])}
        if wanted := tuple(name for name in names if name not in readings):
            results = physics_kernel(_read, self.model, wanted)(*as_floats((scales, qpos, qvel, controls, wrenches)))
            readings |= {name: x.reshape(shapes[name]) for name, x in zip(wanted, results, strict=True)}
        return readings

    @property
    def _most_contacts(self) -> int:
        of_pairs = sum(collider_of(self.model, pair).most_contacts for pair in self.model.body_pairs())
        return of_pairs + len(list(two_body_limits(tree_of(self.model))))

    def _operands(self, scales: Scales, *state: jax.Array) -> tuple[Any, ...]:
        """With mj_setConst's inverse weights. Their kernel runs once for all instances that share their scales."""
        scales, state = as_floats((scales, state))
        return scales, physics_kernel(invweights, self.model)(scales), *state

    def _by_sensor(self, sensordata: jax.Array) -> dict[str, jax.Array]:
        sensors = simulated_sensors(self.model)
        ends = itertools.accumulate(sensor.size for sensor in sensors)
        return {x.name: sensordata[end - x.size : end] for x, end in zip(sensors, ends, strict=True)}


# These are the kernels, in which arrays are lists of scalars.


def _simulate(
    model: Model,
    capacity: int,
    steps: int,
    wanted: Sequence[str],
    scales: Scales,
    invweight: InvWeights,
    qpos: Joints,
    qvel: Joints,
    controls: Joints,
) -> tuple[Any, ...]:
    solver = Solver(tree_of(model), capacity, scales, invweight, controls)
    qpos, qvel, moved, earlier, last = integrate(model, steps, solver.accelerate, qpos, qvel, solver.start(qpos, qvel))
    wrenches = list(map(jax.tree.leaves, solver.contact_wrenches(last))) if "contact_wrenches" in wanted else None
    sensors = _sensed(model, scales, controls, solver, last) if "sensors" in wanted else None
    status = _status(solver, last, [*qpos, *qvel, *last.qacc])
    parts: list[Any] = [qpos, qvel, status, moved, last.qpos, last.qvel, last.limit_forces, wrenches, sensors, *earlier]
    return tuple(getattr(Simulated(*parts), name) for name in wanted)


def _status(solver: Solver, last: Evaluation, numbers: Joints) -> Scalar:
    """The faults for which MuJoCo has mj_checkPos, mj_checkVel, mj_checkAcc and its warnings."""
    is_in_range = functools.reduce(operator.and_, (jnp.abs(x) <= _LARGEST_VALUE for x in numbers))
    return worst(
        Status.NOT_CONVERGED.where(last.gave_up),
        Status.DIVERGED.where(~is_in_range),
        Status.CONTACT_OVERFLOW.where(solver.overflowed(last)),
    )


def _sense(
    model: Model, capacity: int, scales: Scales, invweight: InvWeights, qpos: Joints, qvel: Joints, controls: Joints
) -> Joints:
    solver = Solver(tree_of(model), capacity, scales, invweight, controls)
    last = solver.start(qpos, qvel)
    if sensors_need_forces(model):
        _, last = solver.accelerate(qpos, qvel, last)
    return _sensed(model, scales, controls, solver, last)


def _sensed(model: Model, scales: Scales, controls: Joints, solver: Solver, last: Evaluation) -> Joints:
    """mj_sensorPos, mj_sensorVel and mj_sensorAcc."""
    pose = Pose(model, scales, last.qpos, last.qvel)
    outcome = Outcome(last.qacc, functools.partial(solver.sum_over_contacts, last))
    return read_sensors(pose, pose.actuators(controls), outcome)


def _has_contacts(model: Model, qpos: Joints) -> Scalar:
    tree = tree_of(model)
    frames = link_frames(tree, qpos)
    if not model.body_pairs():
        return jnp.asarray(touches_floor(tree, frames))
    pairs = Pairs(tree)
    _, contacts = pairs.collide(frames, pairs.start(), Contacts.with_room_for(1))
    return (contacts.size > 0) | touches_floor(tree, frames)


def _read(model: Model, names: Sequence[str], *arguments: Any) -> tuple[Joints, ...]:
    return tuple(map(jax.tree.leaves, take_readings(model, names, *arguments)))
