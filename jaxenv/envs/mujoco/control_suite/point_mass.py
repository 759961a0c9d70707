"""dm_control's point mass."""

from typing import Any

from jaxenv.envs.mujoco.control_suite.base import ControlTask, Shapes, disc
from jaxenv.envs.mujoco.control_suite.rewards import bell, gentleness, short_of
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.mujoco.model import Geom


class PointMass(ControlTask):
    """Push a ball to the middle of a table.

    Observation: `qpos` and `qvel`.
    Action: The forces along x and y.
    Reward: 1 in the target, fading quickly outside it. A large action takes up to a fifth off.
    """

    xml_file = BuiltIn("dm_control/point_mass.xml")
    camera_elevation = -80.0
    camera_distance = 1.05
    _camera_center = (0.0, 0.0, 0.0)
    _time_limit = 20.0

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self._sizes
        return {"position": (nq,), "velocity": (nv,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        return scene.qpos, scene.qvel

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        distance = (scene.geom_place("target") - scene.geom_place("pointmass")).length()
        return bell(short_of(1, distance / self._radius_of("target"))) * gentleness(controls)

    def _markers(self) -> tuple[Geom, ...]:
        x, y, _ = self._geom("target").position
        return (disc(self._radius_of("target"), (x, y, 0.0), upright=False),)
