"""Distributions over actions, whose parameters a network gives."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core import random
from jaxenv.core.spaces import Box, Space
from jaxenv.core.spaces.arrays import ArraySpace


class Categorical(NamedTuple):
    """An independent choice for each entry of an integer action. A draw counts each from zero."""

    log_probs: jax.Array  # [..., entries, choices]

    def mode(self) -> jax.Array:
        return self.log_probs.argmax(axis=-1)

    def sample(self, key: jax.Array) -> jax.Array:
        unit = random.uniform(key, self.log_probs.shape, 1e-12, 1)
        return (self.log_probs - jnp.log(-jnp.log(unit))).argmax(axis=-1)  # The Gumbel-max trick.

    def log_prob(self, draw: jax.Array) -> jax.Array:
        return (jax.nn.one_hot(draw, self.log_probs.shape[-1]) * self.log_probs).sum(axis=(-2, -1))

    def entropy(self) -> jax.Array:
        return -(jnp.exp(self.log_probs) * self.log_probs).sum(axis=(-2, -1))


class Gaussian(NamedTuple):
    """Independent normal entries. A draw of -1 to 1 spans the Box where that is bounded."""

    mean: jax.Array  # [..., entries]
    log_std: jax.Array

    def mode(self) -> jax.Array:
        return self.mean

    def sample(self, key: jax.Array) -> jax.Array:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape, self.mean.dtype)

    def log_prob(self, draw: jax.Array) -> jax.Array:
        standardized = (draw - self.mean) * jnp.exp(-self.log_std)
        return (-0.5 * standardized**2 - self.log_std - 0.5 * math.log(math.tau)).sum(axis=-1)

    def entropy(self) -> jax.Array:
        return (self.log_std + 0.5 * math.log(math.tau * math.e)).sum(axis=-1)


def checked_action_space(space: Space) -> ArraySpace:
    if not isinstance(space, ArraySpace) or (isinstance(space, Box) and not is_continuous(space)):
        raise TypeError(
            f"PPO needs a Box of floats, Discrete, MultiDiscrete or MultiBinary as the action space, but got {space}."
        )
    return space


def is_continuous(space: ArraySpace) -> bool:
    return jnp.issubdtype(space.dtype, jnp.floating)


def num_outputs(space: ArraySpace) -> int:
    return space.low.size * (1 if is_continuous(space) else int(_num_choices(space).max()))


def categorical(space: ArraySpace, outputs: jax.Array) -> Categorical:
    logits = outputs.reshape(*outputs.shape[:-1], space.low.size, -1)
    exists = np.arange(logits.shape[-1]) < _num_choices(space)[:, None]
    return Categorical(jax.nn.log_softmax(jnp.where(jnp.broadcast_to(exists, logits.shape), logits, -1e9)))


def to_action(space: ArraySpace, draw: jax.Array) -> jax.Array:
    """The member of the space that a draw stands for."""
    draw = draw.reshape(draw.shape[:-1] + space.shape)
    low, high = (np.expand_dims(bound, tuple(range(draw.ndim - bound.ndim))) for bound in (space.low, space.high))
    if not is_continuous(space):
        return (low + draw).astype(space.dtype)
    bounded = np.isfinite(low) & np.isfinite(high)
    start, end = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return jnp.clip((start / 2 + end / 2 + draw * (end / 2 - start / 2)).astype(space.dtype), low, high)


def _num_choices(space: ArraySpace) -> np.ndarray:
    return np.ravel(space.high - space.low + 1)
