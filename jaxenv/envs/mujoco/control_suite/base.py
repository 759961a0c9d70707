"""What the tasks of the DeepMind Control Suite share."""

import abc
import dataclasses
import math
import numbers
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv import TimeStep, field, kernel, ops
from jaxenv.mujoco import Kinematics, MujocoEnv, MujocoState
from jaxenv.spaces import Box, Dict

from . import needs
from .starts import first_accepted
from .vectors import normalized

Shapes = dict[str, tuple[int, ...]]
_USUAL_LIMIT = 1000
TORSO_VELOCITY = {"torso_subtreelinvel": "subtreelinvel of torso"}


class ControlState(NamedTuple):
    physics: MujocoState
    target: Any = None  # Where it is in this episode, if it moves between episodes.
    arrays: Any = None  # Those of the model that were drawn for this episode, by name.


class ControlTask(MujocoEnv):
    """As in dm_control, an observation is of the state after the step. Only what hangs on forces is of its last part.

    `frame_skip` and the time limit follow from the model's timestep, unless `physics_steps` sets the former.
    """

    frame_skip: int = field(default=None, kw_only=True)  # It is worked out, and refused if it is given.
    physics_steps: int | None = field(default=None, static=True, kw_only=True)

    max_episode_steps: int | None = _USUAL_LIMIT
    readings: tuple[str, ...] = ()
    default_camera = 0

    _has_target = False
    _target_form = "x, y and z"
    _arrays_of_episodes: ClassVar[tuple[str, ...]] = ()  # The model's arrays that a reset draws, unless they are set.
    _has_act = False
    _starts_within_limits = True
    _control_timestep: ClassVar[float | None] = None  # In seconds. None is the model's timestep.
    _time_limit: ClassVar[float | None] = None  # In seconds. It is needed only without a control timestep.
    _joints: ClassVar[dict[str, str] | None] = None  # Their names and kinds in order, if dm_control names them.
    _sensors: ClassVar[dict[str, str]] = {}  # The subjects of those that dm_control reads and we work out.

    def replace(self, **changes: Any) -> Self:
        kept = {x.name: getattr(self, x.name) for x in dataclasses.fields(self) if x.name != "frame_skip"}
        if kept["max_episode_steps"] == self._own_limit:
            del kept["max_episode_steps"]
        return type(self)(**kept | changes)

    def defaults_from_model(self, given: Collection[str]) -> dict[str, Any]:
        if "frame_skip" in given:
            raise ValueError(
                "The Control Suite takes no frame_skip. To repeat each action, wrap the envs in "
                "jaxenv.wrappers.ActionRepeat. To set the number of physics steps in one step, pass physics_steps."
            )
        if unmet := ", and ".join(self._unmet_needs()):
            raise ValueError(
                f"This task needs the model in xml_file to have {unmet}. Edit the model, or write a task for it on "
                "jaxenv.mujoco.MujocoEnv."
            )
        limit = self.max_episode_steps if "max_episode_steps" in given else self._own_limit
        return {"frame_skip": self._num_physics_steps(), "max_episode_steps": limit}

    def __check_init__(self) -> None:
        if missing := [name for name in type(self).readings if name not in self.readings]:
            raise ValueError(f"{type(self).__name__} needs the readings {missing}. Add them to those that you want.")

    @property
    def observation_space(self) -> Dict:
        return Dict.ordered({name: Box(-np.inf, np.inf, shape, np.float64) for name, shape in self._shapes.items()})

    @property
    def action_space(self) -> Box:
        low, high = self.model_info.actuator_ctrlrange.T
        return Box(low, high, dtype=np.float64)

    def reset(self, key: jax.Array) -> tuple[ControlState, Any]:
        pose_key, target_key = jax.random.split(key)
        return self.reset_to(*self._start(pose_key), self._draw_target(target_key))

    def reset_to(  # type: ignore[override]
        self, qpos: ArrayLike, qvel: ArrayLike, target: Any = None, act: Any = None, arrays: Any = None
    ) -> tuple[ControlState, Any]:
        """Like `reset`, to this state. The state after a reset shows which of the last three a task has.

        `target` is where the target is, `act` is the actuators' own state, and `arrays` are those of the model that
        change between episodes.
        """
        if self._has_target and np.shape(target) != (3,):
            raise ValueError(f"This task needs the {self._target_form} of its target, but target is {target!r}.")
        if not self._has_target and target is not None:
            raise ValueError("This task has no target that moves between episodes. Leave target out.")
        if set(arrays or ()) != set(self._drawn):
            raise ValueError(f"arrays must be a dict with the keys {self._drawn}, but has {list(arrays or ())}.")
        place = jnp.asarray(target, float) if self._has_target else None
        arrays = {name: jnp.asarray(arrays[name], float) for name in self._drawn} or None
        state = ControlState(self._with(arrays)._physics_at(qpos, qvel, place, act), place, arrays)
        return state, self.observe(state)

    def observe(self, state: ControlState) -> Any:
        return self._obs_and_reward(state._replace(arrays=None), jnp.zeros(self.model_info.nu))[0]

    def step(self, key: jax.Array, state: ControlState, action: jax.Array) -> tuple[ControlState, TimeStep]:
        state = state._replace(physics=self._with(state.arrays).simulate(state.physics, action))
        obs, reward = self._obs_and_reward(state._replace(arrays=None), self.action_space.conform(action, "action"))
        return state, TimeStep(obs=obs, reward=reward, terminated=self._has_ended(state))

    @property
    def _drawn(self) -> list[str]:
        return [name for name in self._arrays_of_episodes if getattr(self, name) is None]

    def _with(self, arrays: dict[str, jax.Array] | None) -> Self:
        return self.replace(**arrays) if arrays else self

    def _physics_at(self, qpos: ArrayLike, qvel: ArrayLike, target: Any, act: Any) -> MujocoState:
        mocap = self._mocap_at(target)
        if act is None and not self._has_act:
            return self.state_at(qpos, qvel, **mocap)
        # dm_control reads the first sensors with the actuators off.
        return self.replace(gear_scale=0.0).state_at(qpos, qvel, act=act, **mocap)

    def _mocap_at(self, target: Any) -> dict[str, Any]:
        """The `mocap_pos` and `mocap_quat` for this target, if it moves bodies."""
        return {}

    @property
    def _own_limit(self) -> int | None:
        if self._time_limit is None or self.physics_steps is not None:
            return _USUAL_LIMIT
        return math.ceil(self._time_limit / self.model_info.timestep)

    def _num_physics_steps(self) -> int:
        if self.physics_steps is not None:
            if not isinstance(self.physics_steps, numbers.Integral) or self.physics_steps < 1:
                raise ValueError(f"physics_steps must be an int of at least 1, but got {self.physics_steps!r}.")
            return int(self.physics_steps)
        timestep = self.model_info.timestep
        count = (self._control_timestep or timestep) / timestep
        if count < 1 - 1e-8 or abs(count - round(count)) > 1e-8:
            raise ValueError(
                f"A step of this task lasts {self._control_timestep} s, which is no multiple of the timestep in "
                f"xml_file, {timestep} s. Change the timestep, or pass physics_steps."
            )
        return round(count)

    def _unmet_needs(self) -> Iterator[str]:
        """What the model lacks, for the task to mean on it what dm_control's would."""
        yield from needs.of_joints(self.model_info, self._joints)
        yield from needs.of_sensors(self.model_info, self._sensors)
        yield from needs.of_target(self.model_info) if self._has_target else ()

    def _size_of_site(self, site: str) -> tuple[float, ...]:
        size = self.model_info.site(site).size
        assert size is not None  # A model keeps those that these tasks read.
        return size

    def _radius_of(self, geom: str) -> float:
        return self.model_info.geom(geom).size[0]

    def _has_floor_of(self, half_width: float) -> bool:
        return any(geom.name == "floor" and geom.size[0] == half_width for geom in self.model_info.geoms)

    def _touches(self, state: ControlState, *names: str) -> list[jax.Array]:
        return [jnp.log1p(self.sensor(state, name)[0]) for name in names]

    @property
    @abc.abstractmethod
    def _shapes(self) -> Shapes:
        """The shapes of the observation's parts, in dm_control's order."""

    @abc.abstractmethod
    def _parts(self, state: ControlState, pose: Kinematics) -> tuple[Any, ...]:
        """The observation's parts, in the same order."""

    @abc.abstractmethod
    def _reward(self, state: ControlState, pose: Kinematics, controls: jax.Array) -> jax.Array: ...

    def _has_ended(self, state: ControlState) -> Any:
        return False

    def _start(self, key: jax.Array) -> tuple[ArrayLike, ArrayLike]:
        return self._random_joints(key), self.init_qvel

    def _draw_target(self, key: jax.Array) -> jax.Array | None:
        return None

    @jax.jit(inline=True)  # So that a reset and a step share one trace.
    @kernel
    def _obs_and_reward(self, state: ControlState, controls: jax.Array) -> tuple[dict[str, jax.Array], jax.Array]:
        pose = self.kinematics(state.physics.qpos, state.physics.qvel, **_mocap_of(state))
        parts = [jnp.asarray(part, float) for part in self._parts(state, pose)]
        obs = dict(zip(self._shapes, parts, strict=True))
        return obs, jnp.asarray(self._reward(state, pose, controls), float)

    @jax.jit(inline=True)
    @kernel
    def _random_joints(self, key: jax.Array) -> jax.Array:
        """Each limited joint anywhere in its range, and each other hinge or free joint turned at random."""
        joints, lower, upper = self.model_info.joints, self.init_qpos.copy(), self.init_qpos.copy()
        quaternions = [slice(joint.qposadr + 3, joint.qposadr + 7) for joint in joints if joint.type == "free"]
        for joint in joints:
            if joint.range and self._starts_within_limits:
                lower[joint.qposadr], upper[joint.qposadr] = joint.range
            elif joint.type == "hinge":
                lower[joint.qposadr], upper[joint.qposadr] = -math.pi, math.pi
        for at in quaternions:  # dm_control draws no negative component, so not every rotation is as likely.
            lower[at], upper[at] = 0, 1
        qpos = lower + (upper - lower) * ops.uniform(key, lower.shape)
        for at in quaternions:
            qpos = qpos.at[at].set(normalized(qpos[at]))
        return qpos

    def _without_contacts(self, draw: Callable[[jax.Array], jax.Array], key: jax.Array) -> jax.Array:
        qpos: jax.Array = first_accepted(lambda i, _: draw(jax.random.fold_in(key, i)), self.has_contacts)
        return qpos


def _mocap_of(state: ControlState) -> dict[str, Any]:
    return {"mocap_pos": state.physics.mocap_pos, "mocap_quat": state.physics.mocap_quat}


def check_move_speed(speed: float) -> None:
    if not (isinstance(speed, numbers.Real) and 0 <= speed < math.inf):
        raise ValueError(f"move_speed must be a finite number that is not negative, but got {speed!r}.")
