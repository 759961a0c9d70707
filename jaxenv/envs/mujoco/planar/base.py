"""What the planar tasks share."""

import abc
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.suggest import suggestion
from jaxenv.envs.mujoco import models
from jaxenv.envs.mujoco.base import ModelEnv
from jaxenv.envs.mujoco.planar import picture
from jaxenv.physics.mujoco.integration import Simulated
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.planar.engine import PlanarEngine
from jaxenv.physics.mujoco.planar.kinematics import link_frames
from jaxenv.physics.mujoco.planar.reduction import reduce
from jaxenv.physics.mujoco.spatial.engine import SpatialEngine

_MOST_UNROLLED_PAIRS = 6  # The planar engine's code grows with the square of their number.


class PlanarState(NamedTuple):
    """MuJoCo's joint positions and velocities."""

    qpos: jax.Array
    qvel: jax.Array


class PlanarEnv(ModelEnv):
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

    _view = picture.View()

    def __check_init__(self) -> None:
        reduce(self._model)

    @abc.abstractmethod
    def observe(self, state: PlanarState) -> jax.Array:
        """The observation of a state that was just set, as after a reset."""

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[PlanarState, jax.Array]:
        """Like `reset`, to these joint positions and velocities. `state.qpos` and `state.qvel` read them back."""
        state = PlanarState(*self._checked_joints(qpos, qvel))
        return state, self.observe(state)

    def simulate(self, state: PlanarState, action: jax.Array) -> PlanarState:
        """Hold the action for `frame_skip` physics steps."""
        return PlanarState(*self._simulate(state, action)[:2])

    def position_of(self, name: str, qpos: jax.Array) -> jax.Array:
        """Where a body's origin or a site is in this pose: its x, and its z or y."""
        markers = {marker.name: marker for marker in reduce(self._model).markers}
        if name not in markers:
            raise ValueError(f"The model has no body or site {name!r}. {suggestion(name, markers)}")
        place = link_frames(reduce(self._model), jnp.unstack(qpos))[markers[name].link].to_world(markers[name].place)
        return jnp.stack([place.x, place.y])

    def render(self, state: PlanarState) -> jax.Array:
        return picture.draw(reduce(self._model), state.qpos, self._view, self.render_size)

    def _simulate(self, state: PlanarState, action: jax.Array) -> Simulated:
        engine = planar_engine(self._model)
        simulated = engine.simulate(self._scales(), *state, self._controls(action), self.frame_skip)
        if isinstance(engine, SpatialEngine) and engine.can_overflow:  # A PlanarState has no other way to tell.
            return jax.tree.map(lambda x: jnp.where(simulated.overflowed, jnp.nan, x), simulated)  # type: ignore[no-any-return]
        return simulated


def load_model(source: Any) -> Model:
    """Read a planar model from a `mujoco.MjModel` or the path of an XML file. It needs MuJoCo.

    A model with a feature that the engine does not simulate is refused, with the feature's name.
    """
    return reduce(models.load_model(source)).source


@functools.cache
def planar_engine(model: Model) -> PlanarEngine | SpatialEngine:
    if len(model.body_pairs()) <= _MOST_UNROLLED_PAIRS:
        return PlanarEngine(reduce(model))
    return SpatialEngine(model, SpatialEngine(model).largest_capacity)
