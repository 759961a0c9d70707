"""Navix."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import navix
import numpy as np
from navix.entities import EntityIds
from navix.environments.environment import StepType

from jaxenv.core.spaces import Box, Discrete, Space
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import Adapter, Settings, check_kind


class Navix(Adapter):
    def __init__(self, env: Any) -> None:
        check_kind(env, navix.environments.Environment, "from_navix", "navix.make(id)")
        super().__init__(env)
        self.limit = int(env.max_steps)

    @staticmethod
    def names() -> Sequence[str]:
        return list(navix.registry())

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        return cls(navix.make(name, **keywords))

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        timestep = self.env.replace(max_steps=settings.limit).reset(key)
        return timestep, timestep.observation

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        before = state.replace(state=state.state.replace(key=key))
        after = self.env.replace(max_steps=settings.limit)._step(before, action)  # `step` resets, and traces a reset.
        terminated = after.step_type == StepType.TERMINATION
        return after, TimeStep(obs=after.observation, reward=after.reward, terminated=terminated, info=after.info)

    def action_space(self, settings: Settings) -> Space:
        return Discrete(int(self.env.action_space.maximum) + 1)

    def declared_observations(self, settings: Settings) -> Space:
        space = self.env.observation_space
        high = np.maximum(space.maximum, np.asarray(EntityIds.PLAYER))  # Navix 0.7's bound leaves out the player.
        return Box(np.asarray(space.minimum), high, space.shape, space.dtype)
