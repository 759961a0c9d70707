"""Walker2d, as Gymnasium defines it."""

from typing import ClassVar

from jaxenv.mujoco import built_in_model

from .locomotion import UprightLocomotion


class Walker2d(UprightLocomotion):
    """Walk forward on two legs.

    Observation: `qpos` without the position along the track, and `qvel` clipped to 10.
    Action: The torques of six joints.
    Reward: The forward speed plus `healthy_reward`, less `ctrl_cost_weight` times the squared action.
    End: The torso's height or angle leaves its healthy range.
    """

    xml_file = built_in_model("walker2d_v5.xml")
    free_camera: ClassVar = {"distance": 4.0, "lookat": (0.0, 0.0, 1.15), "elevation": -20.0}
