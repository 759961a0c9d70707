"""What the tasks of the DeepMind Control Suite share."""

import abc
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import TimeStep, kernel, ops
from jaxenv.core.arguments import checked_count
from jaxenv.core.struct import field, field_values
from jaxenv.envs.mujoco import picture
from jaxenv.envs.mujoco.base import number_of
from jaxenv.envs.mujoco.control_suite import needs
from jaxenv.envs.mujoco.control_suite.scene import Scene
from jaxenv.envs.mujoco.models import check_needs, model_for, settled
from jaxenv.envs.mujoco.spatial.base import MujocoEnv, MujocoState, check_own_readings
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.model import Geom, Joint, Numbers
from jaxenv.spaces import Box, Dict

Shapes = dict[str, tuple[int, ...]]
_MOST_DRAWS = 1000
_USUAL_LIMIT = 1000
TORSO_VELOCITY = {"torso_subtreelinvel": "subtreelinvel of torso"}
_RED = (0.8, 0.25, 0.25, 1.0)


class ControlState(NamedTuple):
    physics: MujocoState
    target: Any = None  # Where it is in this episode, if it moves between episodes.


class ControlTask(MujocoEnv):
    """As in dm_control, an observation is of the state after the step, except for touch, felt in its last part.

    `frame_skip` and the time limit follow from the model's timestep, unless `physics_steps` sets the former.
    """

    frame_skip: int = field(default=None, kw_only=True)  # It is worked out, and refused if it is given.
    physics_steps: int | None = field(default=None, static=True, kw_only=True)

    max_episode_steps = _USUAL_LIMIT
    readings = ()
    camera_azimuth = 90.0
    camera_elevation = -8.0

    _camera_center: ClassVar[Numbers | None] = None  # What the camera looks at, if it does not follow the body.
    _has_target = False
    _starts_within_limits = True
    _control_timestep: ClassVar[float | None] = None  # In seconds. None is the model's timestep.
    _time_limit: ClassVar[float | None] = None  # In seconds. It is needed only without a control timestep.
    _joints: ClassVar[dict[str, str] | None] = None  # Their names and kinds in order, if dm_control names them.
    _sensors: ClassVar[dict[str, str]] = {}  # Those that dm_control reads and we work out, with their subjects.

    def replace(self, **changes: Any) -> Self:
        kept = field_values(self)
        del kept["frame_skip"]
        if kept["max_episode_steps"] == self._own_limit:
            del kept["max_episode_steps"]
        return type(self)(**kept | changes)

    def _settle_defaults(self, given: Collection[str]) -> None:
        if "frame_skip" in given:
            raise ValueError(
                "The Control Suite takes no frame_skip. To repeat each action, wrap the envs in "
                "jaxenv.wrappers.ActionRepeat. To set the number of physics steps in one step, pass physics_steps."
            )
        vars(self)["xml_file"] = settled(self.xml_file, planar=False)
        vars(self)["frame_skip"] = self._num_physics_steps()
        if "max_episode_steps" not in given:
            vars(self)["max_episode_steps"] = self._own_limit
        check_needs(self._unmet_needs())

    def __check_init__(self) -> None:
        check_own_readings(self)

    @property
    def observation_space(self) -> Dict:
        boxes = {name: Box(-np.inf, np.inf, shape, np.float64) for name, shape in self._shapes.items()}
        return Dict(boxes)._in_order(self._order_in_dm_control)

    @property
    def action_space(self) -> Box:
        low, high = self._control_range
        return Box(low, high, dtype=np.float64)

    def reset(self, key: jax.Array) -> tuple[ControlState, Any]:
        pose_key, target_key = jax.random.split(key)
        return self.reset_to(*self._start(pose_key), self._draw_target(target_key))

    def reset_to(self, qpos: ArrayLike, qvel: ArrayLike, target: Any = None) -> tuple[ControlState, Any]:  # type: ignore[override]
        """Like `reset`, to this state. `target` is its x, y and z, for a task whose target moves between episodes."""
        if self._has_target and np.shape(target) != (3,):
            raise ValueError(f"This task needs the x, y and z of its target, but target is {target!r}.")
        if not self._has_target and target is not None:
            raise ValueError("This task has no target that moves between episodes. Leave target out.")
        place = jnp.asarray(target, float) if self._has_target else None
        state = ControlState(self._state_at(*self._checked_joints(qpos, qvel)), place)
        return state, self.observe(state)

    def observe(self, state: ControlState) -> Any:  # type: ignore[override]
        return self._judged(state, jnp.zeros(len(self._model.motors)))[0]

    def step(self, key: jax.Array, state: ControlState, action: jax.Array) -> tuple[ControlState, TimeStep]:
        state = state._replace(physics=self.simulate(state.physics, action))
        obs, reward = self._judged(state, self._controls(action))
        return state, TimeStep(obs=obs, reward=reward, terminated=False)

    def render(self, state: ControlState) -> jax.Array:  # type: ignore[override]
        camera = self._camera._replace(center=self._camera_center)
        geoms = tuple(geom for geom in self._model.geoms if geom.name != "target") + self._markers()
        return picture.draw(
            self._model._replace(geoms=geoms), state.physics.qpos, camera, self.render_size, state.target
        )

    @property
    def _order_in_dm_control(self) -> tuple[str, ...]:
        """For `to_dm_env` and `FlattenObservation`, since code that flattens dm_control's observations relies on it."""
        return tuple(self._shapes)

    @property
    def _own_limit(self) -> int:
        if self._time_limit is None or self.physics_steps is not None:
            return _USUAL_LIMIT
        return math.ceil(self._time_limit / self._model.timestep)

    def _num_physics_steps(self) -> int:
        if self.physics_steps is not None:
            return checked_count("physics_steps", self.physics_steps)
        timestep = self._model.timestep
        count = (self._control_timestep or timestep) / timestep
        if count < 1 - 1e-8 or abs(count - round(count)) > 1e-8:
            raise ValueError(
                f"A step of this task lasts {self._control_timestep} s, which is no multiple of the timestep in "
                f"xml_file, {timestep} s. Change the timestep, or pass physics_steps."
            )
        return round(count)

    def _unmet_needs(self) -> Iterator[str]:
        """What the model lacks, for the task to mean on it what dm_control's would."""
        yield from needs.of_joints(self._model, self._joints)
        yield from needs.of_sensors(self._model, self._sensors)
        yield from needs.of_target(self._model) if self._has_target else ()

    @property
    def _target_size(self) -> Numbers:
        """Of the site. A run that stored its model without that was trained with the built-in model's."""
        models = self._model, model_for(type(self).xml_file)
        return next(filter(None, (x.sites[number_of("site", "target", x.sites)].size for x in models)))

    @property
    def _sizes(self) -> tuple[int, int]:
        """Of qpos and qvel."""
        return len(self.init_qpos), len(self.init_qvel)

    def _radius_of(self, geom: str) -> float:
        return self._geom(geom).size[0]

    def _geom(self, name: str) -> Geom:
        return self._model.geoms[number_of("geom", name, self._model.geoms)]

    @property
    @abc.abstractmethod
    def _shapes(self) -> Shapes:
        """Those of the observation's parts, in dm_control's order."""

    @abc.abstractmethod
    def _parts(self, scene: Scene) -> tuple[Any, ...]:
        """Those of the observation, in the same order."""

    @abc.abstractmethod
    def _reward(self, scene: Scene, controls: list[Scalar]) -> Scalar: ...

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._random_joints(key), self.init_qvel

    def _draw_target(self, key: jax.Array) -> jax.Array | None:
        return None

    def _markers(self) -> tuple[Geom, ...]:
        """What shows the target. If that moves between episodes, this is one geom, placed relative to it."""
        return ()

    @jax.jit(inline=True)  # So that a reset and a step share one trace.
    @kernel
    def _judged(self, state: ControlState, controls: jax.Array) -> tuple[dict[str, jax.Array], jax.Array]:
        scene = Scene(self._model, self._scales(), state)
        obs = dict(zip(self._shapes, map(_as_array, self._parts(scene)), strict=True))
        return obs, jnp.asarray(self._reward(scene, list(jnp.unstack(controls))), float)

    @jax.jit(inline=True)
    @kernel
    def _random_joints(self, key: jax.Array) -> jax.Array:
        """Each limited joint anywhere in its range, and each other hinge or free joint turned at random."""
        joints = [
            x if self._starts_within_limits else x._replace(limit=None, unenforced_range=None)
            for x in self._model.joints
        ]
        lower, upper = np.concatenate([_range_of(joint) for joint in joints]).T
        qpos = lower + (upper - lower) * ops.uniform(key, lower.shape)
        for joint, at in zip(self._model.joints, self._model.position_ranges(), strict=True):
            if joint.kind == "free":
                qpos = qpos.at[at.start + 3 : at.stop].set(normalized(qpos[at.start + 3 : at.stop]))
        return qpos

    def _without_contacts(self, draw: Callable[[jax.Array], jax.Array], key: jax.Array) -> jax.Array:
        def attempt(failures: Any) -> tuple[Any, Any, Any]:
            has_failed = self._engine.has_contacts(qpos := draw(jax.random.fold_in(key, failures)))
            return failures + has_failed, has_failed, qpos

        first = attempt(jnp.uint32(0))
        qpos: jax.Array = jax.lax.while_loop(lambda x: x[1] & (x[0] < _MOST_DRAWS), lambda x: attempt(x[0]), first)[2]
        return qpos


def normalized(vector: jax.Array) -> jax.Array:
    return vector * jax.lax.rsqrt(jnp.sum(vector * vector))


def ball(radius: float) -> Geom:
    return Geom("target", "sphere", 0, (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0), (radius, 0.0, 0.0), _RED)


def disc(radius: float, place: Numbers, upright: bool) -> Geom:
    """A ball would hide what is inside it."""
    orientation = (1.0, float(upright), 0.0, 0.0)
    return Geom("target", "cylinder", 0, place, orientation, (radius, radius / 100, 0.0), _RED)


def _range_of(joint: Joint) -> list[tuple[float, float]]:
    """For each of its entries of qpos."""
    unmoved = [(x, x) for x in joint.reference]
    if joint.kind == "free":  # dm_control draws no negative component, so not every rotation is as likely.
        return unmoved[:3] + [(0.0, 1.0)] * 4
    if span := joint.span:
        return [(span[0], span[1])]
    return [(-math.pi, math.pi)] if joint.kind == "hinge" else unmoved


def _as_array(part: Any) -> jax.Array:
    is_vector = isinstance(part, list | tuple | Vec3)
    return jnp.stack([jnp.asarray(x, float) for x in part]) if is_vector else jnp.asarray(part, float)
