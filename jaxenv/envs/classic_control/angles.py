"""Angles."""

import math

import jax
import jax.numpy as jnp


def wrap_angle(angle: jax.Array) -> jax.Array:
    """The same direction, between -pi and pi."""
    return angle - math.tau * jnp.round(angle / math.tau)
