"""Reaching through a stack of wrappers, to one of them or to the envs underneath."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxenv.core.struct import with_fields
from jaxenv.core.trees import PyTree
from jaxenv.core.unwrapped import Style, unwrapped
from jaxenv.core.vector import VectorEnv
from jaxenv.wrappers.action_repeat import ActionRepeat
from jaxenv.wrappers.base import Wrapper, WrapperState, checked_state


def wrappers_of(envs: VectorEnv) -> Iterator[Wrapper]:
    """From the outside in."""
    while isinstance(envs, Wrapper):
        yield envs
        envs = envs.envs


def action_repeat(envs: VectorEnv) -> int:
    """How many of the env's own steps one action lasts, unless the episode ends."""
    return math.prod(each.repeats for each in wrappers_of(envs) if isinstance(each, ActionRepeat))


def layers(envs: VectorEnv, state: PyTree) -> Iterator[tuple[Wrapper, WrapperState]]:
    """Each wrapper with its state, from the outside in."""
    while isinstance(envs, Wrapper):
        yield envs, checked_state(envs, state)
        envs, state = envs.envs, state.inner


def unwrapped_state(state: PyTree) -> Any:
    return unwrapped_state(state.inner) if isinstance(state, WrapperState) else state


def changing_unwrapped_state(state: PyTree, change: Callable[[Any], Any]) -> PyTree:
    """The same state of the wrappers, around `change(unwrapped_state(state))`."""
    if isinstance(state, WrapperState):
        return state._replace(inner=changing_unwrapped_state(state.inner, change))
    return change(state)


def keeping_final_states(envs: VectorEnv) -> VectorEnv:
    """The same envs, whose state also remembers where each instance's last step led before any reset."""
    if isinstance(envs, Wrapper):
        return envs.replace(envs=keeping_final_states(envs.envs))
    return unwrapped(envs)._keeping_final_states()


def with_time_limit(envs: VectorEnv, limit: int | None) -> VectorEnv:
    """For native envs: the same ones, with this `max_episode_steps`."""
    if isinstance(envs, Wrapper):
        changes: dict[str, Any] = {"envs": with_time_limit(envs.envs, limit)}
    else:
        changes = {"template.env.max_episode_steps": limit}
    limited: VectorEnv = with_fields(envs, changes)
    return limited


def render_final(envs: VectorEnv, state: PyTree, i: ArrayLike) -> jax.Array:
    """Draw instance `i` as its last step left it."""
    return unwrapped(envs)._render_final(unwrapped_state(state), jnp.asarray(i) // _instances_a_world(envs))


def frames(envs: VectorEnv, state: PyTree, style: Style) -> jax.Array:
    """Draw every instance as it is."""
    drawn: jax.Array = _for_each_instance(envs, unwrapped(envs)._frames(unwrapped_state(state), style, final=False))
    return drawn


def redrawn(envs: VectorEnv, state: PyTree, style: Style, final: bool, mask: jax.Array, old: jax.Array) -> jax.Array:
    """The old frames, with those in the mask drawn as they are, or as their last step left them if `final`."""
    count = _instances_a_world(envs)
    worlds = mask.reshape(-1, count).any(axis=1)
    new = unwrapped(envs)._redrawn(unwrapped_state(state), style, final, worlds, old[::count])
    drawn: jax.Array = _for_each_instance(envs, new)
    return drawn


def env_states(envs: VectorEnv, state: PyTree, final: bool) -> PyTree:
    """For native envs: each instance's own state as it is, or as its last step left it if `final`."""
    native: Any = envs.unwrapped
    return _for_each_instance(envs, native.env_states(unwrapped_state(state), final))


def parameters(envs: VectorEnv, state: PyTree, names: Sequence[str]) -> PyTree:
    """For native envs: a list with these parameters of each instance's episode."""
    native: Any = envs.unwrapped
    return _for_each_instance(envs, native.parameters(unwrapped_state(state), names))


def _instances_a_world(envs: VectorEnv) -> int:
    return envs.num_envs // envs.unwrapped.num_envs


def _for_each_instance(envs: VectorEnv, of_worlds: PyTree) -> PyTree:
    count = _instances_a_world(envs)
    return of_worlds if count == 1 else jax.tree.map(functools.partial(jnp.repeat, repeats=count, axis=0), of_worlds)
