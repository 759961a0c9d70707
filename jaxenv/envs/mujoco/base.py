"""What the planar tasks share."""

import abc
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import Env, ops
from jaxenv.core.arguments import checked_count
from jaxenv.core.struct import field, is_traced
from jaxenv.core.suggest import suggestion
from jaxenv.envs.mujoco import picture
from jaxenv.envs.mujoco.models import model_for, settled
from jaxenv.physics.mujoco.integration import Simulated, simulate
from jaxenv.physics.mujoco.kinematics import link_frames
from jaxenv.physics.mujoco.model import Model, Scales
from jaxenv.spaces import Box

_SCALE_RULES: dict[str, tuple[str, Callable[[np.ndarray], Any]]] = {
    "mass": ("positive and finite", lambda scale: scale > 0),
    **dict.fromkeys(["friction", "damping"], ("finite and not negative", lambda scale: scale >= 0)),
    **dict.fromkeys(["gravity", "gear"], ("finite", lambda scale: True)),
}


class PlanarState(NamedTuple):
    """MuJoCo's joint positions and velocities."""

    qpos: jax.Array
    qvel: jax.Array


class PlanarEnv(Env):
    """A task on a planar MuJoCo model. A subclass gives `observation_space`, `reset`, `step` and `observe`.

    Attributes:
        xml_file: The path of the model, which is read once, or what `load_model` gives.
        frame_skip: The physics steps in one env step.
        gravity_scale: A factor on gravity.
        mass_scale: A factor on mass and inertia: one number, or one for each body but the world.
        friction_scale: The same for friction against the floor.
        damping_scale: One number, or one for each joint.
        gear_scale: One number, or one for each motor.
    """

    xml_file: Any = field(static=True, kw_only=True)
    frame_skip: int = field(default=1, kw_only=True)
    gravity_scale: float = field(default=1.0, kw_only=True)
    mass_scale: float = field(default=1.0, kw_only=True)
    friction_scale: float = field(default=1.0, kw_only=True)
    damping_scale: float = field(default=1.0, kw_only=True)
    gear_scale: float = field(default=1.0, kw_only=True)
    render_size: tuple[int, int] = field(default=(400, 600), static=True, kw_only=True)

    _view = picture.View()

    def _fields_forced_static(self) -> Iterable[str]:
        object.__setattr__(self, "xml_file", settled(self.xml_file))  # This is the first use of the model.
        return super()._fields_forced_static()

    def __check_init__(self) -> None:
        checked_count("frame_skip", self.frame_skip)
        for name, shape in self._scale_shapes()._asdict().items():
            value = getattr(self, f"{name}_scale")
            if np.shape(value) not in ((), shape):
                raise ValueError(f"{name}_scale must be one number or have shape {shape}, but has {np.shape(value)}.")
            rule, holds = _SCALE_RULES[name]
            if not is_traced(value) and not np.all(np.isfinite(value) & holds(np.asarray(value))):
                raise ValueError(f"{name}_scale must be {rule}, but got {value}.")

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
        return np.array([link.reference for link in self._model.links])

    @property
    def action_space(self) -> Box:
        return Box(*np.array([(motor.lowest, motor.highest) for motor in self._model.motors]).reshape(-1, 2).T)

    @abc.abstractmethod
    def observe(self, state: PlanarState) -> jax.Array:
        """The observation of a state that was just set, as after a reset."""

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[PlanarState, jax.Array]:
        """Like `reset`, to these joint positions and velocities. `state.qpos` and `state.qvel` read them back."""
        state = PlanarState(jnp.asarray(qpos, float), jnp.asarray(qvel, float))
        for name, values in state._asdict().items():
            if values.shape != self.init_qpos.shape:
                raise ValueError(f"{name} must have shape {self.init_qpos.shape}, but has shape {values.shape}.")
        return state, self.observe(state)

    def simulate(self, state: PlanarState, action: jax.Array) -> PlanarState:
        """Hold the action for `frame_skip` physics steps."""
        return PlanarState(*self._simulate(state, action)[:2])

    def position_of(self, name: str, qpos: jax.Array) -> jax.Array:
        """Where a body's origin or a site is in this pose: its x, and its z or y."""
        markers = {marker.name: marker for marker in self._model.markers}
        if name not in markers:
            raise ValueError(f"The model has no body or site {name!r}. {suggestion(name, markers)}")
        place = link_frames(self._model, jnp.unstack(qpos))[markers[name].link].to_world(markers[name].place)
        return jnp.stack([place.x, place.y])

    def render(self, state: PlanarState) -> jax.Array:
        return picture.draw(self._model, state.qpos, self._view, self.render_size)

    @property
    def _model(self) -> Model:
        return model_for(self.xml_file)

    def _scale_shapes(self) -> Scales:
        bodies, joints, motors = (
            (len(parts),) for parts in (self._model.bodies, self._model.links, self._model.motors)
        )
        return Scales(gravity=(), mass=bodies, friction=bodies, damping=joints, gear=motors)

    def _scales(self) -> Scales:
        shapes = self._scale_shapes()._asdict().items()
        return Scales(*(jnp.broadcast_to(getattr(self, f"{name}_scale"), shape) for name, shape in shapes))

    def _simulate(self, state: PlanarState, action: jax.Array) -> Simulated:
        controls = self.action_space.conform(action, "action")
        return simulate(self._model, self._scales(), *state, controls, self.frame_skip)


class GymnasiumTask(PlanarEnv):
    default_camera_config: Any = field(default=None, static=True, kw_only=True)  # Taken as in Gymnasium, and unused.

    max_episode_steps = 1000

    def _reset_with_noise(self, key: jax.Array, scale: float, normal_speeds: bool = False) -> Any:
        count = len(self.init_qpos)
        position_noise, speed_noise = ops.uniform(key, (2, count), -1, 1)
        if normal_speeds:  # The shift is half of the draws' spacing, which keeps -1 out.
            speed_noise = np.sqrt(2).item() * jax.lax.erf_inv(speed_noise + 2.0**-24)
        return self.reset_to(self.init_qpos + scale * position_noise, scale * speed_noise)


def unbounded(size: int) -> Box:
    return Box(-np.inf, np.inf, (size,), np.float64)
