"""dm_control's quadruped."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import TimeStep, check_fields, field, kernel, ops
from jaxenv.mujoco import Kinematics, Staging, built_in_model

from . import needs
from .base import ControlState, ControlTask, Shapes
from .rewards import ramp, short_of, uprightness
from .starts import first_accepted, heading, normals
from .terrain import bumpy_bowl
from .vectors import gyro_and_velocimeter, in_axes, norm, normalized

_LIFT = 0.01  # In metres, at each try for a height without contacts.
_HAIR = 1e-6  # An upright robot's toes clear the floor at a whole number of lifts, so rounding must not decide.
_ESCAPE_TILT = math.cos(math.radians(20))
_FLOOR_FOR_RUNNING = 100  # That of the built-in model.


class _Quadruped(ControlTask):
    default_camera = 2  # DrQ-v2's and Dreamer's. Camera 0 is so far off that the robot has only a few pixels.
    readings = ("sensors",)
    _control_timestep = 0.02
    _has_act = True
    _sensors: ClassVar = {"imu_gyro": "gyro of torso", "velocimeter": "velocimeter of torso"}
    _free_joints: ClassVar = ["root"]

    @property
    def _shapes(self) -> Shapes:
        own = {"egocentric_state": (2 * len(self._hinges) + self.model_info.na,), "torso_velocity": (3,)}
        return {**own, "torso_upright": (), "imu": (6,), "force_torque": (3 * len(self._of_types("force", "torque")),)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        angles, speeds = [pose.qpos[x.qposadr] for x in self._hinges], [pose.qvel[x.dofadr] for x in self._hinges]
        spin, velocity = self._motion(pose)
        imu = jnp.concatenate([self.sensor(state, "imu_accel"), spin])
        wrenches = jnp.concatenate([self.sensor(state, name) for name in self._of_types("force", "torque")])
        return [*angles, *speeds, *state.physics.act], velocity, _upright(pose), imu, jnp.arcsinh(wrenches)

    @property
    def _hinges(self) -> list[Any]:
        return [joint for joint in self.model_info.joints if joint.type == "hinge"]

    def _of_types(self, *types: str) -> list[str]:
        return [sensor.name for sensor in self.model_info.sensors if sensor.type in types]

    def _motion(self, pose: Kinematics) -> list[jax.Array]:
        return gyro_and_velocimeter(pose, self.model_info.site("torso").bodyid, "torso")

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        yield from needs.of_free_joints(self.model_info, self._free_joints)
        if self._of_types("accelerometer", "gyro") not in (["imu_accel"], ["imu_accel", "imu_gyro"]):
            yield "no accelerometer and gyro but imu_accel and imu_gyro, in that order"

    def _turned_at_random(self, key: jax.Array) -> jax.Array:
        return self._just_above_the_ground(jnp.zeros(2), normalized(normals(key, 4)))

    def _just_above_the_ground(self, place: jax.Array, turn: jax.Array) -> jax.Array:
        def lifted(times: jax.Array, _: Any) -> jax.Array:
            return jnp.concatenate([place, (_HAIR + _LIFT * times.astype(float))[None], turn, self.init_qpos[7:]])

        qpos: jax.Array = first_accepted(lifted, self.has_contacts)
        return qpos


class Quadruped(_Quadruped):
    """Get onto four feet from any side, and move forward at `move_speed`, in m/s.

    Observation: The joints' angles and velocities, the actuators' states, the torso's velocity and tilt, its inertial
        sensors, and the forces and torques at the toes.
    Action: The targets of 12 filtered servos, which turn, lift and extend each leg.
    Reward: How upright the torso is, times a factor from a half at rest to 1 at the speed.
    """

    move_speed: float = field(default=0.5, static=True)

    xml_file = built_in_model("dm_control/quadruped.xml")

    def __check_init__(self) -> None:
        check_fields(self, positive=["move_speed"])

    def staging(self, state: ControlState) -> Staging:
        """dm_control's floor reaches as far as the robot should get, and no less far than a walk."""
        if not self._has_floor_of(_FLOOR_FOR_RUNNING):
            return Staging()
        reach = 20 * max(self.move_speed, 0.5)
        return Staging(geom_size={"floor": (reach, reach)}, extent=reach / 5)

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        return uprightness(_upright(pose), 1) * ramp(short_of(self._motion(pose)[1][0] / self.move_speed, 1) / 2)

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._turned_at_random(key), self.init_qvel


class QuadrupedEscape(_Quadruped):
    """Climb out of a bumpy bowl, which is drawn for each episode.

    Observation: That of walking, with the vector to the bowl's middle, and 20 rangefinders.
    Action: That of walking.
    Reward: How upright the torso is, times its distance from the middle as a share of 30 m.
    """

    xml_file = built_in_model("dm_control/quadruped_escape.xml")
    _arrays_of_episodes = ("hfield_data",)

    def reset(self, key: jax.Array) -> tuple[ControlState, Any]:
        turn_key, terrain_key = jax.random.split(key)
        arrays = {name: bumpy_bowl(terrain_key, self._num_rows, self._radius).ravel() for name in self._drawn}
        return self.reset_to(self._with(arrays)._turned_at_random(turn_key), self.init_qvel, arrays=arrays)

    def observe(self, state: ControlState) -> Any:
        return super().observe(state) | self._ranges(state)

    def step(self, key: jax.Array, state: ControlState, action: jax.Array) -> tuple[ControlState, TimeStep]:
        state, ts = super().step(key, state, action)
        return state, ts.replace(obs=ts.obs | self._ranges(state))

    def staging(self, state: ControlState) -> Staging:
        return Staging(hfield_data=(state.arrays or {}).get("hfield_data"))

    @property
    def _num_rows(self) -> int:
        return math.isqrt(self.model_info.array("hfield_data").size)

    @property
    def _radius(self) -> float:
        return self._radius_of("terrain")

    @property
    def _rangefinders(self) -> list[str]:
        return [site.name for site in self.model_info.sites if site.name.startswith("rf_")]

    @property
    def _shapes(self) -> Shapes:
        return super()._shapes | {"origin": (3,), "rangefinder": (len(self._rangefinders),)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        """Rays have a kernel of their own, so `_ranges` fills in the last."""
        origin = -in_axes(pose.xmat("torso"), pose.xpos("torso"))
        return *super()._parts(state, pose), origin, np.zeros(len(self._rangefinders))

    def _ranges(self, state: ControlState) -> dict[str, jax.Array]:
        qpos = state.physics.qpos
        distances = self._with(state.arrays).ray(qpos, *self._rays(qpos), bodyexclude="torso")
        return {"rangefinder": jnp.where(distances < 0, 1, jnp.tanh(distances))}

    @jax.jit(inline=True)
    @kernel
    def _rays(self, qpos: jax.Array) -> tuple[jax.Array, jax.Array]:
        pose, sites = self.kinematics(qpos), self._rangefinders
        return jnp.stack([pose.site_xpos(x) for x in sites]), jnp.stack([pose.site_xmat(x)[:, 2] for x in sites])

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        escaped = jnp.minimum(norm(pose.site_xpos("workspace")) / self._radius, 1)
        return uprightness(_upright(pose), _ESCAPE_TILT) * escaped

    def _unmet_needs(self) -> Iterator[str]:
        yield from super()._unmet_needs()
        model = self.model_info
        if [x.name for x in model.geoms if x.type == "hfield"] != ["terrain"]:
            yield "just one height field, on the geom terrain"
        elif self._num_rows**2 != model.array("hfield_data").size:
            yield "as many rows as columns in its height field"
        sensed = [x.objname if x.is_plain else None for x in model.sensors if x.type == "rangefinder"]
        carriers = {model.site(name).bodyid for name in self._rangefinders}
        if sensed not in ([], self._rangefinders) or carriers != {self.body_id("torso")}:
            yield "one plain rangefinder for each site whose name begins with rf_, in their order and on the torso"


class QuadrupedFetch(_Quadruped):
    """Run to a ball that rolls about an arena, and bring it to the middle.

    Observation: That of walking, with the ball's place, velocity and spin, and the vector to the target.
    Action: That of walking.
    Reward: A product of how upright the torso is and how near the ball. Half of it hangs on the ball's nearness to the
        target.
    """

    xml_file = built_in_model("dm_control/quadruped_fetch.xml")
    _free_joints: ClassVar = ["root", "ball_root"]

    @property
    def _shapes(self) -> Shapes:
        return super()._shapes | {"ball_state": (9,), "target_position": (3,)}

    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        torso, axes, twist = pose.xpos("torso"), pose.xmat("torso"), pose.qvel[self._ball.dofadr :][:6]
        ball = [in_axes(axes, x) for x in (pose.xpos("ball") - torso, twist[:3] - pose.qvel[:3], twist[3:])]
        return *super()._parts(state, pose), jnp.concatenate(ball), in_axes(axes, pose.site_xpos("target") - torso)

    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array:
        def nearness(site: str, slack: float) -> jax.Array:
            distance = norm((pose.site_xpos(site) - pose.xpos("ball"))[:2])
            return ramp(short_of(self._size_of_site(site)[0] + slack, distance) / diagonal)

        diagonal = math.sqrt(2) * self._radius_of("floor")
        reached, fetched = nearness("workspace", self._radius_of("ball")), nearness("target", 0)
        return uprightness(_upright(pose), 1) * reached * (1 + fetched) / 2

    @property
    def _ball(self) -> Any:
        return self.model_info.joint("ball_root")

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        place_key, turn_key, speed_key = jax.random.split(key, 3)
        place, ball = 0.9 * self._radius_of("floor") * ops.uniform(place_key, (2, 2), -1, 1)
        qpos = self._just_above_the_ground(place, heading(ops.uniform(turn_key, (), 0, 2 * math.pi)))
        at, dof = self._ball.qposadr, self._ball.dofadr
        qvel = jnp.zeros(self.model_info.nv).at[dof : dof + 2].set(5 * normals(speed_key, 2))
        return qpos.at[at : at + 3].set(jnp.append(ball, 2)), qvel


def _upright(pose: Kinematics) -> jax.Array:
    return pose.xmat("torso")[2, 2]
