"""Jumanji."""

import math
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import jumanji
import numpy as np
from jumanji import specs

from jaxenv.core.spaces import Box, Dict, Discrete, MultiDiscrete, Space
from jaxenv.core.spaces.agents import repeated_space
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import Adapter, Settings, check_kind, check_no_loop_wrappers
from jaxenv.importers.limits import copied, own_limit, with_later_limit
from jaxenv.importers.spaces import in_plain_containers

_OF_EACH_AGENT = ("action_mask", "agents_view", "searcher_views")  # All agents see the rest of an observation.


class Jumanji(Adapter):
    def __init__(self, env: Any) -> None:
        check_kind(env, jumanji.Environment, "from_jumanji", "jumanji.make(id)")
        check_no_loop_wrappers(env, ["_env"])
        super().__init__(env)
        self.num_agents = env.reward_spec.shape[0] if env.reward_spec.shape else None
        self.built_in_limit = own_limit(env)
        self._with_more_time = self.built_in_limit and with_later_limit(env, *self.built_in_limit)
        self._joint_choices = _joint_choices(env)

    @staticmethod
    def names() -> Sequence[str]:
        return list(jumanji.registered_environments())

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        return cls(jumanji.make(name, **keywords))

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        state, timestep = self.env.reset(key)
        return state, self._observe(timestep)

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        if self._joint_choices:
            action = jnp.stack(jnp.unravel_index(action, self._joint_choices))
        arguments = state.replace(key=key), action.astype(self.env.action_spec.dtype)
        state, timestep = self.env.step(*copied(arguments))
        terminated = timestep.last() & jnp.all(timestep.discount == 0)
        if self._with_more_time is not None:
            terminated &= self._with_more_time.step(*arguments)[1].last()
        flags = {"terminated": terminated, "truncated": timestep.last() & ~terminated}
        return state, TimeStep(obs=self._observe(timestep), reward=timestep.reward, info=timestep.extras or {}, **flags)

    def action_space(self, settings: Settings) -> Space:
        if self._joint_choices:
            return Discrete(math.prod(self._joint_choices))
        box = _as_box(self.env.action_spec)
        if not np.issubdtype(box.dtype, np.integer):
            return box
        counts = box.high.astype(int) - box.low + 1
        return MultiDiscrete(counts, box.low) if box.shape else Discrete(int(counts), int(box.low))

    def declared_observations(self, settings: Settings) -> Space:
        space = _as_space(self.env.observation_spec)
        if self.num_agents is None or not isinstance(space, Dict):
            return space
        shared = {name: part for name, part in space.items() if name not in _OF_EACH_AGENT}
        return Dict({**space.spaces, **{name: repeated_space(part, self.num_agents) for name, part in shared.items()}})

    def _observe(self, timestep: Any) -> PyTree:
        obs = in_plain_containers(timestep.observation)
        if self._joint_choices:
            return obs | {"action_mask": obs["action_mask"].ravel()}
        if self.num_agents is None or not isinstance(obs, dict):
            return obs
        shared = {name: part for name, part in obs.items() if name not in _OF_EACH_AGENT}
        return obs | jax.tree.map(lambda x: jnp.broadcast_to(x, (self.num_agents, *jnp.shape(x))), shared)


def _joint_choices(env: Any) -> tuple[int, ...] | None:
    """The sizes of an action's entries, if the mask is over their combinations. Then the action becomes one number."""
    mask = getattr(env.observation_spec, "action_mask", None)
    if mask is None or not isinstance(env.action_spec, specs.MultiDiscreteArray) or env.reward_spec.shape:
        return None
    counts = tuple(np.ravel(env.action_spec.num_values).tolist())
    return counts if mask.shape == counts and len(counts) > 1 else None


def _as_space(spec: Any) -> Space:
    if isinstance(spec, specs.DiscreteArray):  # Some are -1 at the start, or reach their limit at the end.
        return Box(-1, spec.num_values, (), np.int32)
    if isinstance(spec, specs.Array):
        return _as_box(spec)
    return Dict({name: _as_space(part) for name, part in vars(spec).items() if isinstance(part, specs.Spec)})


def _as_box(spec: Any) -> Box:
    if spec.dtype == bool:
        return Box(0, 1, spec.shape, bool)
    return Box(getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf), spec.shape, spec.dtype)
