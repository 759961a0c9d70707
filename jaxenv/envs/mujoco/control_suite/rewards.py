"""The suite's soft indicators. Each is 1 at a distance of 0, and the distance is in margins."""

import math
from collections.abc import Sequence

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar


def short_of(x: Scalar, goal: Scalar) -> Scalar:
    return jnp.maximum(goal - x, 0)


def bell(distance: Scalar) -> Scalar:
    """It is 0.1 at one margin."""
    return jnp.exp(math.log(0.1) * distance**2)


def long_tail(distance: Scalar) -> Scalar:
    """It is 0.1 at one margin."""
    return 1 / (9 * distance**2 + 1)


def ramp(distance: Scalar) -> Scalar:
    return jnp.maximum(1 - distance, 0)


def gentleness(controls: Sequence[Scalar]) -> Scalar:
    """From 1 for idle motors to 0.8 for saturated ones."""
    return (4 + sum(ramp(x**2) for x in controls) / len(controls)) / 5
