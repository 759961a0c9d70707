"""dm_control's fish."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import kernel, ops
from jaxenv.mujoco import Kinematics, Staging, built_in_model

from .base import ControlState, ControlTask, Shapes
from .rewards import bell, short_of
from .vectors import in_axes, norm, normalized

_HINGES = "tail1 tail_twist tail2 finright_roll finright_pitch finleft_roll finleft_pitch"


class Upright(ControlTask):
    """Right a fish that begins turned at random.

    Observation: The joints' angles, how upright the torso is, and `qvel`.
    Action: The targets of five servos, in the tail and the fins.
    Reward: 1 when it is upright, fading as it tilts.
    """

    xml_file = built_in_model("dm_control/fish.xml")
    _control_timestep = 0.04
    _joints = {"root": "free"} | dict.fromkeys(_HINGES.split(), "hinge")

    @property
    def _shapes(self) -> Shapes:
        return {"joint_angles": (7,), "upright": (), "velocity": (13,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos[7:], _upright(pose), pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return bell(1 - _upright(pose))

    def staging(self, state: ControlState) -> Staging:
        return Staging(hide=["target"])

    @kernel
    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        turn_key, joint_key = jax.random.split(key)
        turn = normalized(ops.normal_from(ops.uniform(turn_key, (4,), -1, 1)))
        joints = ops.uniform(joint_key, (7,), -0.2, 0.2)
        return jnp.concatenate([self.init_qpos[:3], turn, joints]), jnp.zeros(len(self.init_qvel))


class Swim(Upright):
    """Swim to a target.

    Observation: That of the upright task, with the vector from the mouth to the target.
    Action: The targets of five servos, in the tail and the fins.
    Reward: Seven eighths for nearness to the target, and one eighth for being upright.
    """

    _has_target = True

    @property
    def _shapes(self) -> Shapes:
        return {"joint_angles": (7,), "upright": (), "target": (3,), "velocity": (13,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        return pose.qpos[7:], _upright(pose), _from_mouth(state, pose), pose.qvel

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        radii = self._radius_of("mouth") + self._radius_of("target")
        arrived = bell(short_of(radii, norm(_from_mouth(state, pose))) / (2 * radii))
        return (7 * arrived + (1 + _upright(pose)) / 2) / 8

    @kernel
    def _draw_target(self, key: jax.Array) -> jax.Array:
        return ops.uniform(key, (3,), -1, 1) * np.array([0.4, 0.4, 0.1]) + np.array([0, 0, 0.2])

    def staging(self, state: ControlState) -> Staging:
        return Staging(geom_xpos={"target": state.target})


def _upright(pose: Kinematics) -> jax.Array:
    return pose.xmat("torso")[2, 2]


def _from_mouth(state: ControlState, pose: Kinematics) -> jax.Array:
    """The vector to the target, in the mouth's axes."""
    return in_axes(pose.geom_xmat("mouth"), state.target - pose.geom_xpos("mouth"))
