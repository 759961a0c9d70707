"""Principal pivoting, the rule that corrects the set of active rows after each solve."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp

from jaxenv.physics.math.scalars import Scalar

_BLOCK_ITERATIONS = 8  # The first iterations, which flip every violated row.
_TOLERANCE = 32  # In roundings of an acceleration of 1. It grows as the square of the iterations after those.


class Pivoting(NamedTuple):
    """The state of one pass over the rows, which flips those that are wrongly active or inactive.

    Flipping all of them at once is fast but can cycle. Flipping only the first cannot (Murty's rule), except by
    rounding, since a row on the verge of acting may look wrong either way. So a row within `tolerance` of acting counts
    as active. That is stable, because an active row brings its own residual nearer to zero.
    """

    flips_all: Scalar
    tolerance: Scalar
    found_violation: Scalar

    @classmethod
    def of_iteration(cls, count: Scalar) -> "Pivoting":
        late = jnp.maximum(count - _BLOCK_ITERATIONS, 0).astype(float)
        flips_all, tolerance = count < _BLOCK_ITERATIONS, _TOLERANCE * float(jnp.finfo(late.dtype).eps) * late * late
        return cls(flips_all, tolerance, jnp.zeros((), bool))

    def of_rows(
        self, active: Sequence[Scalar], efc_Ds: Sequence[Scalar], residuals: Sequence[Scalar]
    ) -> tuple["Pivoting", list[Scalar]]:
        """Return the pass after these rows, and their new flags. A row's residual is `aref - J qacc`."""
        found_violation, flipped = self.found_violation, []
        for is_active, efc_D, residual in zip(active, efc_Ds, residuals, strict=True):
            is_violated = (efc_D > 0) & (is_active ^ (residual > -self.tolerance))
            flipped.append(is_active ^ (is_violated & (self.flips_all | ~found_violation)))
            found_violation |= is_violated
        return self._replace(found_violation=found_violation), flipped
