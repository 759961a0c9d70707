"""Finding out what an env reports in `info`, on a spare instance."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxenv.bridges.host.global_random import GlobalRandom
from jaxenv.bridges.host.gym_spaces import GymSpace
from jaxenv.bridges.host.instance import Blueprint
from jaxenv.bridges.host.signature import Wanted, info_spaces, needs_examples


def find_info_spaces(
    blueprint: Blueprint, info_keys: Wanted, info_to_obs: Wanted
) -> tuple[dict[str, GymSpace], dict[str, GymSpace]]:
    """The spaces of the entries for `ts.info` and for the observation."""
    seen: dict[str, Any] = {}
    has_cost = False
    if not isinstance(info_keys, Mapping) or needs_examples(info_to_obs):
        env = blueprint.build()
        # Some envs refuse a random action. That matters only if the user's names need this step.
        tolerated = () if needs_examples(info_keys, info_to_obs) else (Exception,)
        with GlobalRandom(0).swapped_in(), contextlib.suppress(*tolerated):
            seen |= env.reset(0, blueprint.reset_options())[1]
            env.action_space.seed(0)
            seen |= env.step(env.action_space.sample())[-1]
        with contextlib.suppress(Exception):
            env.close()
        has_cost = env.has_cost
    if "cost" in seen:
        with contextlib.suppress(TypeError, ValueError):
            seen["cost"] = np.asarray(seen["cost"], float).squeeze()  # It is often the int 0 at first.
    if has_cost and not isinstance(info_keys, Mapping):
        info_keys = [*info_keys, "cost"]
    return info_spaces(info_keys, seen, "info_keys"), info_spaces(info_to_obs, seen, "info_to_obs")
