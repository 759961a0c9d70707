"""From PettingZoo's parallel envs to a VectorEnv with several agents."""

import functools
from typing import Any

from jaxenv.bridges.bridged import BridgedVectorEnv
from jaxenv.bridges.from_gym import from_gym
from jaxenv.bridges.host.pettingzoo import World


def from_pettingzoo(source: Any, /, num_envs: int, **options: Any) -> BridgedVectorEnv:
    """Run `num_envs` worlds of a PettingZoo parallel env on the host. Close them when you are done.

    The agent axis follows `possible_agents`. The observation is `{"obs": ..., "alive": ...}`, where `alive` is 0 for an
    agent that has left or not yet come. Its action is ignored. A world's episode ends when no agent is left.

    Args:
        source: A module with a `parallel_env`, or a function that builds a parallel env.
        num_envs: The number of worlds.
        **options: Those of `from_gym`, and keywords for the env. An entry of `info` gets an agent axis too.
    """
    factory = getattr(source, "parallel_env", source)
    if not callable(factory):
        raise TypeError(f"from_pettingzoo takes a module, or a function that builds a parallel env, not {source!r}.")
    wanted = [*options.get("info_keys", ()), *options.get("info_to_obs", ())]
    return from_gym(functools.partial(World, factory, wanted), num_envs, **options)
