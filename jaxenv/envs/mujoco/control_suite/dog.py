"""dm_control's dog."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv import field, kernel, ops
from jaxenv.mujoco import Kinematics, Staging, built_in_model

from . import needs
from .base import ControlState, ControlTask, Shapes, check_move_speed
from .rewards import bell, ramp, reciprocal, short_of, uprightness
from .starts import heading, normals
from .vectors import gyro_and_velocimeter, in_axes, motion_at, norm

_STAND_SHARE = 0.9  # Of the heights in the reference pose.
_UPRIGHT = math.cos(math.radians(30))
_BITE_MARGIN = 2.0  # In metres.
_TRUNK, _ALONG_THE_SPINE = ("torso", "pelvis"), ("skull", "torso", "pelvis")
_FLOOR_FOR_RUNNING = 135  # That of the built-in model.
_PAWS, _ANKLES = ("palm_L", "palm_R", "sole_L", "sole_R"), ("foot_L", "foot_R", "hand_L", "hand_R")


class _Dog(ControlTask):
    readings = ("sensors",)
    max_contacts = 128  # A dog that has curled up can have over 40.
    _control_timestep = 0.015
    _has_act = True
    _sensors: ClassVar = {
        "velocimeter": "velocimeter of head",
        "gyro": "gyro of head",
        "torso_linvel": "subtreelinvel of torso",
    }
    _free_joints: ClassVar = ["root"]

    def reset(self, key: jax.Array) -> tuple[ControlState, Any]:
        qpos, qvel, act = self._draw(key)
        return self.reset_to(qpos, qvel, act=act)

    @property
    def _shapes(self) -> Shapes:
        return {
            "joint_angles": (len(self._hinges),),
            "joint_velocites": (len(self._hinges),),  # dm_control spells it so.
            "torso_pelvis_height": (2,),
            "z_projection": (9,),
            "torso_com_velocity": (3,),
            "inertial_sensors": (9,),
            "foot_forces": (12,),
            "touch_sensors": (4,),
            "actuator_state": (self.model_info.na,),
        }

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        spin, velocity = gyro_and_velocimeter(pose, self.model_info.site("head").bodyid, "head")
        return (
            [pose.qpos[joint.qposadr] for joint in self._hinges],
            [pose.qvel[joint.dofadr] for joint in self._hinges],
            _heights(pose),
            jnp.concatenate([pose.xmat(body)[2] for body in _ALONG_THE_SPINE]),
            _velocity(pose),
            jnp.concatenate([self.sensor(state, "accelerometer"), velocity, spin]),
            self._sensed(state, _ANKLES),
            self._sensed(state, _PAWS),
            state.physics.act,
        )

    def _standing(self, state: ControlState, pose: Kinematics) -> jax.Array:
        high = bell(short_of(_heights(pose) / (_STAND_SHARE * _heights(self.kinematics(self.init_qpos))), 1))
        upright = uprightness(jnp.array([pose.xmat(body)[2, 2] for body in _ALONG_THE_SPINE]), _UPRIGHT)
        load, weight = jnp.sum(self._sensed(state, _PAWS)), self._mass * self._downward_gravity
        borne = jnp.where(load >= weight, 1, ramp(0.1 * (1 - load / weight)))
        return jnp.prod(high) * jnp.prod(upright) * borne

    @property
    def _hinges(self) -> list[Any]:
        return [joint for joint in self.model_info.joints if joint.type == "hinge"]

    @property
    def _mass(self) -> jax.Array:
        """That of the torso with all that it carries, in this instance."""
        carried = [self.body_id("torso")]
        for i, body in enumerate(self.model_info.bodies):
            carried += [i] * (body.parentid in carried)
        masses = self.model_info.array("body_mass") if self.body_mass is None else self.body_mass
        return jnp.sum((jnp.asarray(masses[1:], float) * jnp.asarray(self.mass_scale))[np.array(carried) - 1])

    @property
    def _downward_gravity(self) -> Any:
        return -self.gravity_scale * (self.model_info.array("gravity") if self.gravity is None else self.gravity)[2]

    def _sensed(self, state: ControlState, names: tuple[str, ...]) -> jax.Array:
        return jnp.concatenate([self.sensor(state, name) for name in names])

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        yield from needs.of_free_joints(self.model_info, self._free_joints)
        if self.model_info.na != self.model_info.nu or not np.isfinite(self.model_info.actuator_ctrlrange).all():
            yield "a filter and a ctrlrange in each actuator"

    @kernel
    def _draw(self, key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        turn_key, speed_key, act_key = jax.random.split(key, 3)
        qpos = jnp.asarray(self.init_qpos, float).at[3:7].set(heading(ops.uniform(turn_key, (), 0, 2 * math.pi)))
        qvel = jnp.zeros(self.model_info.nv).at[np.array([0, 1, 5])].set(2 * normals(speed_key, 3))
        low, high = self.model_info.actuator_ctrlrange.T
        return qpos, qvel, low + (high - low) * ops.uniform(act_key, low.shape)


class Dog(_Dog):
    """Stay on four feet after a shove, and move forward at `move_speed`, in m/s. At a speed of 0, just stand.

    Observation: The joints' angles and velocities, the trunk's heights, tilts and velocity, the head's inertial
        sensors, the forces in the feet and on the paws, and the actuators' states.
    Action: The inputs of 38 filtered motors. Some bend a whole stretch of the spine, the neck or the tail.
    Reward: A product of how high and upright the dog is, and how much of its weight is on its paws. Four fifths of it
        hang on the speed, which may be up to twice `move_speed`.
    """

    move_speed: float = field(default=0.0, static=True)

    xml_file = built_in_model("dm_control/dog.xml")

    def __check_init__(self) -> None:
        check_move_speed(self.move_speed)

    def staging(self, state: ControlState) -> Staging:
        """dm_control's floor reaches as far as the dog should get, and no less far than a walk."""
        reach = 15 * max(self.move_speed, 1.0)
        return Staging(geom_size={"floor": (reach, reach)} if self._has_floor_of(_FLOOR_FOR_RUNNING) else {})

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        if not (wanted := self.move_speed):
            return self._standing(state, pose)
        speed = _velocity(pose)[0]
        moving = ramp((short_of(speed, wanted) + short_of(2 * wanted, speed)) / max(1.0, wanted))
        return self._standing(state, pose) * (4 * moving + 1) / 5


class DogFetch(_Dog):
    """Catch a thrown ball, and bring it to the middle of an arena.

    Observation: That of standing, with the ball's place and velocity and the target's place, as the head sees them.
    Action: That of standing.
    Reward: That of standing, times how near the mouth is to the ball, and how near the ball to the target. The mouth
        need not be near a ball that has arrived.
    """

    xml_file = built_in_model("dm_control/dog_fetch.xml")
    _free_joints: ClassVar = ["root", "ball_root"]

    @property
    def _shapes(self) -> Shapes:
        return super()._shapes | {"ball_state": (6,), "target_position": (3,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        head, axes, ball = pose.site_xpos("head"), pose.site_xmat("head"), pose.geom_xpos("ball")
        _, of_head = motion_at(pose, self.model_info.site("head").bodyid, head)
        _, of_ball = motion_at(pose, self.model_info.geom("ball").bodyid, ball)
        seen = jnp.concatenate([in_axes(axes, ball - head), in_axes(axes, of_ball - of_head)])
        return *super()._parts(state, pose), seen, in_axes(axes, pose.geom_xpos("target") - head)

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        ball, radius = pose.geom_xpos("ball"), self._radius_of("target")
        from_mouth = sum(norm(ball - pose.site_xpos(x)) for x in ("upper_bite", "lower_bite")) / 2
        from_target = norm(ball - pose.geom_xpos("target"))
        reached = (6 * reciprocal(short_of(self._size_of_site("upper_bite")[0], from_mouth) / _BITE_MARGIN) + 1) / 7
        fetched = (reciprocal(short_of(radius, from_target) / self._radius_of("floor")) + 1) / 2
        return self._standing(state, pose) * jnp.where(from_target < 2 * radius, 1, reached) * fetched

    @kernel
    def _draw(self, key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The ball is thrown up, and roughly towards the middle."""
        dog_key, throw_key, aim_key = jax.random.split(key, 3)
        (qpos, qvel, act), joint = super()._draw(dog_key), self.model_info.joint("ball_root")
        azimuth, height, speed = ops.uniform(throw_key, (3,)) * np.array([2 * math.pi, 3, 5])
        outward = jnp.array([jnp.sin(azimuth), jnp.cos(azimuth)])
        place = jnp.append(0.75 * self._radius_of("floor") * outward, 0.05)
        upward = jnp.sqrt(2 * self._downward_gravity * height)
        velocity = jnp.append(speed * (0.05 * normals(aim_key, 2) - outward), upward)
        at, dof = joint.qposadr, joint.dofadr
        return qpos.at[at : at + 3].set(place), qvel.at[dof : dof + 3].set(velocity), act


def _heights(pose: Kinematics) -> jax.Array:
    return jnp.array([pose.xpos(body)[2] for body in _TRUNK])


def _velocity(pose: Kinematics) -> jax.Array:
    """That of the centre of mass, in the torso's axes."""
    return in_axes(pose.xmat("torso"), pose.subtree_linvel("torso"))
