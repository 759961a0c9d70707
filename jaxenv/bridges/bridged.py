"""The VectorEnv whose instances run on the host."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.bridges.callback import call_host, is_tracing, wait_for_callbacks, without_gradient
from jaxenv.bridges.host.engine import Engine
from jaxenv.bridges.host.errors import BridgeError
from jaxenv.bridges.host.host import Host
from jaxenv.bridges.host.pickled import Pickled
from jaxenv.bridges.state import BridgeState, Outcomes, after_recv, after_reset, after_step, first_state, instance_seeds
from jaxenv.core.arguments import checked_count, checked_index, checked_key, checked_mask
from jaxenv.core.env import Env
from jaxenv.core.spaces import Dict, Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.spaces.conversion import from_gymnasium
from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import Style, UnwrappedEnvs, resized
from jaxenv.core.vector import Metadata, VectorEnv, zero_rewards

P = ParamSpec("P")
T = TypeVar("T")
Ids = int | Sequence[int] | None
_TICKET = jax.ShapeDtypeStruct((2,), np.uint32)


class BridgedVectorEnv(UnwrappedEnvs):
    """What `from_gym`, `from_gym_vector` and `from_pettingzoo` return.

    The envs live outside JAX, so only the newest state is valid, and they cannot be vmapped or differentiated.

    Attributes:
        num_workers: The number of worker processes; 0 if the envs run in this one.
    """

    num_envs: int
    num_agents: int | None = field(static=True)
    num_workers: int
    observation_space: Space = field(static=True)
    action_space: Space = field(static=True)
    max_episode_steps: int | None = field(static=True)
    _host: Host = field(static=True, repr=False)
    _info_space: Dict = field(static=True, repr=False)
    _reward_dtype: np.dtype[Any] = field(static=True, repr=False)
    _may_restart: bool = field(repr=False)
    _frame_shape: tuple[int, ...] | None = field(default=None, static=True, repr=False)  # If the state keeps frames.

    mesh = None

    @property
    def metadata(self) -> Metadata:
        name, fps = self._host.label
        workers = "1 worker process" if self.num_workers == 1 else f"{self.num_workers} worker processes"
        place = f"on {workers}" if self.num_workers else "in this process"
        return Metadata(name or "Gym env", fps or Env.render_fps, place)

    def reset(self, key: jax.Array) -> tuple[BridgeState, PyTree]:
        seeds = instance_seeds(checked_key(key), self.num_envs)
        if not is_tracing():
            wait_for_callbacks()
        ticket, obs = self._call(self._host.reset, self._types(self.observation_space), seeds)
        state = self._with_frames(first_state(ticket, obs, zero_rewards(self)))
        return state, state.obs

    def step(
        self, state: BridgeState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[BridgeState, VectorTimeStep]:
        active: Any = np.ones(self.num_envs, bool) if mask is None else checked_mask(mask, self.num_envs)
        operands = (self._checked(state).ticket, active, *self._action_leaves(actions, self.num_envs))
        step = functools.partial(self._host.step, self._frame_shape is not None)
        ticket, outcomes = self._call(step, self._outcome_types(self.num_envs), *operands)
        state, ts = after_step(state, ticket, outcomes, active, self._may_restart)
        return self._with_frames(state), ts

    def reset_where(
        self, state: BridgeState, mask: ArrayLike, key: jax.Array | None = None
    ) -> tuple[BridgeState, PyTree]:
        mask = checked_mask(mask, self.num_envs)
        seeds = () if key is None else (instance_seeds(checked_key(key), self.num_envs),)
        types = self._types(self.observation_space)
        ticket, obs = self._call(self._host.reset_where, types, self._checked(state).ticket, mask, *seeds)
        state = self._with_frames(after_reset(state, ticket, obs, mask))
        return state, state.obs

    def observe(self, state: BridgeState) -> PyTree:
        return self._checked(state).obs

    def send(
        self, state: BridgeState, actions: PyTree, ids: ArrayLike | None = None, *, mask: ArrayLike | None = None
    ) -> BridgeState:
        rows = np.arange(self.num_envs, dtype=np.int32) if ids is None else jnp.asarray(ids)
        if rows.ndim != 1 or not jnp.issubdtype(rows.dtype, jnp.integer):
            raise TypeError(f"ids must be a vector of instance numbers, but is {rows.dtype} of shape {rows.shape}.")
        wanted = np.ones(len(rows), bool) if mask is None else checked_mask(mask, len(rows))
        operands = (self._checked(state).ticket, rows, wanted, *self._action_leaves(actions, len(rows)))
        return state._replace(ticket=jnp.asarray(self._call(self._host.send, (), *operands)[0]))

    def recv(self, state: BridgeState, batch_size: int) -> tuple[BridgeState, jax.Array, VectorTimeStep]:
        if checked_count("batch_size", batch_size) > self.num_envs:
            raise ValueError(f"batch_size must be at most num_envs, {self.num_envs}, but got {batch_size}.")
        types = (jax.ShapeDtypeStruct((batch_size,), np.int32), self._outcome_types(batch_size))
        recv = functools.partial(self._host.recv, batch_size)
        ticket, (ids, outcomes) = self._call(recv, types, self._checked(state).ticket)
        return after_recv(state, ticket, outcomes, ids, self._may_restart)

    def instance(self, state: PyTree, i: ArrayLike) -> NoReturn:
        raise TypeError("A bridged env has no pure Env behind it. Read its instances with get_attr or call.")

    def render(self, state: BridgeState, i: ArrayLike = 0) -> jax.Array:
        """Draw instance `i` as a uint8 array of shape [height, width, 3]. Not under jit."""
        return jnp.asarray(self._ask("render", i, None, self._checked(state).ticket)[0])

    def get_attr(self, name: str, ids: Ids = None) -> list[Any]:
        """An attribute of each instance, or of those in `ids`, found through its Gym wrappers. Not under jit."""
        return [result() for result in self._ask("get_attr", ids, name)]

    def set_attr(self, name: str, values: Any, ids: Ids = None) -> None:
        """Set an attribute that the envs have. A list or tuple holds a value for each; any other goes to all."""
        listed = self._listed("set_attr", ids)
        if not isinstance(values, list | tuple):
            pickled = [Pickled(values)] * len(listed)
        elif len(pickled := [Pickled(value) for value in values]) != len(listed):
            raise ValueError(
                f"A list or tuple must hold a value for each of {len(listed)} instances, but has {len(values)}. "
                f"To give each the whole of it, pass [values] * {len(listed)}."
            )
        self._host.has_set_attr = True
        self._host.ask("set_attr", listed, [(name, each) for each in pickled])

    def call(self, name: str, /, *args: Any, ids: Ids = None, **kwargs: Any) -> list[Any]:
        """Call a method of each instance, or of those in `ids`, and return the results. Not under jit."""
        if name in ("reset", "step", "close"):
            raise ValueError(f"Calling {name} behind the bridge's back would corrupt its episodes. Use envs.{name}.")
        return [result() for result in self._ask("call", ids, Pickled((name, args, kwargs)))]

    def close(self) -> None:
        """Close the envs and end the workers. Calling it again is harmless."""
        if sys.exception() is None:  # After Ctrl-C or an error, a scan in the background is cut short instead.
            wait_for_callbacks()
        self._host.close()

    def _raising_host_errors(self, program: Callable[P, T]) -> Callable[P, T]:
        def run(*args: P.args, **kwargs: P.kwargs) -> T:
            self._host.last_error = None
            try:
                result: T = jax.block_until_ready(program(*args, **kwargs))
            except jax.errors.JaxRuntimeError:
                if self._host.last_error is None:
                    raise
                raise self._host.last_error from None
            except KeyboardInterrupt:
                self._host.cancel()
                raise
            return result

        return run

    def _action_meanings(self) -> Sequence[str]:
        try:
            return list(self.call("get_action_meanings", ids=0)[0])
        except BridgeError:
            return []

    def _keeping_final_states(self) -> UnwrappedEnvs:
        return self.replace(_frame_shape=self._frame_shape or self._host.ask("frames", [0], [None])[0][0].shape)

    def _render_final(self, state: BridgeState, i: ArrayLike) -> jax.Array:
        return self.render(state, i) if state.frames is None else state.frames[1][i]

    def _frames(self, state: BridgeState, style: Style, final: bool) -> jax.Array:
        if style.needs_a_camera:
            raise style.refusal(f"the bridged {self.metadata.name}")
        assert state.frames is not None
        return jax.vmap(lambda frame: style.finish(lambda: resized(frame, style.size)))(state.frames[final])

    def _with_frames(self, state: BridgeState) -> BridgeState:
        """Frames are fetched in the ticket's chain. Asked for later, they could be overtaken by the next step."""
        if self._frame_shape is None:
            return state
        frames = jax.ShapeDtypeStruct((self.num_envs, *self._frame_shape), np.uint8)
        ticket, pair = jax.tree.map(jnp.asarray, self._call(self._host.frames, (frames, frames), state.ticket))
        return state._replace(ticket=ticket, frames=pair)

    def _call(self, function: Callable[..., Any], types: PyTree, *operands: Any) -> tuple[jax.Array, PyTree]:
        """The new ticket, and the other results in the form of `types`."""
        leaves, structure = jax.tree.flatten(types)
        ticket, *results = call_host(function, [_TICKET, *leaves], *operands)
        return ticket, jax.tree.unflatten(structure, results)

    def _ask(self, name: str, ids: Any, argument: Any, ticket: jax.Array | None = None) -> list[Any]:
        listed = self._listed(name, ids)
        return self._host.ask(name, listed, [argument] * len(listed), None if ticket is None else np.asarray(ticket))

    def _listed(self, caller: str, ids: Any) -> list[int]:
        """The instances for a call that happens now, after any scan that is still running."""
        if is_tracing():
            raise BridgeError(f"{caller} would run once while tracing, not with the program. Call it outside jit.")
        listed = [checked_index(i, self.num_envs) for i in (range(self.num_envs) if ids is None else np.ravel(ids))]
        if len(set(listed)) < len(listed):
            raise ValueError(f"An instance appears twice in ids={ids}. Name each once.")
        wait_for_callbacks()
        return listed

    def _checked(self, state: BridgeState) -> BridgeState:
        if not isinstance(state, BridgeState) or jnp.shape(state.episode_length) != (self.num_envs,):
            raise BridgeError(
                "This state is foreign: it is not one that these envs' reset returned. "
                "Write `state, obs = envs.reset(key)`, with the same wrappers as for the step."
            )
        return state

    def _action_leaves(self, actions: PyTree, count: int) -> list[jax.Array]:
        return jax.tree.leaves(without_gradient(self.action_space.conform(actions, "actions", (count,))))

    def _types(self, space: Space, count: int | None = None) -> PyTree:
        rows = count or self.num_envs
        return jax.tree.map(lambda part: jax.ShapeDtypeStruct((rows, *part.shape), part.dtype), as_tree(space))

    def _outcome_types(self, count: int) -> Outcomes:
        obs, info = self._types(self.observation_space, count), self._types(self._info_space, count)
        reward: Any = jax.ShapeDtypeStruct(
            (count, self.num_agents) if self.num_agents else (count,), self._reward_dtype
        )
        flag: Any = jax.ShapeDtypeStruct((count,), bool)
        return Outcomes(obs, obs, info, reward, flag, flag, flag)


def bridge(engine: Engine, num_workers: int) -> BridgedVectorEnv:
    signature = engine.table.signature
    if engine.may_restart and "restarted" in signature.info:
        raise ValueError("With max_restarts, info['restarted'] is the bridge's own. Leave it out of info_keys.")
    return BridgedVectorEnv(
        num_envs=engine.table.layout.num_envs,
        num_agents=signature.num_agents,
        num_workers=num_workers,
        observation_space=from_gymnasium(signature.full_observation_space),
        action_space=from_gymnasium(signature.action_space),
        max_episode_steps=_real_limit(engine.max_episode_steps),
        _info_space=Dict({name: from_gymnasium(space) for name, space in signature.info.items()}),
        _reward_dtype=engine.table.reward.array.dtype,
        _may_restart=engine.may_restart,
        _host=Host(engine),
    )


def _real_limit(limit: int | None) -> int | None:
    """Some libraries, such as EnvPool, write "no limit" as the largest integer."""
    return None if limit is None or limit >= np.iinfo(np.int32).max else limit


def bridge_under(envs: object) -> BridgedVectorEnv | None:
    """The bridged envs that `envs` is or wraps, if any."""
    return envs.unwrapped if isinstance(envs, VectorEnv) and isinstance(envs.unwrapped, BridgedVectorEnv) else None


def all_have(envs: BridgedVectorEnv, name: str) -> bool:
    """Whether every instance has the attribute. Its value stays where it is, since not every one can be sent."""
    return all(envs._ask("has_attr", None, name))


def timing_the_host(envs: BridgedVectorEnv) -> contextlib.AbstractContextManager[list[tuple[float, float, float]]]:
    """A list that grows with each step. It gets the seconds that the mean worker and the slowest were busy, and those
    that the mean one spent on resets."""
    return envs._host.timing()
