"""A legged robot on the ground. This is the part of a walking task that needs more than `jaxenv.mujoco` offers."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import field
from jaxenv.envs.mujoco.base import MujocoEnv
from jaxenv.envs.mujoco.kinematics import Kinematics
from jaxenv.envs.mujoco.models import built_in_model, model_for
from jaxenv.envs.mujoco.pictures.looks import outdoors, plain_visuals, shape_of
from jaxenv.envs.mujoco.states import MujocoState
from jaxenv.envs.mujoco.walking import ground
from jaxenv.envs.mujoco.walking.robot import Foot, Robot, depth
from jaxenv.envs.mujoco.walking.scene import Scene, build_scene
from jaxenv.envs.mujoco.walking.shapes import read_robot
from jaxenv.physics.mujoco.model import Model, Visuals
from jaxenv.spaces import Box

_PHYSICS = "jaxenv", "mujoco"


class Motion(NamedTuple):
    """How a robot moves. Vectors are in the trunk's axes, which point forward, left and up in the standing pose.

    Attributes:
        velocity: The trunk's velocity.
        spin: Its angular velocity.
        up: The world's z axis.
        sag: How far the trunk is below its standing height above the ground.
        angles: Those of the legs' actuated joints, from the standing pose.
        speeds: Their rates of change.
        clearances: The height of each foot's lowest point above the ground.
        strides: How far each foot is forward, to the left and up from its place in the standing pose.
        slips: Each foot's velocity along the world's x and y axes.
    """

    velocity: jax.Array
    spin: jax.Array
    up: jax.Array
    sag: jax.Array
    angles: jax.Array
    speeds: jax.Array
    clearances: jax.Array
    strides: jax.Array
    slips: jax.Array


class LeggedEnv(MujocoEnv):
    """It simulates the robot of `xml_file` on ground of its own, which only the feet touch."""

    xml_file: Any = field(default=built_in_model("unitree/go1.xml"), static=True, kw_only=True)
    readings: tuple[str, ...] = field(default=(), static=True, kw_only=True)
    standing_pose: str | None = field(default=None, static=True, kw_only=True)
    feet: tuple[str, ...] | None = field(default=None, static=True, kw_only=True)
    roughness: float = field(default=0.0, static=True, kw_only=True)
    physics: str = field(default="jaxenv", kw_only=True)

    _load_model = staticmethod(read_robot)

    def __check_init__(self) -> None:
        if self.physics not in _PHYSICS:
            raise ValueError(f"physics must be one of {_PHYSICS}, but is {self.physics!r}.")
        if self.physics == "mujoco" and self.readings:
            raise ValueError("With physics='mujoco', the state has no readings. Leave readings empty.")

    @property
    def robot(self) -> Robot:
        """What the task has found of the robot: its standing `qpos` and `height`, its `feet` and its `legs`.

        `joint_names` and `standing_angles` have an entry for each entry of an action.
        """
        return copy.deepcopy(self._scene.robot)  # JAX would remember the precision in which it first met an array.

    def mujoco_model(self) -> Any:
        """The model that the task simulates, as a new `mujoco.MjModel`, before anything varies it."""
        from jaxenv.envs.mujoco.walking.in_mujoco import to_mujoco

        return to_mujoco(self._model)

    def controls(self, angles: jax.Array) -> jax.Array:
        """The controls with which the legs' servos aim at these angles from the standing pose. The others hold it."""
        standing = jnp.asarray(self.keyframe("standing").ctrl)
        return standing.at[self.robot.legs].add(np.array(self._scene.controls_a_radian) * angles)

    def on_the_ground(self, qpos: jax.Array) -> jax.Array:
        """The same pose, raised or lowered so that its lowest foot touches the ground."""
        return qpos.at[2].add(-self.motion(qpos, self.init_qvel).clearances.min())

    def trunk_axes(self, qpos: jax.Array) -> jax.Array:
        """A matrix whose columns are the trunk's forward, left and up."""
        return _product(self.kinematics(qpos).xmat(self._model.joints[0].body), self.robot.axes.T)

    def motion(self, qpos: jax.Array, qvel: Any) -> Motion:
        """How the robot moves at these joint positions and velocities."""
        robot, pose = self.robot, self.kinematics(qpos, qvel)
        axes = self.trunk_axes(qpos)
        clearances, centers, velocities = map(jnp.stack, zip(*(self._foot(pose, x) for x in robot.feet), strict=True))
        strides = _product(centers - qpos[None, :3], axes) - np.array([foot.place for foot in robot.feet])
        return Motion(
            velocity=_product(pose.qvel[None, :3], axes)[0],
            spin=_product(pose.qvel[None, 3:6], robot.axes.T)[0],
            up=axes[2],
            sag=robot.height - qpos[2] + ground.height_at(self.roughness, qpos),
            angles=(qpos - robot.qpos)[robot.qposadr],
            speeds=pose.qvel[robot.dofadr],
            clearances=clearances,
            strides=strides,
            slips=velocities[:, :2],
        )

    def drive(self, state: MujocoState, angles: jax.Array) -> MujocoState:
        """The state after the legs' servos have aimed at these angles for a step."""
        if self.roughness:
            state = state._replace(qpos=ground.in_the_middle(state.qpos))
        return (self._simulate_in_mujoco if self.physics == "mujoco" else self.simulate)(state, self.controls(angles))

    def _simulate_in_mujoco(self, state: MujocoState, controls: jax.Array) -> MujocoState:
        from jaxenv.envs.mujoco.walking.in_mujoco import simulator

        return simulator(self._model).simulate(self, state, controls)

    def _foot(self, pose: Kinematics, foot: Foot) -> Sequence[jax.Array]:
        """Its clearance, its centre and the velocity of that."""
        geoms, centers = [self._model.geoms[i] for i in foot.geoms], list(map(pose.geom_xpos, foot.geoms))
        clearances = [
            center[2] - depth(geom.kind, geom.size, pose.geom_xmat(i)[2]) - ground.height_at(self.roughness, center)
            for i, geom, center in zip(foot.geoms, geoms, centers, strict=True)
        ]
        center, twist = jnp.stack(centers).mean(axis=0), pose.object_velocity(geoms[0].body)
        return jnp.stack(clearances).min(), center, twist[3:] + jnp.cross(twist[:3], center - pose.xpos(geoms[0].body))

    def _checked_controls(self, action: Any) -> jax.Array:
        """`simulate` takes the controls of all actuators, though an action has only those of the legs."""
        return Box(-np.inf, np.inf, (self.model_info.nu,), jnp.result_type(float)).conform(action, "controls")

    @property
    def _scene(self) -> Scene:
        return self._scene_of(model_for(self.xml_file))

    @property
    def _visuals(self) -> Visuals:
        model = self._scene_of(self._source).model
        if model.visuals is None:
            return plain_visuals(model)
        geoms = shape_of(model, model.geoms[0]), *model.visuals.geoms[1:]  # The ground may have become rough.
        return outdoors(model, dataclasses.replace(model.visuals, geoms=geoms))

    def _scene_of(self, source: Model) -> Scene:
        if not 0 <= self.roughness < np.inf:
            raise ValueError(f"roughness must be a height in metres, zero or more, but is {self.roughness}.")
        if isinstance(self.feet, str):
            raise TypeError(f"feet must be a tuple of the names of geoms, but is {self.feet!r}.")
        feet = None if self.feet is None else tuple(self.feet)
        return build_scene(source, self.standing_pose, feet, self.roughness)

    @property
    def _model(self) -> Model:
        return self._scene.model


def _product(a: jax.Array, b: Any) -> jax.Array:
    """Of two matrices. The precision of `a @ b` would depend on the back end."""
    return (a[:, :, None] * b[None]).sum(axis=1)
