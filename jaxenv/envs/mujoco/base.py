"""The base class of every task on a MuJoCo model."""

import abc
import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import Env, Status, field
from jaxenv.core.arguments import checked_count
from jaxenv.core.finite import is_finite
from jaxenv.core.status import worst
from jaxenv.envs.mujoco import rays
from jaxenv.envs.mujoco.keyframes import Keyframe
from jaxenv.envs.mujoco.kinematics import Kinematics
from jaxenv.envs.mujoco.model_info import ModelInfo, id_of, info_with_visuals
from jaxenv.envs.mujoco.models import BuiltIn, load_model, model_for, settled
from jaxenv.envs.mujoco.pictures.arrays import VISUAL_ARRAYS, visual_array
from jaxenv.envs.mujoco.pictures.env import CameraEnv
from jaxenv.envs.mujoco.states import READINGS, MujocoState, physics_in, reporting_status
from jaxenv.envs.mujoco.variation import ARRAYS, as_arrays, check_variation, own_array, scales_from, values_from
from jaxenv.physics.mujoco.constraint.capacity import USUAL_CONTACTS, largest_limit
from jaxenv.physics.mujoco.inputs import Inputs, Mocap
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.parameters import Scales
from jaxenv.physics.mujoco.sensors import simulated_sensors
from jaxenv.physics.mujoco.step import Engine, Variation
from jaxenv.spaces import Box

_EXTRAS = {"delta_qpos": "moved", "lagging_qpos": "lagging_qpos", "limit_forces": "limit_forces"}  # To the engine's.


class MujocoEnv(CameraEnv):
    """A task on a MuJoCo model. A subclass gives `observation_space`, `reset`, `step` and `observe`.

    If the physics diverges, its solver does not converge, or it has more contacts than `max_contacts`, the step is
    truncated, and its `status` says why.

    The fields `gravity`, `body_mass`, `body_inertia`, `body_ipos`, `geom_friction`, `jnt_stiffness`, `dof_armature`,
    `dof_frictionloss`, `dof_damping`, `actuator_gainprm`, `actuator_biasprm`, `qpos0`, `wrap_prm` and `hfield_data`
    replace those arrays of MuJoCo's model. Each is None until it is set, and `model_info.array` gives the model's own.
    The physics is then MuJoCo's with that array, after `mj_setConst`. The `*_scale` factors apply to what they give.
    `qpos0` shifts the zero of hinges and slides, like an error of calibration, and leaves `init_qpos` as it is.
    `geom_rgba`, `mat_rgba`, `light_pos`, `light_dir`, `light_ambient`, `light_diffuse`, `light_specular`, `cam_pos` and
    `cam_quat` do the same for the pictures.

    Attributes:
        xml_file: The path of the model, which is read once, or what `load_model` or `built_in_model` gives.
        frame_skip: The physics steps in one env step.
        gravity_scale: A factor on gravity.
        mass_scale: A factor on mass and inertia: one number, or one for each body but the world.
        friction_scale: The same for the geoms' friction. Only a single number scales the world's floor too.
        damping_scale: One number, or one for each joint.
        gear_scale: A factor on the force of each motor or servo: one number, or one for each.
        max_contacts: The most contacts of a step, apart from those with planes. The default is 128, or more for many
            loose bodies, and 32 for a built-in model. "max" is the most that is possible, which is usually 256.
        readings: Which of `MujocoState`'s readings are computed. Fewer are faster.
        soft_derivatives: Whether derivatives hold the impedance of contacts and limits constant. They are then not
            exact, but vary far less over a rollout. The step itself stays as it is.
        camera: The name or the number of the camera that `render` uses. -1 is the free one, and None the task's own.
        camera_azimuth: The direction in which the free camera looks, in degrees from the x axis. With this or one of
            the next two set, the task's own camera is a free one too.
        camera_elevation: The same from the horizon, and negative for a view from above.
        camera_distance: Its distance in metres.
        visual_file: The path of another model of the robot. Pictures show its geoms on the bodies of the same names.
        default_camera: A class attribute. The task's own camera, if the model has it.
        free_camera: A class attribute. The `azimuth`, `elevation`, `distance` and `lookat` of the free camera, as in
            Gymnasium's `default_camera_config`. With it, that is the task's own camera if the model lacks the default.
        flat_view: A class attribute. With a `FlatView`, `render` draws a model that stays in the x-z or the x-y plane
            flat, as long as the camera's fields have the class's defaults.
    """

    frame_skip: int = field(default=1, kw_only=True)
    gravity_scale: float = field(default=1.0, kw_only=True)
    mass_scale: float = field(default=1.0, kw_only=True)
    friction_scale: float = field(default=1.0, kw_only=True)
    damping_scale: float = field(default=1.0, kw_only=True)
    gear_scale: float = field(default=1.0, kw_only=True)
    gravity: Any = field(default=None, static=False, kw_only=True)
    body_mass: Any = field(default=None, static=False, kw_only=True)
    body_ipos: Any = field(default=None, static=False, kw_only=True)
    geom_friction: Any = field(default=None, static=False, kw_only=True)
    dof_armature: Any = field(default=None, static=False, kw_only=True)
    dof_frictionloss: Any = field(default=None, static=False, kw_only=True)
    dof_damping: Any = field(default=None, static=False, kw_only=True)
    actuator_gainprm: Any = field(default=None, static=False, kw_only=True)
    actuator_biasprm: Any = field(default=None, static=False, kw_only=True)
    qpos0: Any = field(default=None, static=False, kw_only=True)
    body_inertia: Any = field(default=None, static=False, kw_only=True)
    jnt_stiffness: Any = field(default=None, static=False, kw_only=True)
    wrap_prm: Any = field(default=None, static=False, kw_only=True)
    hfield_data: Any = field(default=None, static=False, kw_only=True)
    max_contacts: int | str | None = field(default=None, static=True, kw_only=True)
    readings: tuple[str, ...] = field(default=READINGS, static=True, kw_only=True)
    soft_derivatives: bool = field(default=False, static=True, kw_only=True)

    _load_model = staticmethod(load_model)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        author = next(base for base in cls.__mro__ if "step" in vars(base))
        if author is cls or (author is not Env and not issubclass(author, MujocoEnv)):  # That is a mixin.
            cls.step = reporting_status(cls.step)  # type: ignore[method-assign]

    def _settle_defaults(self, given: Collection[str]) -> None:
        super()._settle_defaults(given)
        takes_bare_names = any(isinstance(vars(cls).get("xml_file"), BuiltIn) for cls in type(self).__mro__)
        vars(self)["xml_file"] = settled(self.xml_file, takes_bare_names, self._load_model)
        vars(self).update(self.defaults_from_model(given))
        vars(self).update(as_arrays(self, ARRAYS))

    def __check_init__(self) -> None:
        checked_count("frame_skip", self.frame_skip)
        check_variation(self, self._model)
        _check_names("readings", self.readings, READINGS)
        most = largest_limit(self._model)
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
        return info_with_visuals(self._model, lambda: self._visuals)

    @property
    def dt(self) -> float:
        """The seconds in one env step."""
        return self._model.timestep * self.frame_skip

    @property
    def render_fps(self) -> int:  # type: ignore[override]
        return max(1, round(1 / self.dt))

    @property
    def init_qpos(self) -> np.ndarray:
        """The model's reference pose, whatever the field `qpos0` is."""
        return np.concatenate([joint.reference for joint in self._model.joints])

    @property
    def init_qvel(self) -> np.ndarray:
        """Zeros, one for each degree of freedom."""
        return np.zeros(self._model.num_dofs())

    @property
    def action_space(self) -> Box:
        return Box(*self.model_info.actuator_ctrlrange.T)

    def keyframe(self, name: str) -> Keyframe:
        """One of the model's keyframes, as a named tuple of `qpos`, `qvel` and `ctrl`, with the attribute `act`."""
        _, *arrays, act = self._model.keyframes[id_of("keyframe", name, self._model.keyframes)]
        return Keyframe.tree_unflatten(None, [*map(np.array, arrays), np.array(act) if act else None])

    def body_id(self, name: str) -> int:
        """The row of a body in the state's readings."""
        return id_of("body", name, self._model.bodies)

    def site_id(self, name: str) -> int:
        """The row of a site in `site_xpos`."""
        return id_of("site", name, self._model.sites)

    def mocap_id(self, name: str) -> int:
        """The row of a mocap body in the state's `mocap_pos` and `mocap_quat`."""
        return id_of("mocap body", name, [self._model.bodies[i] for i in self._model.mocap_bodies()])

    def state_at(
        self, qpos: ArrayLike, qvel: ArrayLike, *, act: Any = None, mocap_pos: Any = None, mocap_quat: Any = None
    ) -> MujocoState:
        """The physics at these joint positions and velocities, with idle motors, as after `mj_forward`.

        The actuators' states are zero, unless `act` gives them. Here and in other methods, the mocap bodies are where
        the model has them, unless their poses are given.
        """
        (qpos, qvel), mocap = self._checked_joints(qpos, qvel), self._mocap(mocap_pos, mocap_quat)
        warm_start = jnp.zeros_like(qvel) if self._model.early_stop else None
        inputs = Inputs(self._idle_controls(), mocap, qacc_warmstart=warm_start, act=self._act(act))
        sensors = self._engine.sense(qpos, qvel, inputs, self._wanted()) if self._has_sensors else None
        arrays = self._engine.read(self._array_readings, qpos, qvel, inputs, wrenches=None)
        arrays |= {"mocap_pos": mocap.pos, "mocap_quat": mocap.quat} if mocap else {}
        arrays |= {"act": inputs.act} if self.model_info.na else {}
        status = Status.DIVERGED.where(~is_finite((qpos, qvel, inputs.act)))  # So it varies as they do in `shard_map`.
        return MujocoState(qpos, qvel, status, sensors=sensors, qacc_warmstart=warm_start, **arrays)

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[MujocoState, jax.Array]:
        """Like `reset`, to these joint positions and velocities. If your state holds more, build it on `state_at`."""
        state = self.state_at(qpos, qvel)
        return state, self.observe(state)

    def simulate(
        self,
        state: MujocoState,
        action: jax.Array,
        *,
        steps: int | None = None,
        qfrc_applied: Any = None,
        xfrc_applied: Any = None,
    ) -> MujocoState:
        """Hold the action for `frame_skip` physics steps, or for `steps` of them.

        The action is the model's `ctrl`, with an entry for each actuator, whatever `action_space` is. `qfrc_applied`
        adds a force on each degree of freedom. `xfrc_applied` has a row for each body, with a force and then a torque,
        in the world's axes and at the body's centre of mass.
        """
        forces = {"qfrc_applied": qfrc_applied, "xfrc_applied": xfrc_applied}
        return self.simulate_with(state, action, (), steps=steps, **forces)[0]

    def simulate_with(
        self,
        state: MujocoState,
        action: jax.Array,
        extras: Sequence[str],
        *,
        steps: int | None = None,
        qfrc_applied: Any = None,
        xfrc_applied: Any = None,
    ) -> tuple[MujocoState, dict[str, jax.Array]]:
        """`simulate`, and also the `extras` by name. Unlike readings, they take no room in the state.

        - "delta_qpos" is the change in `qpos`, which keeps its precision far from the origin. For a quaternion, it is
          the new one.
        - "lagging_qpos" is where the dynamics were last evaluated. MuJoCo's positions after a step are of this pose.
        - "limit_forces" is what the limits of hinges and slides applied there, as in `limit_forces`.
        """
        _check_names("extras", extras, _EXTRAS)
        steps = self.frame_skip if steps is None else checked_count("steps", steps)
        engine, inputs = self._engine, self._inputs(state, self._checked_controls(action), qfrc_applied, xfrc_applied)
        end = engine.simulate(self._wanted(extras), state.qpos, state.qvel, inputs, steps)
        lagging = end.lagging_qpos, end.lagging_qvel, inputs._replace(act=end.lagging_act)
        arrays = engine.read(self._array_readings, *lagging, end.contact_wrenches)
        arrays |= {"act": end.act} if self.model_info.na else {}
        arrays |= {"qacc_warmstart": end.qacc, "mocap_pos": state.mocap_pos, "mocap_quat": state.mocap_quat}
        state = MujocoState(end.qpos, end.qvel, worst(state.status, end.status), sensors=end.sensors, **arrays)
        return state, {name: getattr(end, _EXTRAS[name]) for name in extras}

    def kinematics(
        self, qpos: ArrayLike, qvel: ArrayLike | None = None, *, mocap_pos: Any = None, mocap_quat: Any = None
    ) -> Kinematics:
        """The places and velocities of the model's parts, by name. Without `qvel`, the model is at rest."""
        joints = self._checked_joints(qpos, self.init_qvel if qvel is None else qvel)
        return Kinematics(self._engine.variation.applied(self._model, self._mocap(mocap_pos, mocap_quat)), *joints)

    def has_contacts(self, qpos: ArrayLike, *, mocap_pos: Any = None, mocap_quat: Any = None) -> jax.Array:
        """Whether any geoms collide in this pose, which is MuJoCo's `data.ncon > 0`."""
        qpos, _ = self._checked_joints(qpos, self.init_qvel)
        return self._engine.has_contacts(qpos, self._mocap(mocap_pos, mocap_quat))

    def ray(
        self,
        qpos: ArrayLike,
        pnt: ArrayLike,
        vec: ArrayLike,
        *,
        geomgroup: Sequence[int] | None = None,
        flg_static: bool = True,
        bodyexclude: str | int | None = None,
        subtreeexclude: str | int | None = None,
        mocap_pos: Any = None,
        mocap_quat: Any = None,
    ) -> jax.Array:
        """The distance from each `pnt` along its `vec` to the nearest geom in this pose, or -1, as `mj_ray` gives it.

        Both are in the world's frame and end in an axis of 3. Their other axes broadcast, and are the result's. A
        distance is in lengths of `vec`.

        Rays pass through a geom whose alpha is 0, or whose group has a 0 among the six flags of `geomgroup`. They also
        pass through the body `bodyexclude`, through `subtreeexclude` and all that it carries, and without `flg_static`
        through what is welded to the world. A mesh that is left is refused.
        """
        geoms = rays.geoms_to_hit(self._model, geomgroup, flg_static, bodyexclude, subtreeexclude)
        qpos, _ = self._checked_joints(qpos, self.init_qvel)
        return rays.distances(self._engine, geoms, qpos, self._mocap(mocap_pos, mocap_quat), pnt, vec)

    def limit_forces(self, state: MujocoState) -> jax.Array:
        """The force of the limits of hinges and slides on each degree of freedom, in this state with idle motors."""
        model = self._model._replace(runge_kutta=False)  # Euler's step evaluates at its start.
        euler = dataclasses.replace(self._engine, model=model)
        end = euler.simulate(["limit_forces"], state.qpos, state.qvel, self._inputs(state, self._idle_controls()), 1)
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

    @property
    def _model(self) -> Model:
        return model_for(self.xml_file)

    @property
    def _engine(self) -> Engine:
        limit: Any = largest_limit(self._model) if self.max_contacts == "max" else self.max_contacts
        if limit is None and isinstance(self.xml_file, BuiltIn):  # They stay far below it, and need no large kernel.
            limit = USUAL_CONTACTS
        variation = Variation(scales_from(self._model, self.scale_factors()), values_from(self, self._model))
        return Engine(self._model, variation, limit, self.hfield_data, self.soft_derivatives)

    @property
    def _array_readings(self) -> list[str]:
        return [name for name in self.readings if name != "sensors"]

    @property
    def _has_sensors(self) -> bool:
        return "sensors" in self.readings and bool(simulated_sensors(self._model))

    def _wanted(self, extras: Sequence[str] = ()) -> list[str]:
        """What the engine must give beside the joints."""
        wanted = [_EXTRAS[name] for name in extras] + ["lagging_qpos", "lagging_qvel"] * bool(self._array_readings)
        wanted += ["contact_wrenches"] * ("cfrc_ext" in self.readings) + ["sensors"] * self._has_sensors
        wanted += ["qacc"] * bool(self._model.early_stop)
        return list(dict.fromkeys(wanted))

    def _as_drawn(self, qpos: jax.Array) -> jax.Array:
        """The joint positions that give the same pose with the model's own `qpos0`."""
        return qpos if self.qpos0 is None else qpos - jnp.asarray(self.qpos0 - self.init_qpos, float)

    def _idle_controls(self) -> jax.Array:
        return jnp.zeros(len(self._model.actuators))

    def _unset_value(self, name: str) -> Any:
        if name in VISUAL_ARRAYS:
            return visual_array(self._visuals, name)
        return own_array(self._model, name) if name in ARRAYS else None

    def _inputs(self, state: MujocoState, controls: jax.Array, qfrc: Any = None, xfrc: Any = None) -> Inputs:
        if qfrc is not None:
            qfrc = _checked_array("qfrc_applied", qfrc, self.init_qvel.shape)
        if xfrc is not None:
            xfrc = _checked_array("xfrc_applied", xfrc, (len(self._model.bodies), 6))
        mocap = self._mocap(state.mocap_pos, state.mocap_quat)
        return Inputs(controls, mocap, qfrc, xfrc, state.qacc_warmstart, self._act(state.act))

    def _act(self, act: ArrayLike | None) -> Any:
        """The actuators' states as the engine takes them. Zeros stand in for None."""
        count = self.model_info.na
        act = _checked_array("act", np.zeros(count) if act is None else act, (count,))
        return act if count else ()

    def _mocap(self, pos: ArrayLike | None, quat: ArrayLike | None) -> Mocap | None:
        """The poses of the mocap bodies, if there are any. The model's own stand in for what is None."""
        bodies = [self._model.bodies[i] for i in self._model.mocap_bodies()]
        pos = np.reshape([body.position for body in bodies], (-1, 3)) if pos is None else pos
        quat = np.reshape([body.orientation for body in bodies], (-1, 4)) if quat is None else quat
        pos = _checked_array("mocap_pos", pos, (len(bodies), 3))
        quat = _checked_array("mocap_quat", quat, (len(bodies), 4))
        return Mocap(pos, quat) if bodies else None

    def _checked_controls(self, action: ArrayLike) -> jax.Array:
        """A task may have actions of its own, from which it makes the controls."""
        space, shape = self.action_space, (len(self._model.actuators),)
        if isinstance(space, Box) and space.shape == shape:
            return space.conform(action, "action")
        return Box(-np.inf, np.inf, shape, jnp.result_type(float)).conform(action, "controls")

    def _checked_joints(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[jax.Array, jax.Array]:
        return _checked_array("qpos", qpos, self.init_qpos.shape), _checked_array("qvel", qvel, self.init_qvel.shape)


def _checked_array(name: str, values: ArrayLike, shape: tuple[int, ...]) -> jax.Array:
    if (array := jnp.asarray(values, float)).shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {array.shape}.")
    return array


def _check_names(argument: str, names: Sequence[str], known: Collection[str]) -> None:
    if wrong := [names] if isinstance(names, str) else [name for name in names if name not in known]:
        raise ValueError(f"{argument} must be a tuple of names from {list(known)}, but has {wrong[0]!r}.")
