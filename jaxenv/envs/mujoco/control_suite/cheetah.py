"""dm_control's cheetah."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.envs.mujoco.control_suite.base import TORSO_VELOCITY, ControlTask, Shapes
from jaxenv.envs.mujoco.control_suite.rewards import ramp, short_of
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import BuiltIn
from jaxenv.physics.math.scalars import Scalar

_RUN_SPEED = 10.0
_STEPS_TO_SETTLE = 200


class Cheetah(ControlTask):
    """Run forward on two legs.

    Observation: `qpos` without the position along the track, and `qvel`.
    Action: The torques of six joints.
    Reward: The forward speed as a share of 10 m/s, from 0 to 1.
    """

    xml_file = BuiltIn("dm_control/cheetah.xml")
    camera_distance = 2.8
    _time_limit = 10.0
    _sensors = TORSO_VELOCITY

    @property
    def _shapes(self) -> Shapes:
        nq, nv = self._sizes
        return {"position": (nq - 1,), "velocity": (nv,)}

    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        return scene.qpos[1:], scene.qvel

    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar:
        return ramp(short_of(scene.center_velocity("torso").x / _RUN_SPEED, 1))

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        if any(joint.kind == "free" for joint in self._model.joints):
            yield "no free joint"

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        is_limited = np.array([joint.span is not None for joint in self._model.joints])
        qpos, qvel = self._checked_joints(
            jnp.where(is_limited, self._random_joints(key), self.init_qpos), self.init_qvel
        )
        idle = jnp.zeros(len(self._model.motors))
        return self._engine.simulate((), self._scales(), qpos, qvel, idle, _STEPS_TO_SETTLE)[:2]
