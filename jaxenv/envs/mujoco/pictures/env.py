"""The fields and the methods with which a `MujocoEnv` draws. That class's docstring describes the fields."""

import abc
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import Env, field
from jaxenv.core.arguments import check_positive
from jaxenv.core.fields import require
from jaxenv.envs.mujoco.models import with_visuals
from jaxenv.envs.mujoco.pictures import cameras, flat, looks
from jaxenv.envs.mujoco.pictures.arrays import VISUAL_ARRAYS, check_visual_array
from jaxenv.envs.mujoco.pictures.shot import KINDS, Shot, shoot
from jaxenv.envs.mujoco.pictures.staging import Marker, Staging
from jaxenv.envs.mujoco.pictures.visual_file import VisualFile, settled_visual_file
from jaxenv.envs.mujoco.states import MujocoState, physics_in
from jaxenv.envs.mujoco.variation import as_arrays
from jaxenv.physics.mujoco.inputs import Mocap
from jaxenv.physics.mujoco.model import Model, Numbers
from jaxenv.physics.mujoco.model.visuals import Camera, Visuals
from jaxenv.physics.mujoco.parameters import Values
from jaxenv.physics.mujoco.step import Engine, heights_of
from jaxenv.physics.mujoco.visualization.poses import Inputs

STEERING_FIELDS = "camera_azimuth", "camera_elevation", "camera_distance"
_MOVING_THE_PICTURE = "gravity", "body_mass", "body_ipos", "qpos0"


class CameraEnv(Env):
    xml_file: Any = field(static=True, kw_only=True)
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)
    camera: str | int | None = field(default=None, static=True, kw_only=True)
    camera_azimuth: float | None = field(default=None, static=True, kw_only=True)
    camera_elevation: float | None = field(default=None, static=True, kw_only=True)
    camera_distance: float | None = field(default=None, static=True, kw_only=True)
    visual_file: Any = field(default=None, static=True, kw_only=True)
    geom_rgba: Any = field(default=None, static=False, kw_only=True)
    mat_rgba: Any = field(default=None, static=False, kw_only=True)
    light_pos: Any = field(default=None, static=False, kw_only=True)
    light_dir: Any = field(default=None, static=False, kw_only=True)
    light_ambient: Any = field(default=None, static=False, kw_only=True)
    light_diffuse: Any = field(default=None, static=False, kw_only=True)
    light_specular: Any = field(default=None, static=False, kw_only=True)
    cam_pos: Any = field(default=None, static=False, kw_only=True)
    cam_quat: Any = field(default=None, static=False, kw_only=True)

    default_camera: ClassVar[str | int] = "track"
    free_camera: ClassVar[Mapping[str, Any] | None] = None
    flat_view: ClassVar[flat.FlatView | None] = None

    def _settle_defaults(self, given: Collection[str]) -> None:
        super()._settle_defaults(given)
        vars(self).update(as_arrays(self, VISUAL_ARRAYS), visual_file=settled_visual_file(self.visual_file))

    def __check_init__(self) -> None:
        require(self, STEERING_FIELDS[:2], "finite", np.isfinite)
        if self.camera_distance is not None:
            check_positive("camera_distance", self.camera_distance)
        if isinstance(self.visual_file, VisualFile):
            self.visual_file.check_fits(self._model)
        if self.camera is not None:
            cameras.camera_id(self._visuals, self.camera)
        for name in self._visual_arrays:
            check_visual_array(self, self._visuals, name)

    def staging(self, state: Any) -> Staging:
        """Override this to change what every camera shows of a state, such as where a target is."""
        return Staging()

    def render(self, state: Any) -> jax.Array:
        if self.flat_view and self._is_drawn_flat:
            return flat.draw(self._model, self._as_drawn(physics_in(state)[0].qpos), self.flat_view, self.render_size)
        return self.render_camera(state)

    def render_camera(
        self, state: Any, camera: str | int | None = None, *, size: tuple[int, int] | None = None, kind: str = "rgb"
    ) -> jax.Array:
        """What a camera sees of a state, as MuJoCo's `Renderer` gives it.

        `camera` is a name or a number, with -1 for the free camera. It and `size`, which is a height and a width,
        default to the fields `camera` and `render_size`. `kind` is one of these:

        - "rgb" gives bytes of shape [height, width, 3].
        - "depth" gives float32 of shape [height, width], in metres along the camera's axis.
        - "segmentation" gives int32 of shape [height, width, 2], with each pixel's object id and `mjtObj`, or -1 twice.
        """
        return self._picture(physics_in(state)[0], self.staging(state), camera, size, kind)

    def render_pose(
        self,
        qpos: ArrayLike,
        *,
        marker: Marker | None = None,
        hide: Collection[str] = (),
        lookat: Numbers | None = None,
        mocap_pos: Any = None,
        mocap_quat: Any = None,
    ) -> jax.Array:
        """The picture of a pose, without the task's `staging`.

        `hide` names geoms and sites to leave out. With `lookat`, the free camera looks at that point.
        """
        if lookat is not None and self.camera is not None and self._camera_id() != cameras.FREE_CAMERA:
            raise ValueError(f"lookat aims the free camera, but camera is {self.camera!r}. Leave one of them out.")
        physics = MujocoState(qpos, self.init_qvel, mocap_pos=mocap_pos, mocap_quat=mocap_quat)  # type: ignore[arg-type]
        return self._picture(physics, Staging([marker] if marker else [], hide, lookat=lookat), None, None, "rgb")

    def _picture(self, physics: MujocoState, staging: Staging, camera: Any, size: Any, kind: str) -> jax.Array:
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {KINDS}, but is {kind!r}.")
        shot, chosen = self._shot(physics, staging, camera)
        return shot.picture(cameras.lens_of(chosen, self.render_size if size is None else size), kind)

    def _shot(self, physics: MujocoState, staging: Staging, camera: Any) -> tuple[Shot, Camera]:
        model, visuals, engine, arrays = self._model, self._visuals, self._engine, self._visual_arrays
        number, chosen, lookat = self._chosen_camera(camera, staging.lookat)
        if number == cameras.FREE_CAMERA and (varied := sorted({"cam_pos", "cam_quat"} & set(arrays))):
            raise ValueError(
                f"{varied[0]} places the model's own cameras, but this picture is from the free camera. Choose one of "
                f"{[x.name or i for i, x in enumerate(visuals.cameras)]} as camera, or add a <camera> to the model."
            )
        if staging.extent is not None:
            check_positive("extent", staging.extent)
            visuals = dataclasses.replace(visuals, settings=visuals.settings._replace(extent=float(staging.extent)))
        qpos, qvel = self._checked_joints(physics.qpos, physics.qvel)
        inputs = Inputs(
            qpos=qpos,
            mocap=self._mocap(physics.mocap_pos, physics.mocap_quat),
            mass_scale=engine.variation.scales.mass,
            values=Values(**{name: getattr(engine.variation.values, name) for name in _MOVING_THE_PICTURE}),
            lagging_qvel=qvel if staging.lags and not model.runge_kutta else None,
            **{x: jnp.asarray(arrays[x])[number, None] for x in ("cam_pos", "cam_quat") if x in arrays and number >= 0},
        )
        fields = engine.assets() if staging.hfield_data is None else heights_of(model, staging.hfield_data)
        heights = tuple(x.values for x in fields[: len(model.heightfields)])
        return shoot(model, visuals, staging._replace(lookat=lookat), chosen, inputs, arrays, heights), chosen

    def _chosen_camera(self, camera: Any, lookat: Any) -> tuple[int, Camera, Any]:
        """Its number, itself, and the fixed point that it looks at if it is free."""
        model, visuals, camera = self._model, self._visuals, self.camera if camera is None else camera
        steering = cameras.Steering(self.camera_azimuth, self.camera_elevation, self.camera_distance, lookat)
        if camera is None:
            has_own, is_steered = cameras.has_camera(visuals, self.default_camera), any(x is not None for x in steering)
            if is_steered if has_own else self.free_camera is None:
                return cameras.FREE_CAMERA, *cameras.following_camera(model, visuals, steering)
            camera = self.default_camera if has_own else cameras.FREE_CAMERA
        if (number := cameras.camera_id(visuals, camera)) == cameras.FREE_CAMERA:
            return number, *cameras.free_camera(model, visuals, steering, self.free_camera)
        return number, visuals.cameras[number], None

    def _camera_id(self, camera: str | int | None = None) -> int:
        """MuJoCo's number of the camera that `render_camera` takes this for."""
        return self._chosen_camera(camera, None)[0]

    @property
    def _is_drawn_flat(self) -> bool:
        is_steered = any(getattr(self, name) != getattr(type(self), name) for name in ("camera", *STEERING_FIELDS))
        return bool(self.flat_view) and not is_steered and flat.is_planar(self._model)

    @property
    def _visual_arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in VISUAL_ARRAYS if getattr(self, name) is not None}

    @property
    def _source(self) -> Model:
        """The model of `xml_file` with its visuals, and with the geoms of `visual_file`."""
        model = with_visuals(self.xml_file)
        if isinstance(self.visual_file, Visuals):
            return model._replace(visuals=self.visual_file)
        return model if self.visual_file is None else self.visual_file.dress(model)

    @property
    def _visuals(self) -> Visuals:
        return self._source.visuals or looks.plain_visuals(self._model)

    @property
    @abc.abstractmethod
    def init_qvel(self) -> Any: ...

    @property
    @abc.abstractmethod
    def _model(self) -> Model: ...

    @property
    @abc.abstractmethod
    def _engine(self) -> Engine: ...

    @abc.abstractmethod
    def _as_drawn(self, qpos: jax.Array) -> jax.Array: ...

    @abc.abstractmethod
    def _mocap(self, pos: ArrayLike | None, quat: ArrayLike | None) -> Mocap | None: ...

    @abc.abstractmethod
    def _checked_joints(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[jax.Array, jax.Array]: ...
