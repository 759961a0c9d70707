"""A running mean and variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.trees import align, all_finite, zero_unless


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
        row_weights = align(used / jnp.maximum(added, 1).astype(float), batch)
        batch = zero_unless(used, batch)
        batch_mean = (row_weights * batch).sum(axis=0)
        batch_variance = (row_weights * (batch - batch_mean[None]) ** 2).sum(axis=0)

        share = added / jnp.maximum(self.num_samples + added, 1)
        shift = batch_mean - self.mean
        variance = self.variance + share * (batch_variance - self.variance) + share * (1 - share) * shift**2
        count_low = self.count_low + added
        return RunningStatistics(
            mean=self.mean + share * shift,
            variance=jnp.where(self.num_samples == 0, jnp.where(added > 0, batch_variance, self.variance), variance),
            count_low=count_low,
            count_high=self.count_high + (count_low < added),
        )

    def standardize(self, batch: jax.Array, epsilon: float, clip: float | None) -> jax.Array:
        """Shift and scale an array whose trailing axes are the statistics'."""
        return self.scale(batch - jnp.broadcast_to(self.mean, batch.shape), epsilon, clip)

    def scale(self, batch: jax.Array, epsilon: float, clip: float | None) -> jax.Array:
        scaled = batch * jnp.broadcast_to(jax.lax.rsqrt(self.variance + epsilon), batch.shape)
        # Infinity stays visible to a guard further out.
        return scaled if clip is None else jnp.where(jnp.isinf(batch), batch, jnp.clip(scaled, -clip, clip))
