"""One env of any Gym version, behind one API."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from jaxenv.bridges.host.gym_spaces import plain_space
from jaxenv.core.suggest import suggestion

Info = Mapping[str, Any]


class LegacyEnv:
    """An adapter for Gymnasium's API, gym 0.26's, the four-value one before it, and the six-value one with a cost."""

    def __init__(self, env: Any) -> None:
        if hasattr(env, "possible_agents"):
            raise TypeError("The factory gave a PettingZoo env. Pass it to from_pettingzoo instead.")
        for name in ("reset", "step", "observation_space", "action_space"):
            if not hasattr(env, name):
                raise TypeError(f"The factory must return a Gym env, but gave {env!r}, which has no {name}.")
        if hasattr(env, "single_action_space"):
            raise TypeError("The factory gave a vector env. Pass that to from_gym_vector instead.")
        self.env, self.layers = env, list(_layers(env))
        self.read_spaces()
        self.has_cost = False  # Until a step shows one.
        self._takes_seed, self._takes_options = self._reset_takes("seed"), self._reset_takes("options")

    @property
    def time_limit(self) -> int | None:
        limits = [getattr(layer, "__dict__", {}).get("_max_episode_steps") for layer in self.layers[:-1]]
        return min(map(int, filter(None, limits)), default=None)

    @property
    def has_new_spaces(self) -> bool:
        """Whether the env has replaced a space since `read_spaces`."""
        return self.env.observation_space is not self._own_spaces[0] or self.env.action_space is not self._own_spaces[1]

    def read_spaces(self) -> None:
        self._own_spaces = self.env.observation_space, self.env.action_space
        self.observation_space = plain_space(self._own_spaces[0], "observation_space")
        self.action_space = plain_space(self._own_spaces[1], "action_space")

    def reset(self, seed: int | None, options: Any) -> tuple[Any, Info]:
        if seed is not None:
            self._seed(seed)
        keywords: dict[str, Any] = {}
        if self._takes_seed:
            keywords["seed"] = seed
        if self._takes_options or options is not None:
            keywords["options"] = copy.deepcopy(options)  # Some envs pop what they read.
        result = self.env.reset(**keywords)
        return (result[0], as_info(result[1])) if self._is_obs_and_info(result) else (result, {})

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Info]:
        """The observation, reward, terminated, truncated and info."""
        result = self.env.step(action)
        if type(result) is tuple and len(result) == 5 and type(result[4]) is dict:  # A fast path for case one.
            return result
        match result:
            case obs, reward, terminated, truncated, info:
                return obs, reward, terminated, truncated, as_info(info)
            case obs, reward, done, info:
                info = as_info(info)
                truncated = bool(done) and bool(info.get("TimeLimit.truncated"))
                return obs, reward, bool(done) and not truncated, truncated, info
            case obs, reward, cost, terminated, truncated, info:
                self.has_cost = True
                return obs, reward, terminated, truncated, {**as_info(info), "cost": cost}
            case other:
                raise TypeError(f"step must return (obs, reward, terminated, truncated, info), but gave {other!r}.")

    def render(self) -> np.ndarray:
        frame = np.array(self._draw())
        if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.dtype.kind not in "iu":
            raise TypeError("render gave no RGB frame. Make the env with render_mode='rgb_array'.")
        return np.ascontiguousarray(frame[..., :3], np.uint8)

    def has_attr(self, name: str) -> bool:
        try:
            self.get_attr(name)
        except AttributeError:
            return False
        return True

    def get_attr(self, name: str) -> Any:
        return getattr(self._owner(name), name)

    def set_attr(self, name: str, value: Any) -> None:
        setattr(self._owner(name), name, value)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.get_attr(name)(*args, **kwargs)

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _reset_takes(self, name: str) -> bool | None:
        """Whether `reset` takes this keyword.

        None if it takes any keyword, and so may not know this one. Wrappers pass theirs inwards.
        """
        for layer in self.layers:
            try:
                parameters = inspect.signature(layer.reset).parameters
            except ValueError:  # Compiled code.
                return None
            if name not in parameters and not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                return False
            if name in parameters:
                return True
        return None

    def _seed(self, seed: int) -> None:
        """Seed all that `reset(seed=...)` does not."""
        base = self.layers[-1]
        if not self._takes_seed and callable(getattr(self.env, "seed", None)):
            self.env.seed(seed)
        else:
            self._takes_seed = self._takes_seed is not False
            if _has_gyms_generator(base):  # Its reset may take a seed, and not pass that on to Gym's.
                base.np_random = np.random.default_rng(seed)
        # Some envs draw from their own spaces.
        space_seeds = np.random.SeedSequence(seed).generate_state(2) >> 1
        for space, own in zip((self.env.observation_space, self.env.action_space), space_seeds, strict=True):
            with contextlib.suppress(AttributeError):
                space.seed(int(own))

    def _is_obs_and_info(self, result: Any) -> bool:
        if not _looks_like_obs_and_info(result):
            return bool(self._takes_seed) and isinstance(result, tuple) and len(result) == 2 and _has_items(result[1])
        space = self.observation_space
        if isinstance(space, spaces.Tuple) and len(space) == 2 and isinstance(space[1], spaces.Dict):
            return _looks_like_obs_and_info(result[0])  # A bare observation has that form too.
        return True

    def _draw(self) -> Any:
        base = self.layers[-1]
        if "mode" in inspect.signature(base.render).parameters:
            return self.env.render(mode="rgb_array")
        if getattr(base, "render_mode", None) is not None:
            return self.env.render()
        base.render_mode = "rgb_array"  # Only for now: some envs draw at every step if they have a mode.
        try:
            return self.env.render()
        finally:
            base.render_mode = None

    def _owner(self, name: str) -> Any:
        """The outermost layer that has the attribute itself. Old wrappers forward reads, but not writes."""
        for layer in self.layers:
            if name in dir(layer):
                return layer
        if hasattr(self.layers[-1], name):
            return self.layers[-1]
        known = {each for layer in self.layers for each in dir(layer) if not each.startswith("_")}
        raise AttributeError(f"The env has no attribute {name!r}. {suggestion(name, sorted(known))}")


def as_info(info: Any) -> Info:
    if type(info) is dict:
        return info
    return dict(info.items()) if _has_items(info) else info or {}


def _has_gyms_generator(env: Any) -> bool:
    """Whether `np_random` is the property of Gym's base class, and the env has put no other kind of thing in it."""
    is_gyms = getattr(type(env), "np_random", None) is not None and hasattr(env, "_np_random")
    return is_gyms and isinstance(env._np_random, np.random.Generator | None)


def _has_items(value: Any) -> bool:
    """Whether a value acts like a dict, as a pandas Series does without being a Mapping."""
    return callable(getattr(value, "items", None))


def _layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, then the env. An env's own `env` attribute may be a simulator of any kind."""
    yield env
    if getattr(env, "unwrapped", env) is not env and hasattr(env, "env"):
        yield from _layers(env.env)


def _looks_like_obs_and_info(result: Any) -> bool:
    return isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)
