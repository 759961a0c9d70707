"""Observations as vectors."""

import jax

from jaxenv.core.spaces import Box
from jaxenv.core.spaces.flatten import flat_space, flatten
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import check_single_agent
from jaxenv.wrappers.base import ObservationWrapper


class FlattenObservation(ObservationWrapper):
    """Turn any observation into one float32 vector: dict entries in sorted order, discrete values one-hot."""

    def _check_fields(self) -> None:
        super()._check_fields()
        check_single_agent(self.envs, "FlattenObservation")

    @property
    def observation_space(self) -> Box:
        return flat_space(self.envs.observation_space)

    def _convert(self, obs: PyTree) -> jax.Array:
        return flatten(self.envs.observation_space, obs)
