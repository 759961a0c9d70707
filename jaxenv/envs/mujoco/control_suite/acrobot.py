"""dm_control's acrobot."""

from typing import Any, ClassVar

import jax

from jaxenv.mujoco import Kinematics, built_in_model

from .base import ControlState, ControlTask, Shapes
from .rewards import bell, short_of
from .vectors import norm


class Acrobot(ControlTask):
    """Swing two links, with a motor only at the elbow, until the tip is at a target overhead.

    Observation: The sines and the cosines of both links' angles, and `qvel`.
    Action: The torque at the elbow.
    Reward: 1 with the tip in the target. It fades with the distance outside, or is 0 there with `sparse`.
    """

    sparse: bool = False

    xml_file = built_in_model("dm_control/acrobot.xml")
    _time_limit = 10.0
    _joints: ClassVar = {"shoulder": "hinge", "elbow": "hinge"}
    _starts_within_limits = False

    @property
    def _shapes(self) -> Shapes:
        return {"orientations": (4,), "velocity": (2,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        upper, lower = pose.xmat("upper_arm"), pose.xmat("lower_arm")
        return [upper[0, 2], lower[0, 2], upper[2, 2], lower[2, 2]], pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        gap = short_of(self._size_of_site("target")[0], norm(pose.site_xpos("target") - pose.site_xpos("tip")))
        return gap == 0 if self.sparse else bell(gap)
