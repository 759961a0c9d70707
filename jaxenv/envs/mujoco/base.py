"""The base class of every task on a MuJoCo model."""

import abc
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import Env, Status, field
from jaxenv.core.arguments import check_positive, checked_count
from jaxenv.core.fields import require
from jaxenv.core.finite import is_finite
from jaxenv.core.status import worst
from jaxenv.envs.mujoco import flat_picture, picture
from jaxenv.envs.mujoco.kinematics import Kinematics
from jaxenv.envs.mujoco.model_info import ModelInfo, id_of
from jaxenv.envs.mujoco.models import BuiltIn, model_for, settled
from jaxenv.envs.mujoco.states import READINGS, MujocoState, physics_in, reporting_status
from jaxenv.physics.mujoco.model import Geom, Model, Numbers, Scales
from jaxenv.physics.mujoco.sensors import simulated_sensors
from jaxenv.physics.mujoco.step import Engine
from jaxenv.spaces import Box

_SCALE_RULES: dict[str, tuple[str, Callable[[np.ndarray], Any]]] = {
    "mass": ("positive and finite", lambda scale: (scale > 0) & (scale < np.inf)),
    **dict.fromkeys(
        ["friction", "damping"], ("finite and not negative", lambda scale: (scale >= 0) & (scale < np.inf))
    ),
    **dict.fromkeys(["gravity", "gear"], ("finite", np.isfinite)),
}
_EXTRAS = {"delta_qpos": "moved", "lagging_qpos": "lagging_qpos", "limit_forces": "limit_forces"}  # To the engine's.
_CAMERA_FIELDS = "camera_azimuth", "camera_elevation", "camera_distance"
_MARKER_TYPES = "sphere", "capsule", "cylinder", "box", "ellipsoid"


class Keyframe(NamedTuple):
    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray


class Marker(NamedTuple):
    """A shape that `MujocoEnv.render_pose` adds to a picture, such as a target. Its fields are those of a geom in MJCF.

    Attributes:
        type: "sphere", "capsule", "cylinder", "box" or "ellipsoid".
        size: Up to three numbers.
        pos: Its place in the world. Only this field may be traced.
        quat: Its orientation, with w first.
        rgba: Its colour.
    """

    type: str
    size: Numbers
    pos: Any
    quat: Numbers = (1.0, 0.0, 0.0, 0.0)
    rgba: Numbers = (0.8, 0.25, 0.25, 1.0)


class MujocoEnv(Env):
    """A task on a MuJoCo model. A subclass gives `observation_space`, `reset`, `step` and `observe`.

    If the physics diverges, its solver does not converge, or it has more contacts between bodies than `max_contacts`,
    the step is truncated, and its `status` says why.

    Attributes:
        xml_file: The path of the model, which is read once, or what `load_model` or `built_in_model` gives.
        frame_skip: The physics steps in one env step.
        gravity_scale: A factor on gravity.
        mass_scale: A factor on mass and inertia: one number, or one for each body but the world.
        friction_scale: The same for the geoms' friction. Only a single number scales the world's floor too.
        damping_scale: One number, or one for each joint.
        gear_scale: A factor on the force of each motor or servo: one number, or one for each.
        max_contacts: How many contacts between bodies there is room for. The default is 32, if so many fit, and "max"
            is as many as fit.
        readings: Which of `MujocoState`'s readings are computed. Fewer are faster.
        camera_azimuth: The direction in which the camera looks, in degrees from the x axis.
        camera_elevation: The same from the horizon, and negative for a view from above.
        camera_distance: In metres. The default fits the model in.
        flat_view: A class attribute. With a `FlatView`, `render` draws a model that stays in the x-z or the x-y plane
            flat, as long as the camera's fields have the class's defaults.
    """

    xml_file: Any = field(static=True, kw_only=True)
    frame_skip: int = field(default=1, kw_only=True)
    gravity_scale: float = field(default=1.0, kw_only=True)
    mass_scale: float = field(default=1.0, kw_only=True)
    friction_scale: float = field(default=1.0, kw_only=True)
    damping_scale: float = field(default=1.0, kw_only=True)
    gear_scale: float = field(default=1.0, kw_only=True)
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)
    max_contacts: int | str | None = field(default=None, static=True, kw_only=True)
    readings: tuple[str, ...] = field(default=READINGS, static=True, kw_only=True)
    camera_azimuth: float = field(default=115.0, static=True, kw_only=True)
    camera_elevation: float = field(default=-14.0, static=True, kw_only=True)
    camera_distance: float | None = field(default=None, static=True, kw_only=True)

    flat_view: ClassVar[flat_picture.FlatView | None] = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        author = next(base for base in cls.__mro__ if "step" in vars(base))
        if author is cls or (author is not Env and not issubclass(author, MujocoEnv)):  # That is a mixin.
            cls.step = reporting_status(cls.step)  # type: ignore[method-assign]

    def _settle_defaults(self, given: Collection[str]) -> None:
        super()._settle_defaults(given)
        takes_bare_names = any(isinstance(vars(cls).get("xml_file"), BuiltIn) for cls in type(self).__mro__)
        vars(self)["xml_file"] = settled(self.xml_file, takes_bare_names)
        vars(self).update(self.defaults_from_model(given))

    def __check_init__(self) -> None:
        checked_count("frame_skip", self.frame_skip)
        for name, shape in self._scale_shapes()._asdict().items():
            value = getattr(self, f"{name}_scale")
            if np.shape(value) not in ((), shape):
                raise ValueError(f"{name}_scale must be one number or have shape {shape}, but has {np.shape(value)}.")
            require(self, [f"{name}_scale"], *_SCALE_RULES[name])
        _check_names("readings", self.readings, READINGS)
        if self.camera_distance is not None:
            check_positive("camera_distance", self.camera_distance)
        most = Engine(self._model).largest_capacity
        if self.max_contacts not in (None, "max") and checked_count("max_contacts", self.max_contacts) > most:
            raise ValueError(f"max_contacts can be at most {most} for this model, but is {self.max_contacts}.")

    @abc.abstractmethod
    def observe(self, state: Any) -> Any:
        """The observation of a state."""

    def defaults_from_model(self, given: Collection[str]) -> dict[str, Any]:
        """Override this to set fields, such as `frame_skip`, from the model. It runs once, when the env is made.

        `given` names the fields that the caller has set. `replace` sets them all. Read only static fields here, since
        `per_env` and `randomize` change the others later.
        """
        return {}

    def scale_factors(self) -> dict[str, Any]:
        """The five `*_scale` fields by name. The physics takes them from here, so an override can derive them."""
        return {f"{name}_scale": getattr(self, f"{name}_scale") for name in Scales._fields}

    @property
    def model_info(self) -> ModelInfo:
        """The facts of the model, such as its masses, joint ranges and geom sizes."""
        return ModelInfo(self._model)

    @property
    def dt(self) -> float:
        """The seconds in one env step."""
        return self._model.timestep * self.frame_skip

    @property
    def render_fps(self) -> int:  # type: ignore[override]
        return max(1, round(1 / self.dt))

    @property
    def init_qpos(self) -> np.ndarray:
        """The reference pose."""
        return np.concatenate([joint.reference for joint in self._model.joints])

    @property
    def init_qvel(self) -> np.ndarray:
        """Zeros, one for each degree of freedom."""
        return np.zeros(self._model.num_dofs())

    @property
    def action_space(self) -> Box:
        return Box(*self.model_info.actuator_ctrlrange.T)

    def keyframe(self, name: str) -> Keyframe:
        """One of the model's keyframes, as a named tuple of `qpos`, `qvel` and `ctrl`."""
        _, *arrays = self._model.keyframes[id_of("keyframe", name, self._model.keyframes)]
        return Keyframe(*map(np.array, arrays))

    def body_id(self, name: str) -> int:
        """The row of a body in the state's readings."""
        return id_of("body", name, self._model.bodies)

    def site_id(self, name: str) -> int:
        """The row of a site in `site_xpos`."""
        return id_of("site", name, self._model.sites)

    def state_at(self, qpos: ArrayLike, qvel: ArrayLike) -> MujocoState:
        """The physics at these joint positions and velocities, with idle motors, as after `mj_forward`."""
        qpos, qvel = self._checked_joints(qpos, qvel)
        at_rest = self._scales(), qpos, qvel, self._idle_controls()
        sensors = self._engine.sense(*at_rest) if self._has_sensors else None
        arrays = self._engine.read(self._array_readings, *at_rest, wrenches=None)
        status = Status.DIVERGED.where(~is_finite((qpos, qvel)))  # So it varies as they do in a user's `shard_map`.
        return MujocoState(qpos, qvel, status, sensors=sensors, **arrays)

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[MujocoState, jax.Array]:
        """Like `reset`, to these joint positions and velocities. If your state holds more, build it on `state_at`."""
        state = self.state_at(qpos, qvel)
        return state, self.observe(state)

    def simulate(self, state: MujocoState, action: jax.Array, *, steps: int | None = None) -> MujocoState:
        """Hold the action for `frame_skip` physics steps, or for `steps` of them."""
        return self.simulate_with(state, action, (), steps=steps)[0]

    def simulate_with(
        self, state: MujocoState, action: jax.Array, extras: Sequence[str], *, steps: int | None = None
    ) -> tuple[MujocoState, dict[str, jax.Array]]:
        """`simulate`, and also the `extras` by name. Unlike readings, they take no room in the state.

        - "delta_qpos" is the change in `qpos`, which keeps its precision far from the origin. For a quaternion, it is
          the new one.
        - "lagging_qpos" is where the dynamics were last evaluated. MuJoCo's positions after a step are of this pose.
        - "limit_forces" is what the limits of hinges and slides applied there, as in `limit_forces`.
        """
        _check_names("extras", extras, _EXTRAS)
        steps = self.frame_skip if steps is None else checked_count("steps", steps)
        scales, controls = self._scales(), self.action_space.conform(action, "action")
        wanted = [_EXTRAS[name] for name in extras] + ["lagging_qpos", "lagging_qvel"] * bool(self._array_readings)
        wanted += ["contact_wrenches"] * ("cfrc_ext" in self.readings) + ["sensors"] * self._has_sensors
        end = self._engine.simulate(list(dict.fromkeys(wanted)), scales, state.qpos, state.qvel, controls, steps)
        last = end.lagging_qpos, end.lagging_qvel, controls, end.contact_wrenches
        arrays = self._engine.read(self._array_readings, scales, *last)
        state = MujocoState(end.qpos, end.qvel, worst(state.status, end.status), sensors=end.sensors, **arrays)
        return state, {name: getattr(end, _EXTRAS[name]) for name in extras}

    def kinematics(self, qpos: ArrayLike, qvel: ArrayLike | None = None) -> Kinematics:
        """The places and velocities of the model's parts, by name. Without `qvel`, the model is at rest."""
        joints = self._checked_joints(qpos, self.init_qvel if qvel is None else qvel)
        return Kinematics(self._model, self._scales(), *joints)

    def has_contacts(self, qpos: ArrayLike) -> jax.Array:
        """Whether any geoms collide in this pose, which is MuJoCo's `data.ncon > 0`."""
        return self._engine.has_contacts(self._checked_joints(qpos, self.init_qvel)[0])

    def limit_forces(self, state: MujocoState) -> jax.Array:
        """The force of the limits of hinges and slides on each degree of freedom, in this state with idle motors."""
        euler = Engine(self._model._replace(runge_kutta=False), self._engine.max_contacts)  # It evaluates at the start.
        end = euler.simulate(["limit_forces"], self._scales(), state.qpos, state.qvel, self._idle_controls(), 1)
        forces: jax.Array = end.limit_forces
        return forces

    def sensor(self, state: Any, name: str) -> jax.Array:
        """What a sensor of the model reads. It is a vector, as `data.sensor(name).data` is in MuJoCo."""
        if refusal := self._model.sensors[id_of("sensor", name, self._model.sensors)].refusal:
            raise ValueError(f"The sensor {name!r} cannot be read, since {refusal}.")
        if (sensors := physics_in(state)[0].sensors) is None:
            raise ValueError(f"To read the sensor {name!r}, add 'sensors' to the env's readings.")
        reading: jax.Array = sensors[name]
        return reading

    def render(self, state: Any) -> jax.Array:
        qpos = physics_in(state)[0].qpos
        has_usual_camera = all(getattr(self, name) == getattr(type(self), name) for name in _CAMERA_FIELDS)
        if self.flat_view and has_usual_camera and flat_picture.is_planar(self._model):
            return flat_picture.draw(self._model, qpos, self.flat_view, self.render_size)
        return self.render_pose(qpos)

    def render_pose(
        self,
        qpos: ArrayLike,
        *,
        marker: Marker | None = None,
        hide: Collection[str] = (),
        lookat: Numbers | None = None,
    ) -> jax.Array:
        """A picture in three dimensions, for a `render` of your own.

        `hide` names geoms to leave out. `lookat` is a point that the camera looks at, in place of following the robot.
        """
        qpos, _ = self._checked_joints(qpos, self.init_qvel)
        hidden = {id_of("geom", name, self._model.geoms) for name in hide}
        geoms = [geom for i, geom in enumerate(self._model.geoms) if i not in hidden]
        shift = None
        if marker is not None:
            geoms, shift = [*geoms, _geom_at_origin(marker)], jnp.asarray(marker.pos, float)
        center = None if lookat is None else tuple(map(float, lookat))
        camera = picture.Camera(self.camera_azimuth, self.camera_elevation, self.camera_distance, center)
        return picture.draw(self._model._replace(geoms=tuple(geoms)), qpos, camera, self.render_size, shift)

    @property
    def _model(self) -> Model:
        return model_for(self.xml_file)

    @property
    def _engine(self) -> Engine:
        room = self.max_contacts
        return Engine(self._model, Engine(self._model).largest_capacity if isinstance(room, str) else room)

    @property
    def _array_readings(self) -> list[str]:
        return [name for name in self.readings if name != "sensors"]

    @property
    def _has_sensors(self) -> bool:
        return "sensors" in self.readings and bool(simulated_sensors(self._model))

    def _idle_controls(self) -> jax.Array:
        return jnp.zeros(len(self._model.actuators))

    def _scale_shapes(self) -> Scales:
        model = self._model
        bodies, joints, actuators = ((len(x),) for x in (model.bodies[1:], model.joints, model.actuators))
        return Scales(gravity=(), mass=bodies, friction=bodies, damping=joints, gear=actuators)

    def _scales(self) -> Scales:
        factors, shapes = self.scale_factors(), self._scale_shapes()._asdict().items()
        scales = Scales(*(jnp.broadcast_to(factors[f"{name}_scale"], shape) for name, shape in shapes))
        friction = factors["friction_scale"]
        of_world = 1.0 if np.ndim(friction) else friction  # One number scales the floor too.
        return scales._replace(friction=jnp.append(of_world, scales.friction))

    def _checked_joints(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[jax.Array, jax.Array]:
        qpos, qvel = jnp.asarray(qpos, float), jnp.asarray(qvel, float)
        for name, values, like in (("qpos", qpos, self.init_qpos), ("qvel", qvel, self.init_qvel)):
            if values.shape != like.shape:
                raise ValueError(f"{name} must have shape {like.shape}, but has shape {values.shape}.")
        return qpos, qvel


def _check_names(argument: str, names: Sequence[str], known: Collection[str]) -> None:
    if wrong := [names] if isinstance(names, str) else [name for name in names if name not in known]:
        raise ValueError(f"{argument} must be a tuple of names from {list(known)}, but has {wrong[0]!r}.")


def _geom_at_origin(marker: Marker) -> Geom:
    if marker.type not in _MARKER_TYPES or np.shape(marker.pos) != (3,):
        raise ValueError(f"A marker needs a type from {_MARKER_TYPES} and three numbers as pos, but is {marker}.")
    size, quat, rgba = (tuple(map(float, x)) for x in ((*marker.size, 0, 0)[:3], marker.quat, marker.rgba))
    return Geom("", marker.type, 0, (0.0, 0.0, 0.0), quat, size, rgba)
