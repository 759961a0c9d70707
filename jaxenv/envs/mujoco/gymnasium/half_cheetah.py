"""HalfCheetah, as Gymnasium defines it."""

from typing import ClassVar

import jax

from jaxenv.mujoco import MujocoState, built_in_model

from .locomotion import Locomotion


class HalfCheetah(Locomotion):
    """Run forward on two legs.

    Observation: `qpos` without the position along the track, and `qvel`.
    Action: The torques of six joints.
    Reward: The forward speed, less `ctrl_cost_weight` times the squared action.
    """

    xml_file = built_in_model("half_cheetah.xml")
    free_camera: ClassVar = {"distance": 4.0}
    frame_skip = 5

    def reset(self, key: jax.Array) -> tuple[MujocoState, jax.Array]:
        return self.reset_to(*self._noisy_start(key, self.reset_noise_scale, normal_speeds=True))
