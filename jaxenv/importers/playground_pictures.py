"""The pictures of a Playground task, which are those of a `MujocoEnv` on its model."""

from collections.abc import Mapping
from typing import Any, NoReturn

import jax

from jaxenv.core.spaces import Discrete
from jaxenv.core.struct import with_fields
from jaxenv.envs.mujoco.base import MujocoEnv
from jaxenv.envs.mujoco.states import MujocoState
from jaxenv.physics.mujoco.loader.visuals import read_visuals

_MOVING_THE_PICTURE = "qpos0", "body_mass", "body_ipos"


class Stage(MujocoEnv):
    """It only draws."""

    readings = ()
    observation_space = action_space = Discrete(1)  # type: ignore[assignment]

    @classmethod
    def of(cls, mj_model: Any, our_model: Any) -> "Stage":
        return cls(xml_file=our_model._physics._replace(visuals=read_visuals(mj_model)))

    def _refuse(self, *_: Any) -> NoReturn:
        raise NotImplementedError

    reset = step = observe = _refuse  # type: ignore[assignment]

    def draw(self, arrays: Mapping[str, Any], data: Any, camera: Any, size: Any, kind: str) -> jax.Array:
        """`arrays` are the instance's own of the model."""
        varied = with_fields(self, {name: arrays[name] for name in _MOVING_THE_PICTURE if name in arrays})
        state = MujocoState(data.qpos, data.qvel, mocap_pos=data.mocap_pos, mocap_quat=data.mocap_quat)
        picture: jax.Array = varied.render_camera(state, camera, size=size, kind=kind)
        return picture
