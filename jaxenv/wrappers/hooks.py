"""A wrapper's hooks, and calling them for a whole batch with checks. A hook that is left alone costs nothing."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.core.suggest import suggestion
from jaxenv.core.timestep import OVER_THE_REPEATS, TimeStep, VectorTimeStep
from jaxenv.core.trees import PyTree, as_array, find_drift, is_key
from jaxenv.core.vector import VectorEnv

INSTANCES = "instances"  # The name of the axis that the hooks are mapped over.


class Hooks(VectorEnv):
    """The part of a `Wrapper` that its author writes. The defaults change nothing."""

    envs: VectorEnv

    def on_reset(self, key: jax.Array, obs: PyTree) -> PyTree:
        """The memory with which an episode starts, given its first inner observation."""
        return None

    def on_action(self, key: jax.Array, memory: PyTree, action: PyTree) -> tuple[PyTree, PyTree]:
        """The new memory, and the action for the inner env."""
        return memory, action

    def on_step(self, key: jax.Array, memory: PyTree, ts: TimeStep) -> tuple[PyTree, TimeStep]:
        """The new memory, and the step to report, whose reward, flags and `info` may differ from the inner one's.

        `ts.obs` is the step's true successor, even at an episode's end. Setting a flag ends the episode.
        """
        return memory, ts

    def on_observation(self, memory: PyTree, obs: PyTree) -> PyTree:
        """What to show for an inner observation. It follows `on_reset` and `on_step`."""
        return obs


_DEFAULTS = {name: method for name, method in vars(Hooks).items() if name.startswith("on_")}


def is_overridden(hook: Any) -> bool:
    return getattr(hook, "__func__", None) not in _DEFAULTS.values()


def check_names(wrapper: Hooks) -> None:
    """Refuse a misspelt hook, which would never be called."""
    for name in dir(type(wrapper)):
        if name.startswith("on_") and name not in _DEFAULTS and name not in wrapper.__dataclass_fields__:
            raise TypeError(f"{type(wrapper).__name__}.{name} is no hook. {suggestion(name, _DEFAULTS)}")
    if next(iter(inspect.signature(wrapper.on_observation).parameters), None) == "key":
        raise TypeError(
            f"{type(wrapper).__name__}.on_observation takes (memory, obs), and no key, since an observation must look "
            "the same each time that it is shown. Draw noise in on_reset and on_step, and keep it in the memory."
        )


def on_reset(wrapper: Hooks, keys: jax.Array | None, obs: PyTree) -> PyTree:
    if not is_overridden(wrapper.on_reset):
        return ()
    memory = jax.tree.map(as_array, _for_each(wrapper.on_reset)(keys, obs))
    if any(map(is_key, jax.tree.leaves(memory))):
        raise TypeError(f"{type(wrapper).__name__}'s memory holds a key. Use the new one that each hook is given.")
    return memory


def on_action(wrapper: Hooks, keys: jax.Array | None, own: PyTree, actions: PyTree) -> tuple[PyTree, PyTree]:
    def call(key: Any, memory: PyTree, action: PyTree) -> tuple[PyTree, PyTree]:
        memory, action = _checked_pair(wrapper, "on_action", memory, wrapper.on_action(key, memory, action))
        return memory, wrapper.envs.action_space.conform(action, f"{type(wrapper).__name__}'s inner action")

    return _with_memory(wrapper, call, keys, own, actions) if is_overridden(wrapper.on_action) else (own, actions)


def on_step(wrapper: Hooks, keys: jax.Array | None, own: PyTree, ts: VectorTimeStep) -> tuple[PyTree, dict[str, Any]]:
    """The memory, and the fields of the step that the hook has replaced."""

    def call(key: Any, memory: PyTree, step: TimeStep) -> tuple[PyTree, dict[str, Any]]:
        before = {name: jax.tree.flatten(value) for name, value in vars(step).items()}  # The hook may edit a dict.
        info = dict(step.info)
        memory, new = _checked_pair(wrapper, "on_step", memory, wrapper.on_step(key, memory, step))
        if not isinstance(new, TimeStep):
            raise TypeError(f"{type(wrapper).__name__}.on_step must return the pair (memory, ts.replace(...)).")
        changes = {name: getattr(new, name) for name in before if not _is_same(before[name], getattr(new, name))}
        checked = {name: _checked_change(wrapper, name, getattr(step, name), changes[name]) for name in changes}
        if "info" in changes:
            checked["info"] |= _sums_that_hold(wrapper, info, changes["info"])
        return memory, checked

    if not is_overridden(wrapper.on_step):
        return own, {}
    steps = TimeStep(**{name: getattr(ts, name) for name in TimeStep.__dataclass_fields__}).replace(obs=ts.final_obs)
    return _with_memory(wrapper, call, keys, own, steps)


def on_observation(wrapper: Hooks, own: PyTree, obs: PyTree) -> PyTree:
    def call(_: None, memory: PyTree, obs: PyTree) -> tuple[PyTree, PyTree]:
        shown = wrapper.on_observation(memory, obs)
        try:
            return memory, wrapper.observation_space.conform(shown, "The new observation")
        except (TypeError, ValueError) as error:
            raise type(error)(f"{error} Give {type(wrapper).__name__} an observation_space that fits it.") from None

    return _with_memory(wrapper, call, None, own, obs)[1] if is_overridden(wrapper.on_observation) else obs


def _for_each(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.vmap(function, axis_name=INSTANCES)


def _with_memory(wrapper: Hooks, call: Callable[..., Any], keys: Any, own: PyTree, batch: PyTree) -> tuple[Any, Any]:
    has_memory = is_overridden(wrapper.on_reset)
    memory, result = _for_each(call)(keys, own if has_memory else None, batch)
    return memory if has_memory else own, result


def _checked_pair(wrapper: Hooks, hook: str, memory: PyTree, result: Any) -> tuple[PyTree, Any]:
    name = f"{type(wrapper).__name__}.{hook}"
    if not isinstance(result, tuple) or len(result) != 2:
        raise TypeError(f"{name} must return a pair: the memory, and the {'ts' if hook == 'on_step' else 'action'}.")
    new = jax.tree.map(as_array, result[0])
    if drift := find_drift("memory", memory, new):
        raise TypeError(f"{name} must return a memory like the one from on_reset, but {drift}")
    return new, result[1]


def _is_same(flattened: tuple[list[Any], Any], tree: PyTree) -> bool:
    leaves, structure = jax.tree.flatten(tree)
    return bool(structure == flattened[1]) and all(a is b for a, b in zip(leaves, flattened[0], strict=True))


def _sums_that_hold(wrapper: Hooks, old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The sums that an inner `ActionRepeat` has taken for a loop. They must outlast an `info` that replaces its own."""
    sums = {key: value for key, value in old.items() if key.startswith(OVER_THE_REPEATS)}
    for name in (key.removeprefix(OVER_THE_REPEATS) for key in sums):
        if name in new and new[name] is not old.get(name):
            raise ValueError(
                f"info[{name!r}] cannot be summed over every step, since {type(wrapper).__name__} changes it outside "
                f"an ActionRepeat. Put that wrapper inside, or give the ActionRepeat sum_info=[{name!r}]."
            )
    return sums


def _checked_change(wrapper: Hooks, field: str, old: Any, new: Any) -> Any:
    name = f"{type(wrapper).__name__}.on_step"
    if field == "obs":
        raise TypeError(f"{name} changes obs, which would miss an episode's first one. Do that in on_observation.")
    if field == "info":
        if not isinstance(new, Mapping):
            raise TypeError(f"In {name}, info must be a dict of arrays, but is a {type(new).__name__}.")
        return jax.tree.map(as_array, dict(new))
    if jnp.shape(new) != old.shape:
        raise ValueError(f"The new {field} must have shape {old.shape}, but {name} gives it {jnp.shape(new)}.")
    if field in ("terminated", "truncated") and not jnp.issubdtype(jnp.result_type(new), jnp.bool_):
        raise TypeError(f"In {name}, {field} must be a bool, but is {jnp.result_type(new)}.")
    return jnp.asarray(new, old.dtype)
