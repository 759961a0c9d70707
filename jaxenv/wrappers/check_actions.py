"""Finding actions that lie outside their space."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.struct import field
from jaxenv.core.timestep import VectorTimeStep
from jaxenv.core.trees import PyTree
from jaxenv.runtime.devices import check_cpu_back_end
from jaxenv.wrappers.base import Wrapper, WrapperState


class CheckActions(Wrapper):
    """For debugging: report actions outside the space, such as floats that an env would clip without a word.

    The actions go through unchanged, and `info["invalid_action"]` marks them.

    Args:
        envs: The envs to wrap.
        warn: Whether to issue a RuntimeWarning as well, with the instance and the action. It uses a host callback.
    """

    warn: bool = field(default=True, kw_only=True)

    uses_keys = False

    def step(
        self, state: WrapperState, actions: PyTree, mask: ArrayLike | None = None
    ) -> tuple[WrapperState, VectorTimeStep]:
        state, ts = super().step(state, actions, mask)
        # The actions as they were given: converted to a narrow dtype, a bad one could wrap round into the space.
        actions = jax.tree.map(lambda _, part: jnp.asarray(part), as_tree(self.action_space), actions)
        invalid = ts.active & ~jax.vmap(self.action_space.contains)(actions)
        if self.warn:
            check_cpu_back_end("CheckActions' warning", "pass warn=False and read info['invalid_action']")
            _report(self.action_space, invalid, actions)
        return state, ts.replace(info={**ts.info, "invalid_action": invalid})


@jax.jit(static_argnums=0)
def _report(space: Space, invalid: jax.Array, actions: PyTree) -> None:
    first = jnp.argmax(invalid)
    culprit = (invalid.sum(), first, jax.tree.map(lambda part: part[first], actions))
    jax.lax.cond(invalid.any(), lambda: jax.debug.callback(functools.partial(_warn, space), *culprit), lambda: None)


def _warn(space: Space, count: np.ndarray, instance: np.ndarray, action: PyTree) -> None:
    if int(count):  # Under vmap, both branches of the cond run.
        shown = jax.tree.map(lambda part: np.asarray(part).tolist(), action)
        message = f"Instance {instance} got the action {shown}, which is outside {space} ({count} in this step)."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
