"""Finding the rows that push: guess, solve for the accelerations, and correct the guess until it holds."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxenv.physics.scalars import Scalar


class Review(NamedTuple):
    """One pass over the rows. Changing all wrong ones at once can cycle. Changing only the first cannot (Murty)."""

    is_bold: Scalar
    found_wrong: Scalar

    def of_rows(
        self, guesses: Sequence[Scalar], weights: Sequence[Scalar], shortfalls: Sequence[Scalar]
    ) -> tuple["Review", list[Scalar]]:
        """Also returns the next guesses. A row's shortfall is its target less its acceleration."""
        found_wrong, corrected = self.found_wrong, []
        for guess, weight, shortfall in zip(guesses, weights, shortfalls, strict=True):
            is_wrong = (weight > 0) & (guess ^ (shortfall > 0))
            corrected.append(guess ^ (is_wrong & (self.is_bold | ~found_wrong)))
            found_wrong |= is_wrong
        return Review(self.is_bold, found_wrong), corrected
