"""Settings that solve each built-in env."""

import dataclasses

from jaxenv.core.registry import check_id
from jaxenv.training.config import PPOConfig


@dataclasses.dataclass(frozen=True)
class Recipe:
    config: PPOConfig = dataclasses.field(default_factory=PPOConfig)
    num_envs: int = 64
    max_episode_steps: int | None = None  # For a task with no limit, in which a poor policy would never finish.


_ONE_HOT = PPOConfig(normalize_observations=False, entropy_coef=0.01)

_RECIPES = {
    "Acrobot-v1": Recipe(),
    "Blackjack-v1": Recipe(_ONE_HOT.replace(gamma=1.0), num_envs=256),
    "CartPole-v1": Recipe(PPOConfig(total_steps=500_000)),
    "CliffWalking-v1": Recipe(_ONE_HOT, max_episode_steps=200),
    "FrozenLake-v1": Recipe(_ONE_HOT),
    "FrozenLake8x8-v1": Recipe(_ONE_HOT),
    "MountainCar-v0": Recipe(),
    "MountainCarContinuous-v0": Recipe(),
    "Pendulum-v1": Recipe(),
    "Taxi-v4": Recipe(_ONE_HOT),
}


def recipe_for(env_id: str) -> Recipe:
    check_id(env_id)
    return _RECIPES.get(env_id, Recipe())


def tuned_config(env_id: str) -> PPOConfig:
    """The settings that `train(env_id)` uses: tuned ones for a built-in env, and the defaults for any other."""
    return recipe_for(env_id).config
