"""dm_control's point mass."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv import kernel, ops
from jaxenv.mujoco import Kinematics, built_in_model

from .base import ControlState, ControlTask, Shapes
from .rewards import bell, gentleness, short_of
from .vectors import norm


class PointMass(ControlTask):
    """Push a ball to the middle of a table.

    Observation: `qpos` and `qvel`.
    Action: The forces along x and y.
    Reward: 1 in the target, fading quickly outside it. A large action takes up to a fifth off.
    """

    xml_file = built_in_model("dm_control/point_mass.xml")
    _time_limit = 20.0

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self.model_info.nq, self.model_info.nv
        return {"position": (nq,), "velocity": (nv,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos, pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        distance = norm(pose.geom_xpos("target") - pose.geom_xpos("pointmass"))
        return bell(short_of(1, distance / self._radius_of("target"))) * gentleness(controls)


class PointMassHard(PointMass):
    """The same, but each of the two motors pushes in a direction that is drawn for the episode and is not observed.

    Observation: `qpos` and `qvel`.
    Action: The forces along the two directions, which are at least 26 degrees from parallel.
    Reward: That of the easy task.
    """

    _arrays_of_episodes = ("wrap_prm",)

    def reset(self, key: jax.Array) -> tuple[ControlState, Any]:
        pose_key, gain_key = jax.random.split(key)
        return self.reset_to(*self._start(pose_key), arrays={name: _directions(gain_key) for name in self._drawn})

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if len(self.model_info.tendon_limited) != 2 or self.model_info.array("wrap_prm").shape != (4,):
            yield "just two tendons, each over two joints"


@kernel
def _directions(key: jax.Array) -> jax.Array:
    """dm_control draws the second until it is far enough from the first, which leaves it uniform on two arcs."""
    turn, share, side = ops.uniform(key, (3,))
    least, first = math.acos(0.9), 2 * math.pi * turn
    second = first + jnp.where(side < 0.5, -1, 1) * (least + share * (math.pi - 2 * least))
    return jnp.array([jnp.cos(first), jnp.sin(first), jnp.cos(second), jnp.sin(second)])
