"""Observations passed through a function."""

from collections.abc import Callable

import jax

from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import from_tree, widest_space, zeros
from jaxenv.core.struct import field
from jaxenv.core.trees import PyTree
from jaxenv.wrappers.base import Wrapper


class TransformObservation(Wrapper):
    """Apply a function to each instance's observation.

    Args:
        envs: The envs to wrap.
        function: From one instance's observation to its new one.
        space: The new observations' space. Left out, it has their shapes and dtypes, and no bounds.
    """

    function: Callable[[PyTree], PyTree] = field(static=True)
    space: Space | None = field(default=None, static=True)

    uses_keys = False

    def __check_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"TransformObservation needs a function of one observation, but got {self.function!r}.")
        if self.space is not None:
            from_tree(self.space)

    @property
    def observation_space(self) -> Space:
        if self.space is not None:
            return self.space
        result = jax.eval_shape(lambda: self.function(zeros(self.envs.observation_space)))
        return widest_space(result)

    def on_observation(self, memory: None, obs: PyTree) -> PyTree:
        return self.function(obs)
