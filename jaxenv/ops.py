"""The operations that the built-in envs are written with. On a CPU, XLA runs them sooner than JAX's own."""

from jaxenv.core.random import integers, uniform
from jaxenv.runtime.angles import sin_cos, wrap_angle
from jaxenv.runtime.xla import materialize, stack_float32

__all__ = ["integers", "materialize", "sin_cos", "stack_float32", "uniform", "wrap_angle"]
