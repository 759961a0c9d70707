"""Craftax and Craftax-Classic."""

from collections.abc import Sequence
from typing import Any, Self

import jax
from craftax.craftax_env import make_craftax_env_from_name
from craftax.environment_base.environment_bases import EnvironmentAutoReset, EnvironmentNoAutoReset

from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import NEVER, Settings, check_kind, split_keywords
from jaxenv.importers.gymnax_like import GymnaxLike


class Craftax(GymnaxLike):
    limit_field = "max_timesteps"

    def __init__(self, env: Any, params: Any) -> None:
        check_kind(env, (EnvironmentAutoReset, EnvironmentNoAutoReset), "from_craftax", "make_craftax_env_from_name")
        super().__init__(env, params)

    @staticmethod
    def names() -> Sequence[str]:
        return [f"{game}-{view}-v1" for game in ("Craftax", "Craftax-Classic") for view in ("Symbolic", "Pixels")]

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        env = make_craftax_env_from_name(name, auto_reset=False)
        of_static_params, of_params = split_keywords(keywords, env.default_params)
        env = type(env)(env.default_static_params().replace(**of_static_params))
        return cls(env, env.default_params.replace(**of_params))

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        obs, state, reward, _, info = self.env.step_env(key, state, action, self.bound(settings))
        terminated = self.env.is_terminal(state, self.bound(settings._replace(limit=NEVER)))
        info = {name: value for name, value in info.items() if name != "discount"}  # It is zero at a time-out too.
        return state, TimeStep(obs=obs, reward=reward, terminated=terminated, info=info)
