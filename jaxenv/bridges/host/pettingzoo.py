"""A PettingZoo parallel env as one Gym env, whose arrays lead with an agent axis."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from jaxenv.bridges.host.gym_spaces import GymSpace, as_array, dict_like, members, plain_space
from jaxenv.bridges.host.legacy import as_info


class World:
    """A Gym env that observes `{"obs": ..., "alive": ...}`.

    An agent that is not there has a blank observation and no reward.
    """

    def __init__(self, factory: Callable[..., Any], info_keys: Sequence[str], /, **keywords: Any) -> None:
        self.env, self._info_keys = factory(**keywords), info_keys
        if hasattr(self.env, "agent_iter") or not hasattr(self.env, "possible_agents"):
            raise TypeError(
                f"from_pettingzoo needs a parallel env, but the factory gave {self.env!r}. Pass the module's "
                "parallel_env, or convert the env with pettingzoo.utils.aec_to_parallel."
            )
        self.unwrapped, self.agent_names = self.env, list(self.env.possible_agents)
        self._read_spaces()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        obs, infos = self.env.reset(seed=seed, options=options)
        if seed is not None or any(map(operator.is_not, self._own_spaces(), self._spaces_read)):
            self._read_spaces()
        return self._observe(obs, self.env.agents), self._stacked_info(infos)

    def step(self, action: Any) -> tuple[dict[str, Any], np.ndarray, bool, bool, dict[str, Any]]:
        actions = dict(zip(self.agent_names, members(action), strict=True))
        obs, rewards, terminations, truncations, infos = self.env.step(
            {name: actions[name] for name in self.env.agents}
        )
        over = not self.env.agents
        # At a time limit the last agents count as alive, since a learner bootstraps from that observation.
        cut_short = [name for name, flag in truncations.items() if over and flag and not terminations.get(name)]
        reward = np.array([rewards.get(name, 0.0) for name in self.agent_names], float)
        flags = over and not cut_short, over and any(truncations.values())
        return self._observe(obs, cut_short or self.env.agents), reward, *flags, self._stacked_info(infos)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _own_spaces(self) -> list[Any]:
        return [read(name) for read in (self.env.observation_space, self.env.action_space) for name in self.agent_names]

    def _read_spaces(self) -> None:
        self._spaces_read, count = self._own_spaces(), len(self.agent_names)
        self._observations, actions = map(self._common_space, ("observation_space", "action_space"))
        self._blank = _blank(self._observations)
        self.observation_space = spaces.Dict(obs=_for_all(self._observations, count), alive=spaces.MultiBinary(count))
        self.action_space = _for_all(actions, count, keeps_binary=True)

    def _common_space(self, kind: str) -> GymSpace:
        first, *others = (plain_space(getattr(self.env, kind)(name), kind) for name in self.agent_names)
        for name, space in zip(self.agent_names[1:], others, strict=True):
            if space != first:
                raise ValueError(
                    f"The {kind} of {name!r} is {space}, but that of {self.agent_names[0]!r} is {first}. Give all "
                    "agents the same, for instance with SuperSuit's pad_observations_v0 and pad_action_space_v0."
                )
        return first

    def _observe(self, obs: Mapping[Any, Any], alive: Sequence[Any]) -> dict[str, Any]:
        stacked = _stack(self._observations, [obs.get(name, self._blank) for name in self.agent_names])
        return {"obs": stacked, "alive": np.array([name in alive for name in self.agent_names], np.int8)}

    def _stacked_info(self, infos: Mapping[Any, Any]) -> dict[str, Any]:
        stacked = {}
        for key in self._info_keys:
            values = [as_info(infos.get(name)).get(key) for name in self.agent_names]
            if given := [value for value in values if value is not None]:
                filled = [np.zeros_like(given[0]) if value is None else value for value in values]
                stacked[key] = as_array(filled, f"The agents' info[{key!r}]")
        return stacked


def _for_all(space: GymSpace, count: int, keeps_binary: bool = False) -> GymSpace:
    """Like `batch_space`, which would sort a Dict's keys.

    It also makes a MultiBinary a Box. Stored runs have their observations so, but a policy cannot act in such a Box.
    """
    if keeps_binary and isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((count, *space.shape))
    if isinstance(space, spaces.Dict):
        return dict_like(space, {name: _for_all(part, count, keeps_binary) for name, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(_for_all(part, count, keeps_binary) for part in space)
    return batch_space(space, count)


def _blank(space: GymSpace) -> Any:
    """The member that is nearest to zero."""
    if isinstance(space, spaces.Dict):
        return {name: _blank(part) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_blank, space))
    if isinstance(space, spaces.Box):
        return np.clip(0, space.low, space.high).astype(space.dtype)
    return np.zeros(space.shape or (), space.dtype) + getattr(space, "start", 0)


def _stack(space: GymSpace, values: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _stack(part, [each[name] for each in values]) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_stack(part, [each[i] for each in values]) for i, part in enumerate(space))
    return np.stack(values)
