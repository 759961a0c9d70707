"""What the wrappers around a run's envs mean for the run."""

import math
from collections.abc import Iterator

import jax

from jaxenv.core.vector import VectorEnv
from jaxenv.wrappers.action_repeat import ActionRepeat
from jaxenv.wrappers.base import Wrapper


def action_repeat(envs: VectorEnv) -> int:
    """How many of the env's own steps one action lasts, unless the episode ends."""
    return math.prod(each.repeats for each in _wrappers(envs) if isinstance(each, ActionRepeat))


def in_actions(lengths: jax.Array, action_repeat: int) -> jax.Array:
    """Lengths of episodes, from the env's own steps to the policy's. The last action may have been cut short."""
    return lengths if action_repeat == 1 else -(-lengths // action_repeat)


def _wrappers(envs: VectorEnv) -> Iterator[Wrapper]:
    while isinstance(envs, Wrapper):
        yield envs
        envs = envs.envs
