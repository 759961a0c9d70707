"""An Env as Gymnasium's."""

from typing import Any

import gymnasium
from gymnasium import spaces

from jaxenv.core.env import Env
from jaxenv.exports.shared import checked_render_mode, refuse_options
from jaxenv.exports.single import Single


class GymnasiumSingle(gymnasium.Env[Any, Any]):
    def __init__(self, env: Env, render_mode: str | None) -> None:
        self._single, self.render_mode = Single(env), checked_render_mode(render_mode)
        self.observation_space, self.action_space = self._single.observation_space, self._single.action_space
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": env.render_fps}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        refuse_options(options)
        super().reset(seed=seed)
        if seed is not None:
            self._single.seed(seed)
        return _with_plain_ints(self.observation_space, self._single.reset()), {}

    def step(self, action: Any) -> Any:
        obs, *rest = self._single.step(action)
        return _with_plain_ints(self.observation_space, obs), *rest

    def render(self) -> Any:
        if self.render_mode is None:
            raise RuntimeError("To draw this env, export or make it with render_mode='rgb_array'.")
        return self._single.render()


def _with_plain_ints(space: Any, obs: Any) -> Any:
    """Tabular code uses a discrete observation as a dict key."""
    if isinstance(obs, dict):
        return {name: _with_plain_ints(space[name], part) for name, part in obs.items()}
    if isinstance(obs, tuple):
        return tuple(map(_with_plain_ints, space, obs))
    return int(obs) if isinstance(space, spaces.Discrete) else obs
