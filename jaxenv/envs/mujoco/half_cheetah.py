"""HalfCheetah, as Gymnasium defines it."""

import jax

from jaxenv.envs.mujoco.base import PlanarState
from jaxenv.envs.mujoco.locomotion import Locomotion


class HalfCheetah(Locomotion):
    """Run forward on two legs."""

    xml_file = "half_cheetah.xml"
    frame_skip = 5

    def reset(self, key: jax.Array) -> tuple[PlanarState, jax.Array]:
        return self._reset_with_noise(key, self.reset_noise_scale, normal_speeds=True)
