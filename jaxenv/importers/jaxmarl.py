"""JaxMARL's envs in which all agents act at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import jaxmarl
import numpy as np
from jaxmarl.environments.multi_agent_env import MultiAgentEnv

from jaxenv.core.spaces import Box, Discrete, MultiDiscrete, Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree
from jaxenv.importers.adapter import Adapter, Settings, check_kind
from jaxenv.importers.brax_like import explaining_new_mujoco
from jaxenv.importers.limits import copied, own_limit, with_later_limit
from jaxenv.importers.spaces import from_gymnax_like

_OF_BRAX = ("ant_4x2", "halfcheetah_6x1", "hopper_3x1", "humanoid_9|8", "walker2d_2x3")
_ONE_STEP_LATE = ("SimpleMPE", "SMAX", "EnemySMAX")  # They test the limit before they count the step.

# Whether an end was only a time-out, from the env, the new state and the info, for the families that can tell it so.
_TIMED_OUT: dict[str, Callable[[Any, Any, Any], Any]] = {
    "CoinGame": lambda env, state, info: jnp.asarray(True),
    "SMAX": lambda env, state, info: ~env.is_terminal(state.replace(step=0)),
    "EnemySMAX": lambda env, state, info: ~env.is_terminal(state.replace(state=state.state.replace(step=0))),
    "MABraxEnv": lambda env, state, info: info["truncation"] > 0,
}


class JaxMarl(Adapter):
    def __init__(self, env: Any) -> None:
        check_kind(env, MultiAgentEnv, "from_jaxmarl", "jaxmarl.make(id)")
        families = [kind.__name__ for kind in type(env).__mro__]
        _check_fits(env, families)
        super().__init__(env)
        self.num_agents = len(env.agents)
        self._family = next((name for name in families if name in _TIMED_OUT), None)
        self._actions: list[Any] = [from_gymnax_like(env.action_space(agent)) for agent in env.agents]
        self._has_masks = isinstance(self._actions[0], Discrete) and _gives_masks(env)
        limit = own_limit(env)
        self._with_more_time = limit and with_later_limit(env, *limit)
        self.built_in_limit = limit and (limit[0], limit[1] + any(name in _ONE_STEP_LATE for name in families))

    @staticmethod
    def names() -> Sequence[str]:
        return list(jaxmarl.registered_envs)

    @classmethod
    def make(cls, name: str, /, **keywords: Any) -> Self:
        return cls(jaxmarl.make(name, **({"auto_reset": False} if name in _OF_BRAX else {}) | keywords))

    def reset(self, settings: Settings, key: jax.Array) -> tuple[PyTree, PyTree]:
        with explaining_new_mujoco():
            obs, state = self.env.reset(key)
        return state, self._observe(obs, state)

    def step(self, settings: Settings, key: jax.Array, state: PyTree, action: PyTree) -> tuple[PyTree, TimeStep]:
        own = [row[: space.shape[0]] if space.shape else row for row, space in zip(action, self._actions, strict=True)]
        arguments = key, state, dict(zip(self.env.agents, own, strict=True))
        obs, state, rewards, dones, info = self.env.step_env(*copied(arguments))
        if self._family is not None:
            timed_out = _TIMED_OUT[self._family](self.env, state, info)
        else:
            timed_out = jnp.logical_not(self._ends_with_more_time(*arguments))
        shared = {name: value for name, value in obs.items() if name not in self.env.agents}
        return state, TimeStep(
            obs=self._observe(obs, state),
            reward=self._stacked(rewards),
            terminated=dones["__all__"] & ~timed_out,
            truncated=dones["__all__"] & timed_out,
            info={**info, **shared, "agent_done": self._stacked(dones)},
        )

    def action_space(self, settings: Settings) -> Space:
        return _stacked_actions(self._actions)

    def _ends_with_more_time(self, *arguments: PyTree) -> Any:
        return self._with_more_time is None or self._with_more_time.step_env(*arguments)[3]["__all__"]

    def _observe(self, obs: Mapping[str, PyTree], state: PyTree) -> PyTree:
        if not self._has_masks:
            return self._stacked(obs)
        return {"observation": self._stacked(obs), "action_mask": self._stacked(self.env.get_avail_actions(state)) != 0}

    def _stacked(self, by_agent: Mapping[str, PyTree]) -> PyTree:
        return jax.tree.map(lambda *rows: _padded_stack(rows), *(by_agent[agent] for agent in self.env.agents))


def _check_fits(env: Any, families: Sequence[str]) -> None:
    if "HanabiEnv" in families:
        raise ValueError("Hanabi is turn-based, and in an Env all agents act at once. Use JaxMARL itself for it.")
    if not all(isinstance(agent, str) for agent in env.agents):
        raise ValueError(f"{families[0]} does not keep to JaxMARL's dicts by agents' names. Use JaxMARL itself for it.")
    if "MABraxEnv" in families and env.auto_reset:
        raise ValueError("This env resets itself, which loses the last observation. Make it with auto_reset=False.")


def _gives_masks(env: Any) -> bool:
    try:
        jax.eval_shape(lambda key: env.get_avail_actions(env.reset(key)[1]), jax.random.PRNGKey(0))
    except NotImplementedError:
        return False
    return True


def _stacked_actions(spaces: Sequence[Any]) -> Space:
    """An agent with a shorter action than another does not use the rest of its row."""
    kinds = {type(space) for space in spaces}
    if len(kinds) > 1 or not isinstance(spaces[0], ArraySpace) or len({len(space.shape) for space in spaces}) > 1:
        raise ValueError(f"The agents' actions must be arrays of one kind to be stacked, but are {list(spaces)}.")
    low, high = (np.asarray(_padded_stack([getattr(x, bound) for x in spaces], "edge")) for bound in ("low", "high"))
    return Box(low, high, low.shape, spaces[0].dtype) if kinds == {Box} else MultiDiscrete(high + 1)


def _padded_stack(rows: Sequence[Any], mode: str = "constant") -> jax.Array:
    shape = np.max([jnp.shape(row) for row in rows], axis=0).astype(int)
    return jnp.stack(
        [jnp.pad(row, [(0, n) for n in shape - jnp.shape(row)], mode) if len(shape) else row for row in rows]
    )
