"""The engine as a task holds it."""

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
from jaxenv.kernels import lanewise
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.mujoco.collision.pairs import Contacts, Pairs
from jaxenv.physics.mujoco.constraint.floor import touches_floor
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
    """`max_contacts` is how many contacts between bodies it has room for. None is the usual number."""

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
        """`extras` names the optional fields that are wanted. Each takes time to write out."""
        if "sensors" in extras and self.model.runge_kutta:  # MuJoCo reads them in the first of the four stages.
            others = [name for name in extras if name != "sensors"]
            end = self.simulate([*others, "earlier_qpos", "earlier_qvel"], scales, qpos, qvel, controls, steps)
            return end._replace(sensors=self.sense(scales, end.earlier_qpos, end.earlier_qvel, controls))
        wanted = ("qpos", "qvel", "status", *extras)
        static = self.model, self.capacity, steps, wanted
        results = lanewise(_simulate, scales, self._invweight(scales), qpos, qvel, controls, static=static)
        return Simulated(**{name: self._unpacked(name, x) for name, x in zip(wanted, results, strict=True)})

    def sense(self, scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array) -> dict[str, jax.Array]:
        """What the sensors read in this state, by name. The model must have some."""
        arguments = scales, self._invweight(scales), qpos, qvel, controls
        return self._by_sensor(*lanewise(_sense, *arguments, static=(self.model, self.capacity)))

    def has_contacts(self, qpos: jax.Array) -> jax.Array:
        found: jax.Array = lanewise(_has_contacts, qpos, static=(self.model,))[0].unpack()
        return found

    def read(
        self, names: Sequence[str], scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, wrenches: Any
    ) -> dict[str, jax.Array]:
        """Those of MuJoCo's arrays, for a pose in which contacts apply the `wrenches` of `Simulated`, or None."""
        wrenches = jnp.zeros((len(self.model.bodies), 6)) if wrenches is None else wrenches
        shapes = shapes_of_readings(self.model)
        readings = {name: jnp.zeros(shapes[name]) for name in names if not math.prod(shapes[name])}
        if wanted := tuple(name for name in names if name not in readings):
            results = lanewise(take_readings, scales, qpos, qvel, controls, wrenches, static=(self.model, wanted))
            readings |= {name: x.values.reshape(shapes[name]) for name, x in zip(wanted, results, strict=True)}
        return readings

    @property
    def _most_contacts(self) -> int:
        firsts = [self.model.geoms[pair.first].kind for pair in self.model.body_pairs()]
        return sum(2 if first == "capsule" else 1 for first in firsts) + len(list(two_body_limits(tree_of(self.model))))

    def _invweight(self, scales: Scales) -> Any:
        """A kernel of its own, which runs once for all instances that share their scales."""
        return lanewise(invweights, scales, static=(self.model,))[0]

    def _unpacked(self, name: str, result: Any) -> Any:
        if name == "status":
            return result.unpack().astype(jnp.int32)
        if name == "sensors":
            return self._by_sensor(result)
        return result.values if name == "contact_wrenches" else result.values[:, 0]

    def _by_sensor(self, result: Any) -> dict[str, jax.Array]:
        sensors = simulated_sensors(self.model)
        ends = itertools.accumulate(sensor.size for sensor in sensors)
        return {x.name: result.values[end - x.size : end, 0] for x, end in zip(sensors, ends, strict=True)}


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
    wrenches = solver.contact_wrenches(last) if "contact_wrenches" in wanted else None
    sensors = _sensed(model, scales, controls, solver, last) if "sensors" in wanted else None
    status = _status(solver, last, [*qpos, *qvel, *last.qacc])
    parts: list[Any] = [qpos, qvel, status, moved, last.qpos, last.qvel, last.limit_forces, wrenches, sensors, *earlier]
    return tuple(getattr(Simulated(*parts), name) for name in wanted)


def _status(solver: Solver, last: Evaluation, numbers: Joints) -> Scalar:
    """As a float, since each result of the kernel is one."""
    is_in_range = functools.reduce(operator.and_, (jnp.abs(x) <= _LARGEST_VALUE for x in numbers))
    return worst(
        Status.NOT_CONVERGED.where(last.gave_up),
        Status.DIVERGED.where(~is_in_range),
        Status.CONTACT_OVERFLOW.where(solver.overflowed(last)),
    ).astype(float)


def _sense(
    model: Model, capacity: int, scales: Scales, invweight: InvWeights, qpos: Joints, qvel: Joints, controls: Joints
) -> tuple[Joints]:
    solver = Solver(tree_of(model), capacity, scales, invweight, controls)
    last = solver.start(qpos, qvel)
    if sensors_need_forces(model):
        _, last = solver.accelerate(qpos, qvel, last)
    return (_sensed(model, scales, controls, solver, last),)


def _sensed(model: Model, scales: Scales, controls: Joints, solver: Solver, last: Evaluation) -> Joints:
    pose = Pose(model, scales, last.qpos, last.qvel)
    outcome = Outcome(last.qacc, functools.partial(solver.sum_over_pushes, last))
    return read_sensors(pose, pose.motors(controls), outcome)


def _has_contacts(model: Model, qpos: Joints) -> tuple[Any]:
    tree = tree_of(model)
    frames, pairs = link_frames(tree, qpos), Pairs(tree)
    _, contacts = pairs.collide(frames, pairs.start(), Contacts.with_room_for(1))
    return ((contacts.size > 0) | touches_floor(tree, frames),)
