"""The engine as a task holds it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.kernels import lanewise
from jaxenv.physics.mujoco.engine.couplings import limited_balls, rows_in_a_contact
from jaxenv.physics.mujoco.engine.integration import Joints, integrate
from jaxenv.physics.mujoco.engine.mobility import Mobilities, mobilities
from jaxenv.physics.mujoco.engine.readings import shapes_of_readings, take_readings
from jaxenv.physics.mujoco.engine.solver import Solver
from jaxenv.physics.mujoco.engine.tree import tree_of
from jaxenv.physics.mujoco.model import Model, Scales

_USUAL_CAPACITY = 32
_FLOATS_FOR_ROWS = 5500  # Of the 8,192 that an instance may have in a kernel.


class Simulated(NamedTuple):
    """What the engine gives after some steps.

    Attributes:
        qpos: The new positions.
        qvel: The new velocities.
        moved: The change in qpos, which keeps its precision far from the origin. For a quaternion, the new one.
        lagging_qpos: Where the dynamics were last evaluated. MuJoCo's body and site positions are those of this pose.
        lagging_qvel: The velocities there.
        limit_forces: What the limits of hinges and slides applied there.
        contact_wrenches: What contacts applied to each body there, about the origin of its link.
        overflowed: Whether any step had more contacts than there is room for.
    """

    qpos: jax.Array
    qvel: jax.Array
    moved: Any = None
    lagging_qpos: Any = None
    lagging_qvel: Any = None
    limit_forces: Any = None
    contact_wrenches: Any = None
    overflowed: Any = False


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

    @property
    def can_overflow(self) -> bool:
        return self.capacity < self._most_contacts

    def simulate(
        self, extras: Sequence[str], scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, steps: int
    ) -> Simulated:
        """`extras` names the optional fields that are wanted. Each takes time to write out."""
        wanted = ("qpos", "qvel", *extras, *["overflowed"] * self.can_overflow)
        (mobility,) = lanewise(mobilities, scales, static=(self.model,))  # Once for all that share their scales.
        static = self.model, self.capacity, steps, wanted
        results = lanewise(_simulate, scales, mobility, qpos, qvel, controls, static=static)
        return Simulated(**{name: _unpacked(name, result) for name, result in zip(wanted, results, strict=True)})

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
        return sum(2 if first == "capsule" else 1 for first in firsts) + len(limited_balls(self.model))


def _simulate(
    model: Model,
    capacity: int,
    steps: int,
    wanted: Sequence[str],
    scales: Scales,
    mobility: Mobilities,
    qpos: Joints,
    qvel: Joints,
    controls: Joints,
) -> tuple[Any, ...]:
    solver = Solver(tree_of(model), capacity, scales, mobility, controls)
    qpos, qvel, moved, last = integrate(model, steps, solver.accelerate, qpos, qvel, solver.start(qpos, qvel))
    wrenches = solver.contact_wrenches(last) if "contact_wrenches" in wanted else None
    parts: list[Any] = [qpos, qvel, moved, last.qpos, last.qvel, last.limit_forces, wrenches, solver.overflowed(last)]
    return tuple(getattr(Simulated(*parts), name) for name in wanted)


def _unpacked(name: str, result: Any) -> Any:
    if name == "overflowed":
        return result.unpack()
    return result.values if name == "contact_wrenches" else result.values[:, 0]
