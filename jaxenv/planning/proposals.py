"""Distributions over action sequences.

A sequence is held as a code, which can be averaged: continuous actions scaled to lie between -1 and 1, discrete ones
one-hot. A distribution is a mean code, shaped [horizon, entries] or [horizon, entries, choices], and a spread.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core import random
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.arrays import ArraySpace, has_finite_bounds


@dataclasses.dataclass(frozen=True)
class Continuous:
    """Proposals of continuous actions. The spread is a normal distribution's standard deviation."""

    space: ArraySpace

    def neutral(self, horizon: int) -> jax.Array:
        return jnp.zeros((horizon, self.space.low.size))

    def uniform(self, key: jax.Array, count: int, horizon: int) -> jax.Array:
        return random.uniform(key, (count, horizon, self.space.low.size), -1, 1)

    def sample(self, key: jax.Array, count: int, mean: jax.Array, spread: jax.Array, smoothing: float) -> jax.Array:
        def follow(before: jax.Array, fresh: jax.Array) -> tuple[jax.Array, jax.Array]:
            noise = smoothing * before + jnp.sqrt(1 - smoothing**2) * fresh
            return noise, noise

        unit = random.uniform(key, (len(mean) + 1, count, mean.shape[1]), -1, 1) + 2.0**-24  # Which keeps -1 out.
        normal = math.sqrt(2) * jax.lax.erf_inv(unit)
        noise = jax.lax.scan(follow, normal[0], normal[1:])[1].swapaxes(0, 1)
        return jnp.clip(mean[None] + jnp.broadcast_to(spread, mean.shape)[None] * noise, -1, 1)

    def spread_of(self, codes: jax.Array, earlier: jax.Array) -> jax.Array:
        return codes.std(axis=0)

    def mode(self, mean: jax.Array) -> jax.Array:
        return mean

    def decode(self, codes: jax.Array) -> jax.Array:
        codes = codes.reshape(codes.shape[:-1] + self.space.shape)
        low, high = (jnp.broadcast_to(bound, codes.shape) for bound in (self.space.low, self.space.high))
        return jnp.clip(((low + high + codes * (high - low)) / 2).astype(self.space.dtype), low, high)

    def shifted(self, action: jax.Array, change: jax.Array) -> jax.Array:
        """One action, after a change to its code."""
        low, high = self.space.low, self.space.high
        return jnp.clip(action + change.reshape(self.space.shape) * (high - low) / 2, low, high).astype(action.dtype)


@dataclasses.dataclass(frozen=True)
class Choices:
    """Proposals of discrete actions.

    The mean holds probabilities, and the spread is the chance of a uniform draw instead.
    """

    space: ArraySpace

    def neutral(self, horizon: int) -> jax.Array:
        counts = np.ravel(self.space.high - self.space.low + 1)[:, None]
        return jnp.tile(jnp.asarray((np.arange(counts.max()) < counts) / counts, float), (horizon, 1, 1))

    def uniform(self, key: jax.Array, count: int, horizon: int) -> jax.Array:
        return self.sample(key, count, self.neutral(horizon), jnp.ones(()), 0.0)

    def sample(self, key: jax.Array, count: int, mean: jax.Array, spread: jax.Array, smoothing: float) -> jax.Array:
        def follow(before: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            unit = jnp.where(row[1] < smoothing, before, row[0])
            return unit, unit

        fresh, kept = random.uniform(key, (2, len(mean) + 1, count, mean.shape[1]))
        unit = jax.lax.scan(follow, fresh[0], (fresh[1:], kept[1:]))[1].swapaxes(0, 1)
        chance = jnp.minimum(spread, 1)
        thresholds = jnp.cumsum((1 - chance) * mean + chance * self.neutral(len(mean)), axis=-1)
        drawn = ((unit * thresholds[None, ..., -1])[..., None] >= thresholds[None, ..., :-1]).sum(axis=-1)
        return jax.nn.one_hot(drawn, mean.shape[-1], dtype=mean.dtype)

    def spread_of(self, codes: jax.Array, earlier: jax.Array) -> jax.Array:
        return earlier / 2  # The probabilities themselves hold how far the codes differ.

    def mode(self, mean: jax.Array) -> jax.Array:
        return jax.nn.one_hot(mean.argmax(axis=-1), mean.shape[-1], dtype=mean.dtype)

    def decode(self, codes: jax.Array) -> jax.Array:
        drawn = codes.argmax(axis=-1).reshape(codes.shape[:-2] + self.space.shape)
        return (drawn + jnp.broadcast_to(self.space.low, drawn.shape)).astype(self.space.dtype)


def proposals_for(space: Space) -> Continuous | Choices:
    if not isinstance(space, ArraySpace):
        raise TypeError(f"A planner needs actions that are one array, such as a Box or a Discrete, but got {space}.")
    if not has_finite_bounds(space):
        raise ValueError(f"A planner searches between the actions' bounds. Give the model finite ones, not {space}.")
    return Continuous(space) if jnp.issubdtype(space.dtype, jnp.floating) else Choices(space)
