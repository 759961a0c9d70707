"""How a fault of the physics reaches a step's status, whoever wrote the step: it travels in the state."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jaxenv import Status, TimeStep
from jaxenv.core.status import worst
from jaxenv.physics.mujoco.engine.step import Faults


def status_after(before: jax.Array, faults: Faults) -> jax.Array:
    return worst(
        before,
        Status.NOT_CONVERGED.where(faults.gave_up),
        Status.DIVERGED.where(faults.diverged),
        Status.CONTACT_OVERFLOW.where(faults.overflowed),
    )


def physics_in(state: Any, kind: type) -> list[Any]:
    """A task's state may be any pytree that holds states of this kind."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind))
    if not (found := [node for node in nodes if isinstance(node, kind)]):
        raise TypeError(f"The env's state must be the {kind.__name__} from reset_to or simulate, or hold it.")
    return found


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
