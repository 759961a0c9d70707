"""What Gymnasium's MuJoCo envs have for their joints: `set_state`, `state_vector`, `data.qpos` and `data.qvel`."""

import copy
import dataclasses
from typing import Any, NoReturn, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.env import Env
from jaxenv.core.trees import PyTree, select
from jaxenv.core.vector import VectorEnv
from jaxenv.envs.mujoco.states import MujocoState, physics_in
from jaxenv.native.episodes import NativeState
from jaxenv.wrappers.layers import changing_unwrapped_state, unwrapped_state

_NAMES = ("set_state", "state_vector", "data")


class Holder(Protocol):
    """What keeps the state of an export's instances."""

    @property
    def env(self) -> Any: ...
    @property
    def has_begun(self) -> bool: ...
    def get_joints(self, i: int) -> tuple[ArrayLike, ArrayLike]: ...
    def set_joints(self, i: int, qpos: np.ndarray, qvel: np.ndarray) -> None: ...


def is_about_joints(env: Env | None, name: str) -> bool:
    return name in _NAMES and hasattr(type(env), "state_at")  # Importing MujocoEnv would load the engine.


@dataclasses.dataclass(frozen=True, repr=False)
class Joints:
    """The three attributes of instance `i`."""

    holder: Holder
    i: int

    def set_state(self, qpos: ArrayLike, qvel: ArrayLike) -> None:
        """Put the joints at these positions and velocities. The episode goes on from there."""
        env = self.holder.env
        joints = _checked("qpos", qpos, env.init_qpos.shape), _checked("qvel", qvel, env.init_qvel.shape)
        if not self.holder.has_begun:
            raise RuntimeError("There is no episode for set_state to change. Call reset first.")
        self.holder.set_joints(self.i, *joints)

    def state_vector(self) -> np.ndarray:
        """The positions and then the velocities."""
        return np.concatenate(self.read())

    @property
    def data(self) -> "Data":
        return Data(self)

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        env = self.holder.env
        joints = self.holder.get_joints(self.i) if self.holder.has_begun else (env.init_qpos, env.init_qvel)
        qpos, qvel = (np.array(each, np.float64) for each in joints)
        if np.isnan(qpos).all():
            raise RuntimeError(
                f"Instance {self.i} has just ended, and these envs keep an episode's last joints only once joints have "
                "been asked for, since that slows each step. Before the first step, call envs.get_attr('data'), or in "
                "Tianshou envs.get_env_attr('data')."
            )
        return qpos, qvel


class Data:
    """As MuJoCo's data does, it follows the env. Its arrays do not, and are read-only, since a write would be lost."""

    _joints: Joints

    def __init__(self, joints: Joints) -> None:
        vars(self)["_joints"] = joints

    @property
    def qpos(self) -> np.ndarray:
        return _read_only(self._joints.read()[0])

    @property
    def qvel(self) -> np.ndarray:
        return _read_only(self._joints.read()[1])

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"An export's data has only qpos and qvel, and no {name!r}. Step the jaxenv.Env for more.")

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"Assigning data.{name} would not reach the env. Call set_state(qpos, qvel).")

    def __copy__(self) -> Self:
        """A copy of MuJoCo's data stays as it is."""
        return copy.deepcopy(self)


def joints_in(env_state: PyTree) -> tuple[jax.Array, jax.Array]:
    physics = _only_physics(env_state)
    return physics.qpos, physics.qvel


def placed(env: Any, env_state: PyTree, qpos: jax.Array, qvel: jax.Array) -> PyTree:
    """The state with other joints, and readings that follow them as after `mj_forward`. All else stays."""
    old = _only_physics(env_state)
    new = env.state_at(qpos, qvel, act=old.act, mocap_pos=old.mocap_pos, mocap_quat=old.mocap_quat)
    new = new._replace(qacc_warmstart=old.qacc_warmstart)
    return jax.tree.map(lambda node: new if node is old else node, env_state, is_leaf=lambda node: node is old)


def get_in_batch(envs: VectorEnv, state: PyTree, i: jax.Array, has_ended: jax.Array) -> tuple[jax.Array, jax.Array]:
    """An instance that `has_ended` is shown as its last step left it, although it has reset itself."""
    native, row = unwrapped_state(state), _row(envs, i)
    current, final = (joints_in(episode.env_state) for episode in (native.episode, native.final or native.episode))
    return jnp.where(has_ended, final[0][row], current[0][row]), jnp.where(has_ended, final[1][row], current[1][row])


def set_in_batch(envs: VectorEnv, state: PyTree, i: jax.Array, has_ended: jax.Array, *joints: jax.Array) -> PyTree:
    """As in Gymnasium, what is set after an episode's end does not outlast the reset."""
    env, row = envs.instance(state, i)[0], _row(envs, i)
    is_chosen = jnp.arange(envs.unwrapped.num_envs) == row

    def changed(episode: Any, mask: jax.Array) -> Any:
        own = placed(env, jax.tree.map(lambda x: x[row], episode.env_state), *joints)
        everywhere = jax.tree.map(lambda x, batch: jnp.broadcast_to(x, batch.shape), own, episode.env_state)
        return episode._replace(env_state=select(mask, everywhere, episode.env_state))

    def change(native: NativeState) -> NativeState:
        final = native.final and changed(native.final, is_chosen & has_ended)
        return native._replace(episode=changed(native.episode, is_chosen & ~has_ended), final=final)

    return changing_unwrapped_state(state, change)


def with_unknown_endings(envs: VectorEnv, state: PyTree) -> PyTree:
    """The state for the same envs once they keep final states, with NaN for those that were not kept."""

    def unknown(leaf: jax.Array) -> jax.Array:
        return jnp.full_like(leaf, jnp.nan if jnp.issubdtype(leaf.dtype, jnp.floating) else 0)

    return changing_unwrapped_state(state, lambda native: native._replace(final=jax.tree.map(unknown, native.episode)))


def _row(envs: VectorEnv, i: jax.Array) -> jax.Array:
    return i // (envs.num_envs // envs.unwrapped.num_envs)


def _only_physics(env_state: PyTree) -> MujocoState:
    if len(found := physics_in(env_state)) > 1:
        raise TypeError(f"This env's state holds {len(found)} MujocoStates, so an export cannot tell which is meant.")
    return found[0]


def _checked(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    with np.errstate(over="ignore"):
        array = np.array(values, jnp.result_type(float))
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but is {array}.")
    return array


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
