"""An Env, or a VectorEnv of one instance, as Gymnasium's."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from jaxenv.core.env import Env
from jaxenv.core.vector import VectorEnv
from jaxenv.exports.attributes import Guarded
from jaxenv.exports.shared import checked_render_mode, refuse_options
from jaxenv.exports.single_wrapped import single_of
from jaxenv.exports.viewer import RENDER_MODES, WATCHED_MODES, Viewer, listed_modes


class GymnasiumSingle(Guarded, gymnasium.Env[Any, Any]):
    def __init__(self, env: Env | VectorEnv, render_mode: str | None) -> None:
        self._single = single_of(env, "to_gymnasium with single=True")
        self._viewer, self.render_mode = Viewer(1), render_mode
        self.observation_space, self.action_space = self._single.observation_space, self._single.action_space
        fps = env.render_fps if isinstance(env, Env) else env.metadata.render_fps
        self.metadata = {"render_modes": listed_modes(render_mode), "render_fps": fps}
        self._guard(self._single.env)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Also while a copy is being filled in.
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return self._single.get_attr(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "render_mode":
            checked_render_mode(value, RENDER_MODES)
        elif name == "np_random":
            self._seed_from(value)
        super().__setattr__(name, value)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if name in self._refused_names:  # Otherwise the outermost wrapper would take it.
            raise self._refusal(name)
        return super().set_wrapper_attr(name, value, force=force)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        refuse_options(options)
        if seed is not None:
            super().reset(seed=seed)
            self._single.seed(seed)
        obs, info = self._single.reset()
        if self.render_mode in WATCHED_MODES:
            self._viewer.watch(self, [self._single.render()], began=[True], stepped=[False])
        return _with_plain_ints(self.observation_space, obs), info

    def step(self, action: Any) -> Any:
        obs, *rest = self._single.step(action)
        if self.render_mode in WATCHED_MODES:
            self._viewer.watch(self, [self._single.render()], began=[False], stepped=[True])
        return _with_plain_ints(self.observation_space, obs), *rest

    def render(self) -> Any:
        match self.render_mode:
            case None:
                raise RuntimeError("To draw this env, export or make it with render_mode='rgb_array'.")
            case "human":
                return self._viewer.show([self._single.render()], self.metadata["render_fps"])
            case "rgb_array_list":
                return self._viewer.take()[0]
        return self._single.render()

    def close(self) -> None:
        self._viewer.close()
        self._single.close()

    def _seed_from(self, generator: Any) -> None:
        if not isinstance(generator, np.random.Generator | np.random.RandomState):
            raise TypeError(f"np_random must be a generator, such as np.random.default_rng(0), but got {generator!r}.")
        self._single.seed_at_once(int.from_bytes(generator.bytes(16)))


def _with_plain_ints(space: Any, obs: Any) -> Any:
    """Tabular code uses a discrete observation as a dict key."""
    if isinstance(obs, dict):
        return {name: _with_plain_ints(space[name], part) for name, part in obs.items()}
    if isinstance(obs, tuple):
        return tuple(map(_with_plain_ints, space, obs))
    return int(obs) if isinstance(space, spaces.Discrete) else obs
