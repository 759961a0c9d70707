"""Rewards passed through a function."""

from collections.abc import Callable

import jax

from jaxenv.core.struct import field
from jaxenv.core.timestep import TimeStep
from jaxenv.wrappers.base import Wrapper


class TransformReward(Wrapper):
    """Apply a function to each instance's reward. `episode_return` stays raw.

    >>> envs = jaxenv.wrappers.TransformReward(jaxenv.make_vec("CartPole-v1", 1), lambda reward: reward / 2)
    >>> state, ts = envs.step(envs.reset(key)[0], jnp.ones(1, int))
    >>> ts.reward.tolist(), ts.episode_return.tolist()
    ([0.5], [1.0])
    """

    function: Callable[[jax.Array], jax.Array] = field(static=True)

    uses_keys = False

    def __check_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"TransformReward needs a function of one reward, but got {self.function!r}.")

    def on_step(self, key: jax.Array, memory: None, ts: TimeStep) -> tuple[None, TimeStep]:
        return memory, ts.replace(reward=self.function(ts.reward))
