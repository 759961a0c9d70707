"""dm_control's cheetah."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.mujoco import Kinematics, built_in_model

from .base import TORSO_VELOCITY, ControlState, ControlTask, Shapes
from .rewards import ramp, short_of

_RUN_SPEED = 10.0
_STEPS_TO_SETTLE = 200


class Cheetah(ControlTask):
    """Run forward on two legs.

    Observation: `qpos` without the position along the track, and `qvel`.
    Action: The torques of six joints.
    Reward: The forward speed as a share of 10 m/s, from 0 to 1.
    """

    xml_file = built_in_model("dm_control/cheetah.xml")
    _time_limit = 10.0
    _sensors = TORSO_VELOCITY

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self.model_info.nq, self.model_info.nv
        return {"position": (nq - 1,), "velocity": (nv,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos[1:], pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return ramp(short_of(pose.subtree_linvel("torso")[0] / _RUN_SPEED, 1))

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if any(joint.type == "free" for joint in self.model_info.joints):
            yield "no free joint"

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        is_limited = np.array([joint.range is not None for joint in self.model_info.joints])
        dropped = self.state_at(jnp.where(is_limited, self._random_joints(key), self.init_qpos), self.init_qvel)
        settled = self.simulate(dropped, jnp.zeros(self.model_info.nu), steps=_STEPS_TO_SETTLE)
        return settled.qpos, settled.qvel
