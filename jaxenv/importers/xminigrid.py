"""XLand-MiniGrid."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import numpy as np
import xminigrid
from xminigrid.core.constants import NUM_COLORS, NUM_TILES
from xminigrid.environment import Environment

from jaxenv.core.spaces import Box, Dict, Discrete, Space
from jaxenv.core.struct import is_traced
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import Adapter, Settings, check_kind, check_no_loop_wrappers


class XMiniGrid(Adapter):
    def __init__(self, env: Any, params: Any) -> None:
        check_kind(env, Environment, "from_xminigrid", "xminigrid.make(id)[0]")
        check_no_loop_wrappers(env, ["_env"])
        super().__init__(env)
        self.params = env.default_params() if params is None else params
        self.limit = int(self.params.max_steps)

    @staticmethod
    def names() -> Sequence[str]:
        return list(xminigrid.registered_environments())

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        return cls(*xminigrid.make(name, **keywords))

    def check_parameters(self, parameters: Mapping[str, PyTree]) -> None:
        goal = getattr(parameters.get("ruleset"), "goal", None)
        if goal is not None and not is_traced(goal) and not np.any(goal):
            raise ValueError(
                "This ruleset has no goal, so nothing would ever be paid. Pass one that has, as in "
                "ruleset=xminigrid.load_benchmark('trivial-21k').get_ruleset(0). randomize may then draw others."
            )

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        timestep = self.env.reset(self._bound(settings), key)
        return timestep, timestep.observation

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        after = self.env.step(self._bound(settings), state.replace(state=state.state.replace(key=key)), action)
        return after, TimeStep(obs=after.observation, reward=after.reward, terminated=after.discount == 0)

    def action_space(self, settings: Settings) -> Space:
        return Discrete(self.env.num_actions(self.params))

    def declared_observations(self, settings: Settings) -> Space:
        view = Box(0, max(NUM_TILES, NUM_COLORS) - 1, (), np.uint8)
        return Dict(img=view) if isinstance(self.env.observation_shape(self.params), dict) else view

    def _bound(self, settings: Settings) -> Any:
        return self.params.replace(**settings.parameters, max_steps=settings.limit)
