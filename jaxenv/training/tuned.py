"""The settings that each built-in env is registered with."""

from typing import NamedTuple

from jaxenv.catalog.resolve import needs_bridge
from jaxenv.core.registry import REGISTRY
from jaxenv.training.config import PPOConfig

_DEFAULT_NUM_ENVS = 64


class Recipe(NamedTuple):
    num_envs: int
    max_episode_steps: int | None  # For a task with no limit, in which a poor policy would never finish.
    config: PPOConfig


def recipe_for(env_id: str, bridged: bool) -> Recipe:
    settings = {} if bridged or env_id not in REGISTRY else dict(REGISTRY[env_id].recipe)
    num_envs, limit = settings.pop("num_envs", _DEFAULT_NUM_ENVS), settings.pop("max_episode_steps", None)
    return Recipe(num_envs, limit, PPOConfig(**settings))


def tuned_config(env_id: str) -> PPOConfig:
    """The settings that `train(env_id)` uses: tuned ones for a built-in env, and the defaults for any other."""
    return recipe_for(env_id, needs_bridge(env_id)).config
