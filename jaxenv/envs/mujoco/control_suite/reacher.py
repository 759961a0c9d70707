"""dm_control's reacher."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv import kernel, ops
from jaxenv.core.arguments import check_positive
from jaxenv.core.struct import field
from jaxenv.envs.mujoco.control_suite.base import ControlTask, Shapes, disc
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.model import Geom

_HEIGHT = 0.01  # Of the arm and the target.


class Reacher(ControlTask):
    """Put the tip of an arm of two links on a target.

    Observation: `qpos`, the vector from the tip to the target, and `qvel`.
    Action: The torques of two joints.
    Reward: 1 while the tip touches the target.
    """

    target_radius: float = field(default=0.05, static=True)

    xml_file = BuiltIn("dm_control/reacher.xml")
    camera_elevation = -80.0
    camera_distance = 0.9
    _camera_center = (0.0, 0.0, 0.0)
    _has_target = True
    _time_limit = 20.0

    def __check_init__(self) -> None:
        check_positive("target_radius", self.target_radius)

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self._sizes
        return {"position": (nq,), "to_target": (2,), "velocity": (nv,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        return scene.qpos, _to_target(scene), scene.qvel

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        return Vec3(*_to_target(scene)).length() <= self.target_radius + self._radius_of("finger")

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        turn, share = ops.uniform(key, (2,))
        angle, radius = 2 * math.pi * turn, 0.05 + 0.15 * share
        return jnp.array([radius * jnp.sin(angle), radius * jnp.cos(angle), _HEIGHT])

    def _markers(self) -> tuple[Geom, ...]:
        return (disc(self.target_radius, (0.0, 0.0, -_HEIGHT), upright=False),)


def _to_target(scene: Scene) -> list[Scalar]:
    return list(scene.target - scene.geom_place("finger"))[:2]
