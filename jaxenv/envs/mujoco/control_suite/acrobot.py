"""dm_control's acrobot."""

from typing import Any, ClassVar

from jaxenv.envs.mujoco.control_suite.base import ControlTask, Shapes, disc
from jaxenv.envs.mujoco.control_suite.rewards import bell, short_of
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.mujoco.model import Geom


class Acrobot(ControlTask):
    """Swing two links, with a motor only at the elbow, until the tip is at a target overhead.

    Observation: The sines and the cosines of both links' angles, and `qvel`.
    Action: The torque at the elbow.
    Reward: 1 with the tip in the target. It fades with the distance outside, or is 0 there with `sparse`.
    """

    sparse: bool = False

    xml_file = BuiltIn("dm_control/acrobot.xml")
    camera_distance = 8.0
    _camera_center = (0.0, 0.0, 2.0)
    _time_limit = 10.0
    _joints: ClassVar = {"shoulder": "hinge", "elbow": "hinge"}
    _starts_within_limits = False

    @property
    def _shapes(self) -> Shapes:
        return {"orientations": (4,), "velocity": (2,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        upper, lower = (scene.body_axes(name).z for name in ("upper_arm", "lower_arm"))
        return [upper.x, lower.x, upper.z, lower.z], scene.qvel

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        gap = short_of(self._target_size[0], (scene.site_place("target") - scene.site_place("tip")).length())
        return gap == 0 if self.sparse else bell(gap)

    def _markers(self) -> tuple[Geom, ...]:
        x, y, z = self._model.sites[self.site_id("target")].position
        return (disc(self._target_size[0], (x, y + 0.1, z), upright=True),)
