"""The physics inside a task's state, which may be any pytree. Its faults travel there, whoever wrote the step."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import jax

from jaxenv import Status, TimeStep
from jaxenv.core.finite import is_finite
from jaxenv.core.status import worst


def first_status(qpos: jax.Array, qvel: jax.Array) -> jax.Array:
    """It is computed from the state, so that it varies as that does inside a user's `shard_map`."""
    return Status.DIVERGED.where(~is_finite((qpos, qvel)))


def physics_in(state: Any, kind: type) -> list[Any]:
    """A task's state may be any pytree that holds states of this kind."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind))
    if not (found := [node for node in nodes if isinstance(node, kind)]):
        raise TypeError(f"The env's state must be the {kind.__name__} from reset_to or simulate, or hold it.")
    return found


def observed(env: Any, physics: Any) -> Any:
    """For `reset_to`. A task whose state holds more cannot observe this, and has no need to."""
    try:
        return env.observe(physics)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return _Unobserved(error)


class _Unobserved:
    """In place of an observation. Any use of it raises what `observe` did."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __repr__(self) -> str:
        return (
            f"reset_to gave no observation, since observe raised {self._error!r} for the bare physics. If your state "
            "holds more than that, take only reset_to's first result, and call observe on your whole state."
        )

    def __getattr__(self, name: str) -> NoReturn:
        raise TypeError(repr(self)) from self._error


def reporting_status(step: Callable[..., Any]) -> Any:
    @functools.wraps(step)
    def reporting(env: Any, *args: Any, **keywords: Any) -> Any:
        result = step(env, *args, **keywords)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], TimeStep):
            return result  # The vector layer says what is wrong with it.
        state, ts = result
        status = worst(ts.status, *(each.status for each in physics_in(state, env._state_type)))
        return state, ts.replace(
            terminated=ts.terminated & (status == 0), truncated=ts.truncated | (status != 0), status=status
        )

    return reporting
