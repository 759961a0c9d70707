"""PPO's settings."""

import math
from typing import Any

import jax
import numpy as np

from jaxenv.core.arguments import check_not_negative, check_positive, check_probability, checked_count
from jaxenv.core.struct import Struct, field, field_values
from jaxenv.training.networks.base import ACTIVATIONS


def _setting(default: Any, description: str) -> Any:
    return field(default=default, static=True, kw_only=True, metadata={"help": description})


class PPOConfig(Struct):
    """PPO's settings. `config.replace(...)` gives a changed copy."""

    total_steps: int = _setting(1_000_000, "env steps for each seed, rounded up to whole iterations")
    num_steps: int = _setting(64, "steps that each instance takes in an iteration")
    num_epochs: int = _setting(4, "passes over an iteration's transitions")
    num_minibatches: int = _setting(8, "gradient steps in a pass")
    learning_rate: float = _setting(2e-3, "Adam's step size at the start")
    anneal_learning_rate: bool = _setting(True, "lower the step size linearly to zero")
    gamma: float = _setting(0.99, "the discount")
    gae_lambda: float = _setting(0.95, "the advantage estimate's lambda")
    clip_range: float = _setting(0.2, "how far an action's probability ratio may leave 1")
    entropy_coef: float = _setting(0.01, "the weight of the entropy bonus")
    value_coef: float = _setting(0.5, "the weight of the value loss")
    max_grad_norm: float = _setting(0.5, "gradients are scaled down to this norm")
    hidden_sizes: tuple[int, ...] = _setting((64, 64), "the widths of a built-in network's dense layers")
    initial_std: float = _setting(1.0, "the noise on continuous actions at the start, in half-widths of the Box")
    normalize_observations: bool = _setting(True, "standardise the network's inputs by running statistics")
    normalize_rewards: bool = _setting(True, "scale rewards by the running deviation of the discounted return")
    normalize_values: bool = _setting(False, "standardise the critic's targets by running statistics")
    activation: str = _setting("tanh", "that of a built-in network's dense layers: tanh, elu or relu")
    desired_kl: float = _setting(0.0, "if positive, the step size adapts to keep the KL near this, which anneals too")
    mirror_symmetry: bool = _setting(False, "keep the MLP symmetric under the env's mirrored(obs, action)")
    episode_steps: int = _setting(0, "if positive, training cuts episodes at this length, and scoring does not")

    def __post_init__(self) -> None:
        for name, value in field_values(self).items():
            if name != "hidden_sizes":
                object.__setattr__(self, name, _one_value(name, value))

    def __check_init__(self) -> None:
        for name in ("total_steps", "num_steps", "num_epochs", "num_minibatches"):
            checked_count(name, getattr(self, name))
        checked_count("episode_steps", self.episode_steps, minimum=0)
        for name in ("learning_rate", "clip_range", "value_coef", "max_grad_norm", "initial_std"):
            check_positive(name, getattr(self, name))
        for name in ("gamma", "gae_lambda"):
            check_probability(name, getattr(self, name))
        for name in ("entropy_coef", "desired_kl"):
            check_not_negative(name, getattr(self, name))
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}, but got {self.activation!r}.")
        if not isinstance(self.hidden_sizes, tuple | list):
            raise TypeError(f"hidden_sizes must be a tuple of ints, such as (64, 64), but got {self.hidden_sizes!r}.")
        sizes = tuple(checked_count("Each of hidden_sizes", size) for size in self.hidden_sizes)
        object.__setattr__(self, "hidden_sizes", sizes)


def num_iterations(config: PPOConfig, num_envs: int) -> int:
    return math.ceil(config.total_steps / (config.num_steps * num_envs))


def _one_value(name: str, value: Any) -> Any:
    """An array of one number as that number, which can be stored and compiled in."""
    is_array = isinstance(value, np.ndarray | jax.Array)
    if isinstance(value, list | tuple | jax.core.Tracer) or (is_array and value.size != 1):
        given = "a traced one" if isinstance(value, jax.core.Tracer) else f"{np.size(value)} of them"
        raise TypeError(
            f"{name} must be one plain value, but got {given}. To train with several at once, pass "
            f"sweep={{{name!r}: [...]}} to train."
        )
    if name == "learning_rate" and callable(value):
        raise TypeError("learning_rate must be a number. The one schedule is linear: set anneal_learning_rate=True.")
    return value.item() if is_array else value
