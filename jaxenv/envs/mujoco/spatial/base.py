"""What the tasks in three dimensions share."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.arguments import check_positive, checked_count
from jaxenv.core.status import worst
from jaxenv.core.struct import field
from jaxenv.envs.mujoco import picture
from jaxenv.envs.mujoco.base import GymnasiumTask, ModelEnv, number_of
from jaxenv.envs.mujoco.states import first_status, observed, physics_in
from jaxenv.physics.mujoco.sensors import simulated_sensors
from jaxenv.physics.mujoco.step import Engine


class MujocoState(NamedTuple):
    """Joint positions and velocities, and the *readings* that MuJoCo's data has under the same names.

    As in MuJoCo, the readings after a step are those of its last evaluation of the dynamics, and body 0 is the world. A
    reading that the env's `readings` leaves out is None.

    Attributes:
        status: The `jaxenv.Status` of the physics since the reset. The env's step reports it.
        xpos: Each body's origin.
        xquat: Each body's orientation, with w first.
        xmat: The same as a matrix.
        xipos: Each body's centre of mass.
        subtree_com: That of each body with all that it carries.
        site_xpos: Each site's position.
        cvel: Each body's spin and velocity, in the world's axes, about the centre of mass of its whole robot.
        cinert: Each body's inertia about that point.
        cfrc_ext: The torque and the force of each body's contacts and spatial tendons, about that point. After a
            reset, contacts and limits are left out.
        qfrc_actuator: The motors' force on each degree of freedom.
        ten_length: Each tendon's length.
        ten_velocity: Its rate of change.
        sensors: What the model's sensors read, by name. `MujocoEnv.sensor` looks one up.
    """

    qpos: jax.Array
    qvel: jax.Array
    status: Any = np.int32(0)
    xpos: Any = None
    xquat: Any = None
    xmat: Any = None
    xipos: Any = None
    subtree_com: Any = None
    site_xpos: Any = None
    cvel: Any = None
    cinert: Any = None
    cfrc_ext: Any = None
    qfrc_actuator: Any = None
    ten_length: Any = None
    ten_velocity: Any = None
    sensors: Any = None


_READINGS = MujocoState._fields[3:]


class MujocoEnv(ModelEnv):
    """A task on a MuJoCo model. A subclass gives `observation_space`, `reset`, `step` and `observe`.

    If the physics diverges, its solver does not converge, or it has more contacts between bodies than `max_contacts`,
    the step is truncated, and its `status` says why.

    Attributes:
        xml_file: The path of the model, which is read once, or what `load_model` gives.
        frame_skip: The physics steps in one env step.
        gravity_scale: A factor on gravity.
        mass_scale: A factor on mass and inertia: one number, or one for each body but the world.
        friction_scale: The same for the geoms' friction. Only a single number scales the world's floor too.
        damping_scale: One number, or one for each joint.
        gear_scale: A factor on the force of each motor or servo: one number, or one for each.
        max_contacts: How many contacts between bodies there is room for. The default is 32, if so many fit.
        readings: Which of `MujocoState`'s readings are computed. Fewer are faster.
        camera_azimuth: The direction in which the camera looks, in degrees from the x axis.
        camera_elevation: The same from the horizon, and negative for a view from above.
        camera_distance: In metres. The default fits the model in.
    """

    max_contacts: int | None = field(default=None, static=True, kw_only=True)
    readings: tuple[str, ...] = field(default=_READINGS, static=True, kw_only=True)
    camera_azimuth: float = field(default=115.0, static=True, kw_only=True)
    camera_elevation: float = field(default=-14.0, static=True, kw_only=True)
    camera_distance: float | None = field(default=None, static=True, kw_only=True)

    _state_type = MujocoState

    def __check_init__(self) -> None:
        known = list(_READINGS)
        for name in [self.readings] if isinstance(self.readings, str) else self.readings:
            if name not in known or isinstance(self.readings, str):
                raise ValueError(f"readings must be a tuple of names from {known}, but has {name!r}.")
        if self.camera_distance is not None:
            check_positive("camera_distance", self.camera_distance)
        most = self._engine.largest_capacity
        if self.max_contacts is not None and checked_count("max_contacts", self.max_contacts) > most:
            raise ValueError(f"max_contacts can be at most {most} for this model, but is {self.max_contacts}.")

    @abc.abstractmethod
    def observe(self, state: MujocoState) -> jax.Array:
        """The observation of a state."""

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[MujocoState, jax.Array]:
        """Like `reset`, to these joint positions and velocities. `state.qpos` and `state.qvel` read them back."""
        state = self._state_at(*self._checked_joints(qpos, qvel))
        return state, observed(self, state)

    def simulate(self, state: MujocoState, action: jax.Array) -> MujocoState:
        """Hold the action for `frame_skip` physics steps."""
        scales, controls = self._scales(), self._controls(action)
        extras = ["lagging_qpos", "lagging_qvel"] * bool(self._arrays)
        extras += ["contact_wrenches"] * ("cfrc_ext" in self.readings) + ["sensors"] * self._senses
        end = self._engine.simulate(extras, scales, state.qpos, state.qvel, controls, self.frame_skip)
        last = end.lagging_qpos, end.lagging_qvel, controls, end.contact_wrenches
        arrays = self._engine.read(self._arrays, scales, *last)
        return MujocoState(end.qpos, end.qvel, worst(state.status, end.status), sensors=end.sensors, **arrays)

    def sensor(self, state: MujocoState, name: str) -> jax.Array:
        """What a sensor of the model reads. It is a vector, as `data.sensor(name).data` is in MuJoCo."""
        if refusal := self._model.sensors[number_of("sensor", name, self._model.sensors)].refusal:
            raise ValueError(f"The sensor {name!r} cannot be read, since {refusal}.")
        if (sensors := physics_in(state, MujocoState)[0].sensors) is None:
            raise ValueError(f"To read the sensor {name!r}, add 'sensors' to the env's readings.")
        reading: jax.Array = sensors[name]
        return reading

    def body_id(self, name: str) -> int:
        """The row of a body in the state's readings."""
        return number_of("body", name, self._model.bodies)

    def site_id(self, name: str) -> int:
        """The row of a site in `site_xpos`."""
        return number_of("site", name, self._model.sites)

    def render(self, state: MujocoState) -> jax.Array:
        return picture.draw(self._model, physics_in(state, MujocoState)[0].qpos, self._camera, self.render_size)

    @property
    def _camera(self) -> picture.Camera:
        return picture.Camera(self.camera_azimuth, self.camera_elevation, self.camera_distance)

    @property
    def _engine(self) -> Engine:
        return Engine(self._model, self.max_contacts)

    @property
    def _arrays(self) -> list[str]:
        return [name for name in self.readings if name != "sensors"]

    @property
    def _senses(self) -> bool:
        return "sensors" in self.readings and bool(simulated_sensors(self._model))

    def _state_at(self, qpos: jax.Array, qvel: jax.Array) -> MujocoState:
        at_rest = self._scales(), qpos, qvel, jnp.zeros(len(self._model.motors))
        sensors = self._engine.sense(*at_rest) if self._senses else None
        arrays = self._engine.read(self._arrays, *at_rest, wrenches=None)
        return MujocoState(qpos, qvel, first_status(qpos, qvel), sensors=sensors, **arrays)


class SpatialGymnasiumTask(GymnasiumTask, MujocoEnv):
    def __check_init__(self) -> None:
        check_own_readings(self)


def check_own_readings(env: MujocoEnv) -> None:
    if missing := [name for name in type(env).readings if name not in env.readings]:
        raise ValueError(f"{type(env).__name__} needs the readings {missing}. Add them to those that you want.")
