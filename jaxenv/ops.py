"""The operations that the built-in envs are written with. On a CPU, XLA runs them sooner than JAX's own."""

import jax
import jax.numpy as jnp

from jaxenv.core.random import integers, normal_from, uniform
from jaxenv.runtime import angles
from jaxenv.runtime.angles import wrap_angle
from jaxenv.runtime.xla import materialize, stack_float32

__all__ = ["integers", "materialize", "normal_from", "safe_sqrt", "sin_cos", "stack_float32", "uniform", "wrap_angle"]


def sin_cos(angle: jax.Array, *, is_small: bool = False) -> tuple[jax.Array, jax.Array]:
    """The sine and cosine of an angle. `is_small` promises that it is within 10,000 radians, which saves a check."""
    return angles.sin_cos(angle if is_small else angles.made_small(angle))


@jax.custom_jvp
def _root(x: jax.Array) -> jax.Array:
    return jnp.sqrt(x)


_root.defjvps(lambda change, root, _: change * jnp.where(root > 0, 0.5 / jnp.where(root > 0, root, 1), 0))


def safe_sqrt(x: jax.Array) -> jax.Array:
    """The square root, with a slope of 0 at 0. With `jnp.sqrt`, the gradient of a distance of zero is NaN."""
    return _root(x)
