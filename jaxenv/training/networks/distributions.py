"""Distributions over actions, whose parameters a network gives."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core import random
from jaxenv.core.spaces import Box, Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.threefry import random_bits

_NEVER = -1e9  # The logit of an illegal choice. With infinity, the entropy would be NaN.
_WIDEST_BOUND = 1e9  # A larger one only stands for infinity.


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
        return self.mean + jnp.exp(self.log_std) * _normal(key, self.mean.shape)

    def log_prob(self, draw: jax.Array) -> jax.Array:
        standardized = (draw - self.mean) * jnp.exp(-self.log_std)
        return (-0.5 * standardized**2 - self.log_std - 0.5 * math.log(math.tau)).sum(axis=-1)

    def entropy(self) -> jax.Array:
        return (self.log_std + 0.5 * math.log(math.tau * math.e)).sum(axis=-1)


def _normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """What `jax.random.normal` gives for float32, from bits that XLA fuses."""
    unit = (random_bits(key, shape) >> 9).astype(jnp.int32).astype(jnp.float32) * 2.0**-23
    return math.sqrt(2) * jax.lax.erf_inv(2 * unit + (2.0**-24 - 1))


def checked_action_space(space: Space) -> ArraySpace:
    if not isinstance(space, ArraySpace) or (isinstance(space, Box) and not is_continuous(space)):
        raise TypeError(
            f"PPO needs a Box of floats, Discrete, MultiDiscrete or MultiBinary as the action space, but got {space}."
        )
    return space


def check_explorable(space: ArraySpace) -> None:
    """Refuse bounds under which the Gaussian would draw only absurd actions, or only ones that are clipped."""
    if not is_continuous(space):
        return
    if (_span(space.low, space.high)[1] > _WIDEST_BOUND).any():
        raise ValueError(
            f"PPO's noise spans the bounds of the actions, and those of {space} are too wide to learn in. Declare "
            "the range that matters, or infinite bounds. The wrapper ClipAction makes them infinite."
        )
    if ((space.low > 1) & np.isinf(space.high) | (space.high < -1) & np.isinf(space.low)).any():
        raise ValueError(
            f"Where an action lacks a bound, PPO explores from -1 to 1, which {space} rules out. Declare both bounds."
        )


def is_continuous(space: ArraySpace) -> bool:
    return jnp.issubdtype(space.dtype, jnp.floating)


def num_outputs(space: ArraySpace) -> int:
    return space.low.size * (1 if is_continuous(space) else int(_num_choices(space).max()))


def existing_choices(space: ArraySpace) -> np.ndarray:
    """Flags of shape [entries, choices]. An entry may have fewer choices than another."""
    return np.arange(_num_choices(space).max()) < _num_choices(space)[:, None]


def categorical(space: ArraySpace, outputs: jax.Array, legal: jax.Array | None = None) -> Categorical:
    logits = outputs.reshape(*outputs.shape[:-1], space.low.size, -1)
    allowed = jnp.broadcast_to(existing_choices(space), logits.shape) if legal is None else legal
    return Categorical(jax.nn.log_softmax(jnp.where(allowed, logits, _NEVER)))


def to_action(space: ArraySpace, draw: jax.Array) -> jax.Array:
    """The member of the space that a draw stands for."""
    draw = draw.reshape(draw.shape[:-1] + space.shape)
    low, high = (np.expand_dims(bound, tuple(range(draw.ndim - bound.ndim))) for bound in (space.low, space.high))
    if not is_continuous(space):
        return (low + draw).astype(space.dtype)
    middle, half_width = _span(low, high)
    return jnp.clip((middle + draw * half_width).astype(space.dtype), low, high)


def action_log_prob(space: ArraySpace, distribution: Categorical | Gaussian, action: jax.Array) -> jax.Array:
    """The log-probability of a member of the space. An entry of a Box that can take only one value has no say."""
    entries = action.reshape(*action.shape[: action.ndim - len(space.shape)], space.low.size)
    low, high = (bound.reshape((1,) * (entries.ndim - 1) + (-1,)) for bound in (space.low, space.high))
    if isinstance(distribution, Categorical):
        log_prob = distribution.log_prob(entries.astype(jnp.int32) - low)
        is_possible = ((low <= entries) & (entries <= high)).all(axis=-1) & (log_prob > _NEVER / 2)
        return jnp.where(is_possible, log_prob, -jnp.inf)
    middle, half_width = _span(low, high)
    free = np.flatnonzero(half_width)
    scaled = Gaussian(middle + distribution.mean * half_width, distribution.log_std + jnp.log(half_width))
    return Gaussian(scaled.mean[..., free], scaled.log_std[..., free]).log_prob(entries[..., free])


def _span(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the half-width, which are 0 and 1 where a bound is missing."""
    bounded = np.isfinite(low) & np.isfinite(high)
    start, end = np.where(bounded, low, -1), np.where(bounded, high, 1)
    return start / 2 + end / 2, end / 2 - start / 2


def _num_choices(space: ArraySpace) -> np.ndarray:
    return np.ravel(space.high - space.low + 1)
