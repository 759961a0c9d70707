"""The arm in a plane that the manipulator and the stacker share."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import field
from jaxenv.mujoco import Kinematics

from . import needs
from .base import ControlState, ControlTask, Shapes

CLOSE = 0.01  # In metres.
_JOINTS = "arm_root", "arm_shoulder", "arm_elbow", "arm_wrist", "finger", "fingertip", "thumb", "thumbtip"
_TOUCHES = "palm_touch", "finger_touch", "thumb_touch", "fingertip_touch", "thumbtip_touch"


class Arm(ControlTask):
    fully_observable: bool = field(default=True, kw_only=True)

    readings = ("sensors",)
    max_contacts = 96  # A box has up to 8 with another.
    _has_target = True
    _control_timestep = 0.01

    @property
    @abc.abstractmethod
    def _props(self) -> list[str]:
        """The loose bodies. Each has joints with its name and "_x", "_y" or "_z"."""

    @property
    @abc.abstractmethod
    def _shapes_of_props(self) -> Shapes:
        """Those of the loose bodies' poses and velocities, and of the target's pose."""

    @abc.abstractmethod
    def _parts_of_props(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]: ...

    @property
    def _shapes(self) -> Shapes:
        felt: Shapes = {"arm_pos": (len(_JOINTS), 2), "arm_vel": (len(_JOINTS),), "touch": (len(_TOUCHES),)}
        return {**felt, "hand_pos": (4,), **self._shapes_of_props} if self.fully_observable else felt

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        angles, speeds = pose.qpos[self._places(_JOINTS)], pose.qvel[self._places(_JOINTS)]
        felt = jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=1), speeds, self._touches(state, *_TOUCHES)
        return (*felt, in_plane(pose, "hand"), *self._parts_of_props(state, pose)) if self.fully_observable else felt

    def _unmet_needs(self) -> Iterator[str]:
        yield from needs.of_names("joints", self.model_info.joints, [*_JOINTS, *self._joints_of_props("xzy")])
        if any(joint.type in ("free", "ball") for joint in self.model_info.joints):
            yield "only hinges and slides"
        if [sensor.name for sensor in self.model_info.sensors] != list(_TOUCHES):
            yield f"just the sensors {', '.join(_TOUCHES)}"

    def _joints_of_props(self, axes: str) -> list[str]:
        return [f"{prop}_{axis}" for prop in self._props for axis in axes]

    def _places(self, joints: Sequence[str]) -> np.ndarray:
        """In both `qpos` and `qvel`."""
        return np.array([self.model_info.joint(name).qposadr for name in joints])

    def _random_arm(self, key: jax.Array) -> jax.Array:
        """The finger mirrors the thumb, and the other joints are as in the model."""
        drawn = self._places(["thumb" if name == "finger" else name for name in _JOINTS])
        return jnp.asarray(self.init_qpos, float).at[self._places(_JOINTS)].set(self._random_joints(key)[drawn])


def in_plane(pose: Kinematics, body: str) -> jax.Array:
    """A body's x and z, and the w and y of its quaternion."""
    return jnp.concatenate([pose.xpos(body)[::2], pose.xquat(body)[::2]])
