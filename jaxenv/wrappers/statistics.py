"""A running mean and variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.finite import all_finite
from jaxenv.core.trees import align, zero_unless


class RunningStatistics(NamedTuple):
    mean: jax.Array
    variance: jax.Array
    # The count is held in two words: float32 stops counting at 2**24, and int32 wraps round at 2**31.
    count_low: jax.Array
    count_high: jax.Array

    @staticmethod
    def empty(shape: tuple[int, ...]) -> "RunningStatistics":
        return RunningStatistics(jnp.zeros(shape), jnp.ones(shape), jnp.uint32(0), jnp.uint32(0))

    @property
    def num_samples(self) -> jax.Array:
        return self.count_high.astype(float) * 2.0**32 + self.count_low.astype(float)

    def update(self, batch: jax.Array, mask: jax.Array | bool = True) -> "RunningStatistics":
        """Add the rows of `batch` that are in the mask and finite, by the rule of Chan, Golub and LeVeque (1979)."""
        batch = jax.lax.stop_gradient(batch.astype(float))
        used = mask & all_finite(batch**2, len(batch))
        added = used.sum(dtype=jnp.uint32)
        batch_mean, batch_variance = _moments(batch, used)

        share = added / jnp.maximum(self.num_samples + added, 1)
        shift = batch_mean - self.mean
        variance = self.variance + share * (batch_variance - self.variance) + share * (1 - share) * shift**2
        count_low, is_first = self.count_low + added, (self.num_samples == 0) & (added > 0)
        return RunningStatistics(
            mean=jnp.where(is_first, batch_mean, self.mean + share * shift),
            variance=jnp.where(is_first, batch_variance, variance),
            count_low=count_low,
            count_high=self.count_high + (count_low < added),
        )

    def standardize(self, batch: jax.Array, epsilon: float, clip: float | None) -> jax.Array:
        """Shift and scale an array whose trailing axes are the statistics'."""
        return self.scale(batch - jnp.broadcast_to(self.mean, batch.shape), epsilon, clip)

    def scale(self, batch: jax.Array, epsilon: float, clip: float | None) -> jax.Array:
        variance = jnp.maximum(self.variance + epsilon, jnp.finfo(jnp.float32).tiny)  # Both may be 0.
        scaled = batch * jnp.broadcast_to(jax.lax.rsqrt(variance), batch.shape)
        # Infinity stays visible to a guard further out.
        return scaled if clip is None else jnp.where(jnp.isinf(batch), batch, jnp.clip(scaled, -clip, clip))


def _moments(batch: jax.Array, used: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean and the variance of the rows that are used.

    They are measured from one of the values. A sum of the values themselves is rounded in proportion to their size,
    and for an entry that never changes, that error would pass for its deviation.
    """
    origin = jnp.where(used.any(), jnp.where(align(used, batch), batch, -jnp.inf).max(axis=0), 0)
    offsets = zero_unless(used, batch - origin[None])
    weights = align(used / jnp.maximum(used.sum(), 1).astype(float), batch)
    mean_offset = (weights * offsets).sum(axis=0)
    return origin + mean_offset, (weights * (offsets - mean_offset[None]) ** 2).sum(axis=0)
