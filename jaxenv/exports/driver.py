"""The stateful driver behind every vector export. It owns the jit, the keys and the state."""

import collections
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.bridges.bridged import BridgedVectorEnv, bridge_under
from jaxenv.bridges.host.errors import BridgeError
from jaxenv.core.arguments import checked_count, checked_index
from jaxenv.core.env import Env
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import raising_host_errors
from jaxenv.core.vector import VectorEnv, check_single_agent, check_vector_env
from jaxenv.exports import joints, untrusted
from jaxenv.exports.attributes import read_from_instances
from jaxenv.exports.bundle import Bundle, bundle, fetching
from jaxenv.exports.forks import refuse_in_a_fork
from jaxenv.exports.shared import (
    check_actions,
    checked_render_mode,
    copier,
    has_reset_info,
    key_for,
    own_actions,
    reset_info,
    row,
)
from jaxenv.native.envs import NativeVectorEnv
from jaxenv.native.episodes import NativeState
from jaxenv.runtime.devices import copied_to, spare_cpu
from jaxenv.runtime.xla import materialize, on_one_thread
from jaxenv.wrappers.layers import env_states, keeping_final_states, render_final

Seeds = int | Sequence[int | None] | None


class Outcome(NamedTuple):
    """What the exports read of a `VectorTimeStep`, which is slower to make. Its arrays may be JAX's, or read-only."""

    obs: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Any
    status: Any
    final_obs: Any
    episode_return: Any
    episode_length: Any

    @classmethod
    def of(cls, ts: VectorTimeStep) -> Self:
        return cls(*(getattr(ts, name) for name in cls._fields))


class Step(NamedTuple):
    """A step as NumPy arrays of the caller's own."""

    final_obs: Any
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    info: dict[str, Any]
    status: list[int]

    def infos(self, ids: Sequence[int]) -> list[dict[str, Any]]:
        return [untrusted.with_status(row(self.info, i), self.status[i]) for i in ids]


class Driver:
    """The envs reset themselves. An instance is `waiting` from then until its new episode is asked for or stepped."""

    def __init__(
        self, envs: VectorEnv, render_mode: str | None = None, jax_arrays: bool = False, shows_endings: bool = False
    ) -> None:
        """An export that `shows_endings` leaves an instance where its episode has ended, until it is reset."""
        refuse_in_a_fork()
        check_vector_env(envs)
        check_single_agent(envs, "An export")
        self.render_mode = checked_render_mode(render_mode)
        self.num_envs, self.bridge = envs.num_envs, bridge_under(envs)
        self.observation_space, self.action_space = map(to_gymnasium, (envs.observation_space, envs.action_space))
        self.copied = copier(self.observation_space)
        self.envs = envs = keeping_final_states(envs) if render_mode and not self.bridge else envs
        self.waiting = np.zeros(self.num_envs, bool)
        self._state: PyTree = None
        # Passing each of one instance's arrays to a step would take longer than the step.
        self._bundles_state = self.num_envs == 1 and envs.mesh is None and not jax_arrays and not self.bridge
        self._reset_info: PyTree = None  # For this state, if the last step brought it along.
        self._jax_arrays, self._shows_endings = jax_arrays, shows_endings
        self._device: Any = None
        self._actions = envs.action_space
        # A bridge steps sooner without jit, unless it has wrappers.
        compiled: Any = (lambda method: method) if isinstance(envs, BridgedVectorEnv) else jax.jit
        self._reset, self._reset_where = compiled(envs.reset), compiled(functools.partial(_reset_where, envs))
        self._observe = compiled(_opening(envs.observe))
        self._describe_starts = compiled(_opening(functools.partial(_reset_infos, envs)))
        self._step = compiled(
            envs.step if jax_arrays or envs is self.bridge else functools.partial(_bundled_step, envs)
        )
        if not jax_arrays and not self.bridge:
            self._step_sooner()
        draw = functools.partial(render_final, envs)
        self._draw = draw if self.bridge else jax.jit(_opening(draw))
        self._draw_current = envs.render if self.bridge else jax.jit(_opening(envs.render))
        self._reading = functools.cache(lambda read: jax.jit(_opening(functools.partial(read, envs))))
        self._changing = functools.cache(lambda change: jax.jit(functools.partial(_changed, change, envs)))
        self._with_endings = functools.cache(lambda: Driver(keeping_final_states(envs), render_mode, jax_arrays))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The copy shares the compiled functions."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), **copy.deepcopy(self._own_parts(), memo))
        clone._state = self._placed_copy(self._state) if self.has_begun else None
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        if self.envs.mesh is not None:
            raise TypeError("Envs with devices= cannot be pickled. Use copy.deepcopy, or make them without devices.")
        parts = {**self._own_parts(), "_state": jax.tree.map(np.array, self._state) if self.has_begun else None}
        return Driver, (self.envs, self.render_mode, self._jax_arrays, self._shows_endings), parts

    def __setstate__(self, parts: dict[str, Any]) -> None:
        vars(self).update(parts, _state=self._placed_copy(parts["_state"]))

    @property
    def env(self) -> Env | None:
        """The task, for native envs."""
        return _task(self.envs)

    @property
    def has_begun(self) -> bool:
        """Ctrl-C may come after a step has used up the old state, and before the new one is kept."""
        is_used_up = isinstance(self._state, NativeState) and self._state.episode_length.is_deleted()
        return self._state is not None and not is_used_up

    def reset(self, seeds: Seeds = None, mask: np.ndarray | None = None) -> PyTree:
        """Begin an episode in each instance of the mask, and return all current observations, in JAX."""
        refuse_in_a_fork()
        self._reset_info = None
        groups = self._seed_groups(seeds, np.ones(self.num_envs, bool) if mask is None else mask)
        if not self.has_begun:
            seed = next(iter(groups), None)
            state, _ = self._call(self._reset, key_for(seed))
            state = jax.jit(bundle)(state) if self._bundles_state else state
            self._state = copied_to(self._device, state) if self._device else state
            self.waiting = ~groups.pop(seed, np.zeros(self.num_envs, bool))
        for seed, members in groups.items():
            # One that is waiting has begun an episode already, and a second reset would skip that.
            if (anew := members & ~self.waiting if seed is None else members).any():
                self._state = self._call(self._reset_where, self._state, anew, None if seed is None else key_for(seed))
            self.waiting &= ~members
        return self._observe(self._state)

    def step(self, actions: Any, mask: np.ndarray | None = None) -> Outcome:
        """Step all instances, or those in the mask."""
        refuse_in_a_fork()
        if not self.has_begun:
            raise RuntimeError("These envs have not been reset, or failed in the last step. Call reset first.")
        actions = own_actions(self._actions, actions, keep_jax=not self._bundles_state)
        if not self.bridge:  # A Gym env decides for itself.
            check_actions(self._actions, actions, (self.num_envs,), mask)
        self._state, results = self._call(self._step, self._state, actions, mask)
        ts: Outcome
        if self._bundles_state:
            ts, self._reset_info = results
        else:
            ts, self._reset_info = results.fetch() if isinstance(results, Bundle) else (Outcome.of(results), None)
        done = np.asarray(ts.terminated) | np.asarray(ts.truncated)
        self.waiting = done if mask is None else np.where(mask, done, self.waiting)
        if np.count_nonzero(status := np.asarray(ts.status)):
            untrusted.report(status.max())
        return ts

    def reset_info(self) -> dict[str, Any]:
        """What Gymnasium's env reports at a reset. A row holds only if its instance is at an episode's start."""
        if self._reset_info is None:
            self._reset_info = self._describe_starts(self._state) if has_reset_info(self.env) else {}
        return dict(self._reset_info)

    def to_numpy(self, ts: Outcome) -> Step:
        flags, info = (np.array(ts.terminated), np.array(ts.truncated)), jax.tree.map(np.array, dict(ts.info))
        return Step(self.copied(ts.final_obs), np.array(ts.reward, float), *flags, info, np.asarray(ts.status).tolist())

    def frames(self, ended: np.ndarray | None = None) -> list[np.ndarray]:
        """A native instance in `ended` is drawn as its last step left it."""
        if not self.has_begun:
            raise RuntimeError("There is nothing to draw yet. Call reset first.")
        draws = [self._draw if ended is not None and ended[i] else self._draw_current for i in range(self.num_envs)]
        return [np.array(draw(self._state, i)) for i, draw in enumerate(draws)]

    def get_attr(self, name: str, ids: Sequence[int]) -> list[Any]:
        """An attribute of each of these Gym envs, or a parameter of each of these native instances."""
        if self.env is None:
            return self.gym_envs(f"Reading {name!r}").get_attr(name, ids)
        if joints.is_about_joints(self.env, name):
            self._keep_endings()
            return [getattr(joints.Joints(self, checked_index(i, self.num_envs)), name) for i in ids]
        return read_from_instances(self.envs, _opened(self._state) if self.has_begun else None, name, ids)

    def call(self, caller: str, name: str, ids: Sequence[int], /, *args: Any, **keywords: Any) -> list[Any]:
        """Call a method of each of these Gym envs, or one about the joints of these native instances."""
        if joints.is_about_joints(self.env, name):
            return [method(*args, **keywords) for method in self.get_attr(name, ids)]
        return self.gym_envs(caller).call(name, *args, ids=ids, **keywords)

    def get_joints(self, i: int) -> Any:
        return self._reading(joints.get_in_batch)(self._state, i, self.waiting[i])

    def set_joints(self, i: int, qpos: np.ndarray, qvel: np.ndarray) -> None:
        self.change(joints.set_in_batch, i, self.waiting[i], qpos, qvel)

    def change(self, change: Callable[..., PyTree], *arguments: Any) -> None:
        """Replace the state of native envs by `change(envs, state, *arguments)`."""
        state = self._changing(change)(self._state, *arguments)
        if self.envs.mesh is not None:  # An array that is split in another way would compile the step again.
            state = jax.tree.map(lambda new, old: jax.device_put(new, old.sharding), state, self._state)
        self._state = state

    def gym_envs(self, caller: str) -> BridgedVectorEnv:
        """The bridged envs, for calls that only Gym envs can honour."""
        if self.bridge is None:
            raise AttributeError(
                f"{caller} needs envs from from_gym: a native env is a pure function, which nothing can change. "
                "Set its parameters where you make it, or with per_env or randomize."
            )
        return self.bridge

    def _keep_endings(self) -> None:
        """Remember where episodes end. That slows a step by a tenth, so it waits until joints are asked for."""
        native: Any = self.envs.unwrapped
        if self._shows_endings and not native.keeps_final_states:
            state = self._changing(joints.with_unknown_endings)(self._state) if self.has_begun else None
            vars(self).update(vars(self._with_endings()), **self._own_parts(), _state=state)

    def _step_sooner(self) -> None:
        """Waking another thread, or allocating a new state, takes longer than a cheap env's step."""
        if self._bundles_state:
            self._step = fetching(functools.partial(_described_step, self.envs), compiler_options=on_one_thread())
        else:
            donated = 0 if self.envs is self.envs.unwrapped else ()  # Ctrl-C must not cost a wrapper its statistics.
            step = functools.partial(_bundled_step, self.envs)
            self._step = jax.jit(step, donate_argnums=donated, compiler_options=on_one_thread())
        self._device = spare_cpu() if self.envs.mesh is None and jax.default_backend() == "cpu" else None

    def _own_parts(self) -> dict[str, Any]:
        """What a copy must not share, apart from the state."""
        if self.bridge:
            raise TypeError("An export of bridged envs cannot be copied or pickled. Call from_gym again for more envs.")
        return {name: getattr(self, name) for name in ("observation_space", "action_space", "waiting")}

    def _placed_copy(self, state: PyTree) -> PyTree:
        """A step uses up the state that it is given, so no two drivers may hold the same arrays."""
        return copied_to(self._device, state) if self._device else jax.tree.map(jnp.copy, state)

    def _call(self, function: Any, *arguments: Any) -> Any:
        try:
            return (raising_host_errors(self.envs, function) if self.bridge else function)(*arguments)
        except (BridgeError, KeyboardInterrupt):
            self._state = None if self.bridge else self._state  # A bridge's state is void after a failure.
            raise

    def _seed_groups(self, seeds: Any, mask: np.ndarray) -> dict[int | None, np.ndarray]:
        """As in Gymnasium, an int means the list `seed + i`. Seeds that count up like that share one key."""
        if seeds is None or np.ndim(seeds) == 0:
            return {None if seeds is None else checked_count("seed", seeds, minimum=0): mask}
        listed = list(seeds)
        if len(listed) != self.num_envs:
            raise ValueError(f"A list of seeds must have one for each of {self.num_envs} envs, but has {len(listed)}.")
        groups: dict[int | None, np.ndarray] = collections.defaultdict(lambda: np.zeros(self.num_envs, bool))
        for i in np.flatnonzero(mask).tolist():
            groups[None if listed[i] is None else (checked_count("seed", listed[i], minimum=0) - i) % 2**128][i] = True
        return groups


def _described_step(envs: VectorEnv, state: PyTree, actions: PyTree, mask: jax.Array | None) -> tuple[PyTree, Any]:
    """In a large batch, some episode starts at most steps, and a second call would cost more than its `info` does."""
    after, ts = envs.step(_opened(state), actions, mask)
    return _kept_like(state, after), (Outcome.of(ts), _reset_infos(envs, after))


def _bundled_step(envs: VectorEnv, *arguments: Any) -> tuple[PyTree, Bundle]:
    state, results = _described_step(envs, *arguments)
    return state, bundle(results, envs.num_envs)


def _reset_where(envs: VectorEnv, state: PyTree, mask: jax.Array, key: jax.Array | None) -> PyTree:
    return _kept_like(state, envs.reset_where(_opened(state), mask, key)[0])


def _changed(change: Callable[..., PyTree], envs: VectorEnv, state: PyTree, *arguments: Any) -> PyTree:
    return _kept_like(state, change(envs, _opened(state), *arguments))


@jax.jit
def _open(state: Bundle) -> PyTree:
    return materialize(state.open())


def _opened(state: PyTree) -> PyTree:
    return _open(state) if isinstance(state, Bundle) else state


def _opening(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda state, *arguments: function(_opened(state), *arguments)


def _kept_like(before: PyTree, after: PyTree) -> PyTree:
    return before.refilled(after) if isinstance(before, Bundle) else after


def _reset_infos(envs: VectorEnv, state: PyTree) -> dict[str, jax.Array]:
    if not has_reset_info(env := _task(envs)):
        return {}
    return jax.vmap(functools.partial(reset_info, env))(env_states(envs, state, final=False))


def _task(envs: VectorEnv) -> Env | None:
    return envs.unwrapped.template.env if isinstance(envs.unwrapped, NativeVectorEnv) else None
