"""MuJoCo's top-level functions, such as mj_step and mj_forward, each as a kernel for one model."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.status import Status, worst
from jaxenv.kernels.packed import Layout, Packed, Whole
from jaxenv.physics.kernel import as_floats, physics_kernel
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.mujoco.collision.assets import assets_of
from jaxenv.physics.mujoco.collision.world import touches_anything
from jaxenv.physics.mujoco.constraint.capacity import Capacity, capacities
from jaxenv.physics.mujoco.constraint.invweight import InvWeights, invweights
from jaxenv.physics.mujoco.constraint.solver import Evaluation, Solver
from jaxenv.physics.mujoco.inputs import Inputs, Mocap
from jaxenv.physics.mujoco.integration import Joints, State, integrate
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.parameters import Scales, Values
from jaxenv.physics.mujoco.pose import Pose
from jaxenv.physics.mujoco.readings import shapes_of_readings, take_readings
from jaxenv.physics.mujoco.sensors import Outcome, read_sensors, sensors_need_forces, simulated_sensors
from jaxenv.physics.mujoco.smooth.activations import Activations
from jaxenv.physics.mujoco.smooth.actuators import usable_controls
from jaxenv.physics.mujoco.smooth.kinematics import link_frames
from jaxenv.physics.mujoco.smooth.tree import Tree, tree_of

_FEW_DOFS = 20
_LARGEST_VALUE = 1e10  # MuJoCo's mjMAXVAL, beyond which it takes a simulation to have diverged.


class Simulated(NamedTuple):
    """What the engine gives after some steps.

    Attributes:
        qpos: The new positions.
        qvel: The new velocities.
        status: The `Status` of all the steps together.
        qacc: What the solver last found, which is the next warm start.
        moved: The change in qpos, which keeps its precision far from the origin. For a quaternion, the new one.
        lagging_qpos: Where the dynamics were last evaluated. MuJoCo's body and site positions are those of this pose.
        lagging_qvel: The velocities there.
        limit_forces: What the limits of hinges and slides applied there.
        contact_wrenches: What contacts applied to each body there, about the origin of its frame.
        sensors: What the sensors read there, by name.
        earlier_qpos: Where the last step began.
        earlier_qvel: The velocities there.
        earlier_act: The actuators' states there. This and the next two are given if the inputs have `act`.
        lagging_act: The same where the dynamics were last evaluated.
        act: The new ones.
    """

    qpos: jax.Array
    qvel: jax.Array
    status: jax.Array
    qacc: Any = None
    moved: Any = None
    lagging_qpos: Any = None
    lagging_qvel: Any = None
    limit_forces: Any = None
    contact_wrenches: Any = None
    sensors: Any = None
    earlier_qpos: Any = None
    earlier_qvel: Any = None
    earlier_act: Any = ()
    lagging_act: Any = ()
    act: Any = ()


class Variation(NamedTuple):
    """What an instance changes in the model."""

    scales: Scales
    values: Values = Values()
    pair_friction: Any = None  # For each explicit pair, in the columns that `geom_friction` has.
    invweight: InvWeights | None = None  # In place of those that mj_setConst would derive from the rest.

    def applied(self, model: Model, mocap: Mocap | None = None, soft_derivatives: bool = False) -> Tree:
        return tree_of(model).varied(self.scales, self.values, mocap, self.pair_friction, soft_derivatives)


@dataclasses.dataclass(frozen=True)
class Engine:
    """The physics of a model, for up to `max_contacts` contacts beside those with planes. None is the usual limit.

    `hfield_data` replaces the model's heights. It is no part of the variation, of which a kernel reads every number.
    """

    model: Model
    variation: Variation
    max_contacts: int | None = None
    hfield_data: Any = None
    soft_derivatives: bool = False

    def simulate(
        self, extras: Sequence[str], qpos: jax.Array, qvel: jax.Array, inputs: Inputs, steps: int
    ) -> Simulated:
        """mj_step, `steps` times. `extras` names the optional fields that are wanted. Each takes time to write out."""
        if "sensors" in extras and self.model.runge_kutta:  # MuJoCo reads them in the first of the four stages.
            others = [name for name in extras if name != "sensors"]
            end = self.simulate([*others, "earlier_qpos", "earlier_qvel"], qpos, qvel, inputs, steps)
            sensors = self.sense(end.earlier_qpos, end.earlier_qvel, inputs._replace(act=end.earlier_act))
            return end._replace(sensors=sensors)
        wanted = ("qpos", "qvel", "status", *extras, *("earlier_act", "lagging_act", "act") * bool(len(inputs.act)))
        if "sensors" in extras and self._senses_by_stepping:
            results = self._with_enough_room(_simulate, (None, wanted), qpos, qvel, inputs._replace(steps=steps))
        else:
            results = self._with_enough_room(_simulate, (steps, wanted), qpos, qvel, inputs)
        end = Simulated(**dict(zip(wanted, results, strict=True)))
        return end._replace(sensors=self._by_sensor(end.sensors)) if "sensors" in extras else end

    def sense(
        self, qpos: jax.Array, qvel: jax.Array, inputs: Inputs, extras: Sequence[str] = ("sensors",)
    ) -> dict[str, jax.Array]:
        """mj_forward's `sensordata` in this state, by name. The model must have sensors.

        `extras` are those that the caller will give to `simulate`, whose kernel may then serve here too.
        """
        if self._senses_by_stepping:
            return self.simulate(extras, qpos, qvel, inputs, steps=1).sensors  # type: ignore[no-any-return]
        return self._by_sensor(*self._with_enough_room(_sense, (), qpos, qvel, inputs, sensors_need_forces(self.model)))

    def has_contacts(self, qpos: jax.Array, mocap: Mocap | None) -> jax.Array:
        """Whether mj_kinematics and mj_collision find any contact in this pose."""
        found: jax.Array = self.run(_has_contacts, (), self.assets(), *as_floats((qpos, mocap)))
        return found

    def read(
        self, names: Sequence[str], qpos: jax.Array, qvel: jax.Array, inputs: Inputs, wrenches: Any
    ) -> dict[str, jax.Array]:
        """Those of MjData's arrays, as mj_forward and mj_rnePostConstraint fill them.

        `wrenches` is what contacts apply in this pose: the `contact_wrenches` of `Simulated`, or None.
        """
        wrenches = jnp.zeros((len(self.model.bodies), 6)) if wrenches is None else wrenches
        shapes = shapes_of_readings(self.model)
        readings = {name: jnp.zeros(shapes[name]) for name in names if not math.prod(shapes[name])}
        if wanted := tuple(name for name in names if name not in readings):
            inputs = inputs._replace(qfrc_applied=None, qacc_warmstart=None)
            results = self.run(_read, (wanted,), *as_floats((qpos, qvel, inputs, wrenches)))
            readings |= {name: x.reshape(shapes[name]) for name, x in zip(wanted, results, strict=True)}
        return readings

    def run(self, function: Callable[..., Any], static: tuple[Hashable, ...], *arguments: Any) -> Any:
        """`function(model, *static, variation, *arguments)`, as a kernel."""
        # As one array, since a GPU fills each operand that is all ones in a launch of its own.
        numbers = jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(as_floats(self.variation))])
        layout = Layout.of(jax.tree.map(lambda x: np.zeros(jnp.shape(x)).tolist(), self.variation))
        return physics_kernel(function, self.model, *static)(Packed(numbers, layout), *arguments)

    def assets(self) -> list[Whole]:
        assets = assets_of(self.model)
        if self.hfield_data is None:
            return assets
        heights = heights_of(self.model, self.hfield_data)
        return [*heights, *assets[len(heights) :]]

    @property
    def _senses_by_stepping(self) -> bool:
        """A step reads its sensors at its start. For a large model, that saves compiling the solver a second time."""
        return self.model.num_dofs() > _FEW_DOFS and sensors_need_forces(self.model) and not self.model.runge_kutta

    def _with_enough_room(
        self, function: Any, static: tuple[Any, ...], qpos: Any, qvel: Any, inputs: Inputs, may_overflow: bool = True
    ) -> Sequence[Any]:
        """The kernel's last result says whether its contacts overflowed. Such an instance is computed again."""
        constants = self.run(_set_constants, ())  # It runs once for all the instances that share their variation.
        operands = constants, self.assets(), *as_floats((qpos, qvel, inputs))
        (usual, *larger), static = capacities(self.model, self.max_contacts), (self.soft_derivatives, *static)
        results = physics_kernel(function, self.model, usual, *static)(*operands)
        for capacity in larger * may_overflow:
            again = physics_kernel(function, self.model, capacity, *static, where=results[-1], otherwise=results)
            results = again(*operands)
        return results[:-1]  # type: ignore[no-any-return]

    def _by_sensor(self, sensordata: jax.Array) -> dict[str, jax.Array]:
        sensors = simulated_sensors(self.model)
        ends = itertools.accumulate(sensor.size for sensor in sensors)
        return {x.name: sensordata[end - x.size : end] for x, end in zip(sensors, ends, strict=True)}


def heights_of(model: Model, hfield_data: Any) -> list[Whole]:
    """Each height field's part of MuJoCo's array, which has float32 in any precision."""
    ends = itertools.accumulate((math.prod(field.shape) for field in model.heightfields), initial=0)
    return [Whole(jnp.asarray(hfield_data, jnp.float32)[start:stop]) for start, stop in itertools.pairwise(ends)]


# These are the kernels, in which arrays are lists of scalars.


class _Constants(NamedTuple):
    variation: Variation
    invweight: InvWeights


def _set_constants(model: Model, variation: Variation) -> _Constants:
    """mj_setConst."""
    return _Constants(variation._replace(invweight=None), variation.invweight or invweights(variation.applied(model)))


def _simulate(
    model: Model,
    capacity: Capacity,
    soft_derivatives: bool,
    steps: int | None,
    wanted: Sequence[str],
    constants: _Constants,
    assets: Sequence[Any],
    qpos: Joints,
    qvel: Joints,
    inputs: Inputs,
) -> tuple[Any, ...]:
    tree = constants.variation.applied(model, inputs.mocap, soft_derivatives)
    solver = Solver(tree, capacity, constants.invweight, inputs, assets)
    activations, start = Activations(tree, usable_controls(model, inputs.ctrl)), State(qpos, qvel, inputs.act)
    (qpos, qvel, act), moved, earlier, lagging_act, last = integrate(
        model, steps or inputs.steps, solver.accelerate, activations, start, solver.start(qpos, qvel)
    )
    wrenches = list(map(jax.tree.leaves, solver.contact_wrenches(last))) if "contact_wrenches" in wanted else None
    sensors = _sensed(tree, assets, inputs._replace(act=lagging_act), solver, last) if "sensors" in wanted else None
    status, lagging = _status(solver, last, [*qpos, *qvel, *act, *last.qacc]), (last.qpos, last.qvel, last.limit_forces)
    parts: list[Any] = [qpos, qvel, status, last.qacc, moved, *lagging, wrenches, sensors, *earlier, lagging_act, act]
    return *(getattr(Simulated(*parts), name) for name in wanted), solver.overflowed(last)


def _status(solver: Solver, last: Evaluation, numbers: Joints) -> Scalar:
    """The faults for which MuJoCo has mj_checkPos, mj_checkVel, mj_checkAcc and its warnings."""
    is_in_range = functools.reduce(operator.and_, (jnp.abs(x) <= _LARGEST_VALUE for x in numbers))
    return worst(
        Status.NOT_CONVERGED.where(last.gave_up),
        Status.DIVERGED.where(~is_in_range),
        Status.CONTACT_OVERFLOW.where(solver.overflowed(last)),
    )


def _sense(
    model: Model,
    capacity: Capacity,
    soft_derivatives: bool,
    constants: _Constants,
    assets: Any,
    qpos: Joints,
    qvel: Joints,
    inputs: Inputs,
) -> tuple[Joints, Scalar]:
    tree = constants.variation.applied(model, inputs.mocap, soft_derivatives)
    solver = Solver(tree, capacity, constants.invweight, inputs, assets)
    last = solver.start(qpos, qvel)
    if sensors_need_forces(model):
        _, last = solver.accelerate(qpos, qvel, last, inputs.act)
    return _sensed(tree, assets, inputs, solver, last), solver.overflowed(last)


def _sensed(tree: Tree, assets: Sequence[Any], inputs: Inputs, solver: Solver, last: Evaluation) -> Joints:
    """mj_sensorPos, mj_sensorVel and mj_sensorAcc."""
    outcome = Outcome(last.qacc, functools.partial(solver.fold, last))
    return read_sensors(Pose(tree, last.qpos, last.qvel), assets, inputs, outcome)


def _has_contacts(model: Model, variation: Variation, assets: Any, qpos: Joints, mocap: Mocap | None) -> Scalar:
    tree = variation.applied(model, mocap)
    return touches_anything(tree, link_frames(tree, qpos), assets)


def _read(
    model: Model, names: Sequence[str], variation: Variation, qpos: Joints, qvel: Joints, inputs: Inputs, wrenches: Any
) -> tuple[Joints, ...]:
    pose = Pose(variation.applied(model, inputs.mocap), qpos, qvel)
    return tuple(map(jax.tree.leaves, take_readings(names, pose, inputs, wrenches)))
