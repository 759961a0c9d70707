"""The spatial engine's step."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.kernels import lanewise
from jaxenv.physics.mujoco.integration import Joints, Simulated, integrate
from jaxenv.physics.mujoco.model import Model, Scales
from jaxenv.physics.mujoco.spatial.couplings import limited_balls, rows_in_a_contact
from jaxenv.physics.mujoco.spatial.mobility import Mobilities, mobilities
from jaxenv.physics.mujoco.spatial.readings import shapes_of_readings, take_readings
from jaxenv.physics.mujoco.spatial.solver import Solver
from jaxenv.physics.mujoco.spatial.tree import tree_of

_USUAL_CAPACITY = 32
_FLOATS_FOR_ROWS = 5500  # Of the 8,192 that an instance may have in a kernel.


@dataclasses.dataclass(frozen=True)
class SpatialEngine:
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

    def simulate(self, scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, steps: int) -> Simulated:
        (mobility,) = lanewise(mobilities, scales, static=(self.model,))  # Once for all that share their scales.
        results = lanewise(_simulate, scales, mobility, qpos, qvel, controls, static=(self.model, self.capacity, steps))
        *vectors, wrenches, overflowed = results
        return Simulated._make([*(each.values[:, 0] for each in vectors), wrenches.values, overflowed.unpack()])

    def read(
        self, names: Sequence[str], scales: Scales, qpos: jax.Array, qvel: jax.Array, controls: jax.Array, wrenches: Any
    ) -> dict[str, jax.Array]:
        """Those of MuJoCo's arrays, for a pose in which contacts apply the `wrenches` of `Simulated`."""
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
    scales: Scales,
    mobility: Mobilities,
    qpos: Joints,
    qvel: Joints,
    controls: Joints,
) -> tuple[Any, ...]:
    solver = Solver(tree_of(model), capacity, scales, mobility, controls)
    qpos, qvel, moved, last = integrate(model, steps, solver.accelerate, qpos, qvel, solver.start(qpos, qvel))
    return (
        qpos,
        qvel,
        moved,
        last.qpos,
        last.limit_forces,
        last.qvel,
        solver.contact_wrenches(last),
        solver.overflowed(last),
    )
