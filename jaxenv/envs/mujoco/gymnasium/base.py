"""What Gymnasium's MuJoCo tasks share."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import check_fields, field, kernel, ops
from jaxenv.mujoco import MujocoEnv, Staging
from jaxenv.spaces import Box


class GymnasiumTask(MujocoEnv):
    default_camera_config: Any = field(default=None, static=True, kw_only=True)  # Only so that it is refused clearly.

    max_episode_steps = 1000
    free_camera: ClassVar = {}

    def __check_init__(self) -> None:
        check_fields(self)
        if missing := [name for name in type(self).readings if name not in self.readings]:
            raise ValueError(f"{type(self).__name__} needs the readings {missing}. Add them to those that you want.")
        if self.default_camera_config is not None:
            raise ValueError(
                "jaxenv takes no default_camera_config. Leave it out. camera=-1 chooses the free camera, and "
                "camera_azimuth, camera_elevation and camera_distance place it."
            )

    def staging(self, state: Any) -> Staging:
        return Staging(lags=True)

    @kernel  # XLA takes seconds to compile the normal draws.
    def _noisy_start(self, key: jax.Array, scale: float, normal_speeds: bool = False) -> tuple[jax.Array, jax.Array]:
        position_noise, speed_noise = ops.uniform(key, (2, len(self.init_qpos)), -1, 1)
        speed_noise = speed_noise[: len(self.init_qvel)]
        if normal_speeds:
            speed_noise = ops.normal_from(speed_noise)
        return self.init_qpos + scale * position_noise, scale * speed_noise


class PlanarTask(GymnasiumTask):
    """A task whose own model moves in a plane. It keeps no readings."""

    readings = ()
    max_contacts = "max"


def unfit_model(needs: str) -> ValueError:
    return ValueError(
        f"This task needs the model in xml_file to have {needs}. Edit the model, or write a task for it on "
        "jaxenv.mujoco.MujocoEnv."
    )


def sum_of_squares(values: ArrayLike) -> jax.Array:
    return jnp.sum(jnp.square(jnp.asarray(values, float)))


def unbounded(size: int) -> Box:
    return Box(-np.inf, np.inf, (size,), np.float64)
