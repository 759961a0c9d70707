"""What the planar tasks share."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.status import worst
from jaxenv.core.suggest import suggestion
from jaxenv.envs.mujoco import models
from jaxenv.envs.mujoco.base import ModelEnv
from jaxenv.envs.mujoco.planar import picture
from jaxenv.envs.mujoco.planar.plane import Pose, is_upright
from jaxenv.envs.mujoco.states import first_status, observed, physics_in
from jaxenv.physics.mujoco.model import Model
from jaxenv.physics.mujoco.step import Engine, Simulated


class PlanarState(NamedTuple):
    """MuJoCo's joint positions and velocities, and the `jaxenv.Status` of the physics since the reset."""

    qpos: jax.Array
    qvel: jax.Array
    status: Any = np.int32(0)


class PlanarEnv(ModelEnv):
    """A task on a planar MuJoCo model. A subclass gives `observation_space`, `reset`, `step` and `observe`.

    Attributes:
        xml_file: The path of the model, which is read once, or what `load_model` gives.
        frame_skip: The physics steps in one env step.
        gravity_scale: A factor on gravity.
        mass_scale: A factor on mass and inertia: one number, or one for each body but the world.
        friction_scale: The same for the geoms' friction. Only a single number scales the world's floor too.
        damping_scale: One number, or one for each joint.
        gear_scale: One number, or one for each motor.
    """

    _view = picture.View()
    _state_type = PlanarState
    _is_planar = True

    def __check_init__(self) -> None:
        is_upright(self._model)  # It refuses a model that is not planar.

    @abc.abstractmethod
    def observe(self, state: PlanarState) -> jax.Array:
        """The observation of a state that was just set, as after a reset."""

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike) -> tuple[PlanarState, jax.Array]:
        """Like `reset`, to these joint positions and velocities. `state.qpos` and `state.qvel` read them back."""
        joints = self._checked_joints(qpos, qvel)
        state = PlanarState(*joints, first_status(*joints))
        return state, observed(self, state)

    def simulate(self, state: PlanarState, action: jax.Array) -> PlanarState:
        """Hold the action for `frame_skip` physics steps."""
        return self._simulate(state, action)[0]

    def position_of(self, name: str, qpos: jax.Array) -> jax.Array:
        """Where a body's origin or a site is in this pose: its x, and its z or y."""
        markers = {body.name: (i, body.position) for i, body in enumerate(self._model.bodies) if i}
        markers |= {site.name: (site.body, site.position) for site in self._model.sites}
        if name not in markers:
            raise ValueError(f"The model has no body or site {name!r}. {suggestion(name, markers)}")
        place = Pose(self._model, qpos).place(*markers[name])
        return jnp.stack([place.x, place.y])

    def render(self, state: PlanarState) -> jax.Array:
        return picture.draw(self._model, physics_in(state, PlanarState)[0].qpos, self._view, self.render_size)

    def _simulate(self, state: PlanarState, action: jax.Array, *extras: str) -> tuple[PlanarState, Simulated]:
        engine = Engine(self._model, Engine(self._model).largest_capacity)
        end = engine.simulate(extras, self._scales(), state.qpos, state.qvel, self._controls(action), self.frame_skip)
        return PlanarState(end.qpos, end.qvel, worst(state.status, end.status)), end


def load_model(source: Any) -> Model:
    """Read a planar model from a `mujoco.MjModel` or the path of an XML file. It needs MuJoCo.

    A model that the engine cannot simulate is refused, with every cause and the edit that removes it.
    """
    return models.read_model(source, planar=True)
