"""PPO over any VectorEnv, and the run folders that it writes.

run = train("CartPole-v1")
actions = run.policy(key, obs)
"""

from jaxenv.training.callbacks import Progress
from jaxenv.training.config import PPOConfig
from jaxenv.training.pixels import PixelConfig
from jaxenv.training.policy import RecurrentPolicy, TrainedPolicy
from jaxenv.training.real_gymnasium import evaluate_in_gymnasium
from jaxenv.training.runs.run import Run, load
from jaxenv.training.trainer import train
from jaxenv.training.tuned import tuned_config

__all__ = [
    "PPOConfig",
    "PixelConfig",
    "Progress",
    "RecurrentPolicy",
    "Run",
    "TrainedPolicy",
    "evaluate_in_gymnasium",
    "load",
    "train",
    "tuned_config",
]
