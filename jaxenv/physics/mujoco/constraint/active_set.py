"""Finding the rows that push: guess, solve for the accelerations, and correct the guess until it holds."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar

_BOLD_ITERATIONS = 8
_SLACK = 32  # Roundings of an acceleration of 1. It grows as the square of the iterations after the bold ones.


class Review(NamedTuple):
    """One pass over the rows. Changing all wrong ones at once can cycle. Changing only the first cannot (Murty).

    Rounding still can, since a row on the verge of pushing may look wrong either way. So within `slack` of that, it
    is taken to push. That holds, because a row that acts brings its shortfall nearer to zero.
    """

    is_bold: Scalar
    slack: Scalar
    found_wrong: Scalar

    @classmethod
    def of_iteration(cls, count: Scalar) -> "Review":
        late = jnp.maximum(count - _BOLD_ITERATIONS, 0).astype(float)
        return cls(
            count < _BOLD_ITERATIONS, _SLACK * float(jnp.finfo(late.dtype).eps) * late * late, jnp.zeros((), bool)
        )

    def of_rows(
        self, guesses: Sequence[Scalar], weights: Sequence[Scalar], shortfalls: Sequence[Scalar]
    ) -> tuple["Review", list[Scalar]]:
        """Also returns the next guesses. A row's shortfall is its target less its acceleration."""
        found_wrong, corrected = self.found_wrong, []
        for guess, weight, shortfall in zip(guesses, weights, shortfalls, strict=True):
            is_wrong = (weight > 0) & (guess ^ (shortfall > -self.slack))
            corrected.append(guess ^ (is_wrong & (self.is_bold | ~found_wrong)))
            found_wrong |= is_wrong
        return self._replace(found_wrong=found_wrong), corrected
