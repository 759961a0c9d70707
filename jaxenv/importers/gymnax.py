"""gymnax."""

from collections.abc import Sequence
from typing import Any, Self

import gymnax
import jax
import jax.numpy as jnp
from gymnax.environments.environment import Environment

from jaxenv.core.spaces import Space
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import NEVER, Settings, check_kind, split_keywords
from jaxenv.importers.gymnax_like import GymnaxLike
from jaxenv.importers.limits import copied

_WITH_WRONG_BOUNDS = ("BernoulliBandit", "GaussianBandit", "MemoryChain", "MetaMaze")  # Their observations leave them.


class Gymnax(GymnaxLike):
    limit_field = "max_steps_in_episode"

    def __init__(self, env: Any, params: Any) -> None:
        check_kind(env, Environment, "from_gymnax", "gymnax.make(id)[0]")
        super().__init__(env, params)

    @staticmethod
    def names() -> Sequence[str]:
        return list(gymnax.registered_envs)

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        env, params = gymnax.make(name)
        of_env, of_params = split_keywords(keywords, params)
        if of_env:
            env, params = gymnax.make(name, **of_env)
        return cls(env, params.replace(**of_params))

    def declared_observations(self, settings: Settings) -> Space | None:
        return None if self.name in _WITH_WRONG_BOUNDS else super().declared_observations(settings)

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        params, endless = self.bound(settings), self.bound(settings._replace(limit=NEVER))
        arguments = key, state, action
        obs, state, reward, terminated, info = self.env.step_env(*copied(arguments), params)
        if self._flag_may_hold_time_outs():
            later = params.replace(**{self.limit_field: getattr(params, self.limit_field) + 1})
            terminated = jnp.logical_and(terminated, self.env.step_env(*arguments, later)[3])
        has_other_cuts = getattr(type(self.env), "is_truncated", None) is not getattr(Environment, "is_truncated", None)
        truncated = has_other_cuts and self.env.is_truncated(state, endless)
        return state, TimeStep(obs=obs, reward=reward, terminated=terminated, truncated=truncated, info=info)

    def _flag_may_hold_time_outs(self) -> bool:
        """Whether the done flag may hold time-outs.

        Before gymnax 1.0 it did, as did `is_terminal`, and envs from elsewhere are often still written so.
        """
        kind = type(self.env)
        return kind.is_terminal is not Environment.is_terminal or not kind.__module__.startswith("gymnax.")
