"""What all tasks on MuJoCo's models share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import Env, check_fields, kernel, ops
from jaxenv.core.arguments import checked_count
from jaxenv.core.fields import require
from jaxenv.core.random import normal_from
from jaxenv.core.struct import field
from jaxenv.core.suggest import suggestion
from jaxenv.envs.mujoco.models import model_for, settled
from jaxenv.envs.mujoco.states import reporting_status
from jaxenv.physics.mujoco.model import Model, Scales
from jaxenv.spaces import Box

_SCALE_RULES: dict[str, tuple[str, Callable[[np.ndarray], Any]]] = {
    "mass": ("positive and finite", lambda scale: (scale > 0) & (scale < np.inf)),
    **dict.fromkeys(
        ["friction", "damping"], ("finite and not negative", lambda scale: (scale >= 0) & (scale < np.inf))
    ),
    **dict.fromkeys(["gravity", "gear"], ("finite", np.isfinite)),
}


class Keyframe(NamedTuple):
    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray


class ModelEnv(Env):
    """A task on a MuJoCo model. `PlanarEnv` and `MujocoEnv` describe the fields."""

    xml_file: Any = field(static=True, kw_only=True)
    frame_skip: int = field(default=1, kw_only=True)
    gravity_scale: float = field(default=1.0, kw_only=True)
    mass_scale: float = field(default=1.0, kw_only=True)
    friction_scale: float = field(default=1.0, kw_only=True)
    damping_scale: float = field(default=1.0, kw_only=True)
    gear_scale: float = field(default=1.0, kw_only=True)
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)

    _is_planar = False
    _state_type: ClassVar[type]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        author = next(base for base in cls.__mro__ if "step" in vars(base))
        if author is cls or (author is not Env and not issubclass(author, ModelEnv)):  # That is a mixin.
            cls.step = reporting_status(cls.step)  # type: ignore[method-assign]

    def _fields_forced_static(self) -> Iterable[str]:
        # This is the first use of the model.
        object.__setattr__(self, "xml_file", settled(self.xml_file, self._is_planar))
        return super()._fields_forced_static()

    def __check_init__(self) -> None:
        checked_count("frame_skip", self.frame_skip)
        for name, shape in self._scale_shapes()._asdict().items():
            value = getattr(self, f"{name}_scale")
            if np.shape(value) not in ((), shape):
                raise ValueError(f"{name}_scale must be one number or have shape {shape}, but has {np.shape(value)}.")
            require(self, [f"{name}_scale"], *_SCALE_RULES[name])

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

    def keyframe(self, name: str) -> Keyframe:
        """One of the model's keyframes, as a named tuple of `qpos`, `qvel` and `ctrl`."""
        _, *arrays = self._model.keyframes[number_of("keyframe", name, self._model.keyframes)]
        return Keyframe(*map(np.array, arrays))

    @property
    def action_space(self) -> Box:
        return Box(*self._control_range)

    @property
    def _control_range(self) -> np.ndarray:
        return np.array([(motor.lowest, motor.highest) for motor in self._model.motors]).reshape(-1, 2).T

    @property
    def _model(self) -> Model:
        return model_for(self.xml_file)

    def _scale_shapes(self) -> Scales:
        bodies, joints, motors = ((len(x),) for x in (self._model.bodies[1:], self._model.joints, self._model.motors))
        return Scales(gravity=(), mass=bodies, friction=bodies, damping=joints, gear=motors)

    def _scales(self) -> Scales:
        shapes = self._scale_shapes()._asdict().items()
        scales = Scales(*(jnp.broadcast_to(getattr(self, f"{name}_scale"), shape) for name, shape in shapes))
        of_world = 1.0 if np.ndim(self.friction_scale) else self.friction_scale  # One number scales the floor too.
        return scales._replace(friction=jnp.append(of_world, scales.friction))

    def _controls(self, action: jax.Array) -> jax.Array:
        controls: jax.Array = self.action_space.conform(action, "action")
        return controls

    def _checked_joints(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[jax.Array, jax.Array]:
        qpos, qvel = jnp.asarray(qpos, float), jnp.asarray(qvel, float)
        for name, values, like in (("qpos", qpos, self.init_qpos), ("qvel", qvel, self.init_qvel)):
            if values.shape != like.shape:
                raise ValueError(f"{name} must have shape {like.shape}, but has shape {values.shape}.")
        return qpos, qvel


class GymnasiumTask(ModelEnv):
    default_camera_config: Any = field(default=None, static=True, kw_only=True)  # Only so that it is refused clearly.

    max_episode_steps = 1000

    def __check_init__(self) -> None:
        check_fields(self)
        if self.default_camera_config is not None:
            raise ValueError(
                "default_camera_config sets up MuJoCo's camera, which jaxenv's pictures do not use. Leave it out. "
                "Ant, the humanoids and Pusher take camera_azimuth, camera_elevation and camera_distance."
            )

    @kernel  # XLA takes seconds to compile the normal draws.
    def _noisy_start(self, key: jax.Array, scale: float, normal_speeds: bool = False) -> tuple[jax.Array, jax.Array]:
        position_noise, speed_noise = ops.uniform(key, (2, len(self.init_qpos)), -1, 1)
        speed_noise = speed_noise[: len(self.init_qvel)]
        if normal_speeds:
            speed_noise = normal_from(speed_noise)
        return self.init_qpos + scale * position_noise, scale * speed_noise


def number_of(kind: str, name: str, parts: Sequence[Any]) -> int:
    if not name or name not in (names := [part.name for part in parts]):
        raise ValueError(f"The model has no {kind} {name!r}. {suggestion(name, [x.name for x in parts if x.name])}")
    return names.index(name)


def sum_of_squares(values: ArrayLike) -> jax.Array:
    return jnp.sum(jnp.square(jnp.asarray(values, float)))


def unbounded(size: int) -> Box:
    return Box(-np.inf, np.inf, (size,), np.float64)
