"""Settings for each built-in env."""

import dataclasses

from jaxenv.bridges.sources import needs_bridge
from jaxenv.training.config import PPOConfig


@dataclasses.dataclass(frozen=True)
class Recipe:
    config: PPOConfig = dataclasses.field(default_factory=PPOConfig)
    num_envs: int = 64
    max_episode_steps: int | None = None  # For a task with no limit, in which a poor policy would never finish.


_ONE_HOT = PPOConfig(normalize_observations=False)
_TABLE = _ONE_HOT.replace(hidden_sizes=(), learning_rate=0.05)  # On one-hot inputs, a linear layer is a table.
_MUJOCO = PPOConfig(total_steps=6_000_000, num_steps=32, learning_rate=1e-3, entropy_coef=0.0, initial_std=0.6)
_LANDER = Recipe(PPOConfig(total_steps=2_500_000, num_steps=128, gamma=0.999, gae_lambda=0.98), num_envs=128)

_RECIPES = {
    "Acrobot-v1": Recipe(),
    "Blackjack-v1": Recipe(_ONE_HOT.replace(gamma=1.0), num_envs=256),
    "CartPole-v1": Recipe(PPOConfig(total_steps=500_000, num_steps=128, gamma=0.995, gae_lambda=0.98)),
    "CliffWalking-v1": Recipe(_ONE_HOT.replace(entropy_coef=0.05), max_episode_steps=200),
    "Driving-v0": Recipe(PPOConfig(entropy_coef=0.0, initial_std=0.5, learning_rate=1e-3), num_envs=128),
    "FrozenLake-v1": Recipe(_TABLE.replace(total_steps=2_000_000), num_envs=256),
    "FrozenLake8x8-v1": Recipe(_TABLE.replace(total_steps=2_000_000, gamma=0.995), num_envs=256),
    "HalfCheetah-v5": Recipe(_MUJOCO.replace(total_steps=8_000_000, gamma=0.98, gae_lambda=0.9), num_envs=256),
    "Hopper-v5": Recipe(_MUJOCO.replace(total_steps=3_000_000, num_steps=128, learning_rate=5e-4, entropy_coef=0.003)),
    "InvertedDoublePendulum-v5": Recipe(_MUJOCO.replace(total_steps=1_500_000, num_steps=64, initial_std=0.3)),
    "InvertedPendulum-v5": Recipe(_MUJOCO.replace(total_steps=500_000, num_steps=64, initial_std=0.3)),
    "LunarLander-v3": _LANDER,
    "LunarLanderContinuous-v3": _LANDER,
    "MountainCar-v0": Recipe(PPOConfig(total_steps=2_000_000)),
    "MountainCarContinuous-v0": Recipe(),
    "Paddle-v0": Recipe(PPOConfig(total_steps=3_000_000, num_steps=128)),
    "Pendulum-v1": Recipe(PPOConfig(total_steps=1_500_000, gamma=0.98), num_envs=128),
    "Reacher-v5": Recipe(_MUJOCO.replace(total_steps=2_000_000, gamma=0.95, initial_std=0.3), num_envs=256),
    "SimpleSpread-v4": Recipe(PPOConfig(total_steps=4_000_000, num_steps=25, gamma=0.9), num_envs=128),
    "Swimmer-v5": Recipe(_MUJOCO.replace(num_steps=1000, gamma=0.9999, gae_lambda=0.995), num_envs=32),
    "Taxi-v4": Recipe(_TABLE.replace(total_steps=2_000_000, entropy_coef=0.03, learning_rate=0.1), num_envs=256),
    "Walker2d-v5": Recipe(_MUJOCO, num_envs=256),
}


def recipe_for(env_id: str) -> Recipe:
    return Recipe() if needs_bridge(env_id) else _RECIPES.get(env_id, Recipe())


def tuned_config(env_id: str) -> PPOConfig:
    """The settings that `train(env_id)` uses: tuned ones for a built-in env, and the defaults for any other."""
    return recipe_for(env_id).config
