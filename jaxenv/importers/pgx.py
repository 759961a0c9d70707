"""Pgx's games for one player."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import pgx

from jaxenv.core.spaces import Discrete, Space
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import Adapter, Settings, check_kind

_MINATAR_LIMIT = 10_000  # Only Freeway has one of its own, and a good policy might never finish.


class Pgx(Adapter):
    def __init__(self, env: Any) -> None:
        check_kind(env, pgx.Env, "from_pgx", "pgx.make(id)")
        if env.num_players != 1:
            raise ValueError(
                f"{env.id} is a turn-based game for {env.num_players} players, and in an Env all agents act at once. "
                "Write an Env whose step also plays the opponent's move, or use Pgx itself."
            )
        super().__init__(env)
        self._is_minatar = env.id.startswith("minatar")
        self.limit = _MINATAR_LIMIT if self._is_minatar else None

    @staticmethod
    def names() -> Sequence[str]:
        return list(pgx.available_envs())

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        env = pgx.make(name)
        return cls(type(env)(**keywords) if keywords and env.num_players == 1 else env)

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        state = self.env.init(key)
        return state, self._observe(state)

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        state = self.env.step(state, action, key)
        timed_out = state.terminated & (self.env.id == "minatar-freeway")  # Nothing but its timer ends that game.
        flags = {"terminated": state.terminated & ~timed_out, "truncated": state.truncated | timed_out}
        return state, TimeStep(obs=self._observe(state), reward=state.rewards[0], **flags)

    def action_space(self, settings: Settings) -> Space:
        return Discrete(len(jax.eval_shape(self.env.init, jax.random.PRNGKey(0)).legal_action_mask))

    def _observe(self, state: Any) -> PyTree:
        if self._is_minatar:  # Every action is always legal.
            return state.observation
        return {"observation": state.observation, "action_mask": state.legal_action_mask}
