"""A kernel as plain JAX. It runs the traced function itself, so it has every operation, and checks the translation."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.extend.core import jaxpr_as_fun

from jaxenv.kernels.kernel import Kernel, batch_shape


def call(kernel: Kernel, *operands: jax.Array) -> Sequence[jax.Array]:
    def one_instance(*rows: jax.Array) -> list[jax.Array]:
        inputs = [x.reshape(kind.shape) for x, kind in zip(rows, kernel.input_types, strict=False)]
        if kernel.masked:  # An unwanted instance's NaN must not reach the gradient.
            inputs = [jnp.where(rows[-1][0], x, jax.lax.stop_gradient(x)) for x in inputs]
        results = [jnp.ravel(x) for x in jaxpr_as_fun(kernel.jaxpr)(*inputs)]
        if not kernel.masked:
            return results
        *substitutes, wanted = rows[len(inputs) :]
        return [jnp.where(wanted, *pair) for pair in zip(results, substitutes, strict=True)]

    count = batch_shape(operands)
    operands = tuple(x if x.shape[:-1] in (count, ()) else x.repeat(count[0] // len(x), axis=0) for x in operands)
    axes = [0 if x.ndim == 2 else None for x in operands]
    return jax.vmap(one_instance, axes)(*operands) if 0 in axes else one_instance(*operands)
