"""Newton's method with a line search, as in `mj_solNewton`.

The accelerations minimise a convex cost: half of `qacc' M qacc`, less `qacc' qfrc_smooth`, plus that of each row. For a
set of active rows it is quadratic, so Newton's step leads to the solution of

    (M + J' efc_D J) qacc = qfrc_smooth + J' efc_D aref

The method has converged when a whole step leaves that set as it was.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp

from jaxenv.kernels import any_lane, constant, is_differentiated, settle
from jaxenv.kernels.records import ZERO
from jaxenv.physics.math.scalars import Scalar, epsilon, minus, plus, times
from jaxenv.physics.mujoco.constraint.line_search import line_search
from jaxenv.physics.mujoco.constraint.rows import Acceleration, Cost, Review
from jaxenv.physics.mujoco.integration import Joints
from jaxenv.physics.mujoco.model import EarlyStop

Rows = TypeVar("Rows")  # Which are active, and their forces.
_MOST_ITERATIONS, _MOST_TRIES = 60, 20
_WHOLE_STEPS = 8  # The first steps, which need no search. Nearly every solve ends among them, but they can cycle.
_TOLERANCE = 32  # In roundings of an acceleration of 1. It grows as the square of the iterations after those.
_FIRST_STEPS = 4  # Of `refine`, that need no search.
_LOOSE = 0.05  # Its search ends within this share of a step.


class Problem(Protocol[Rows]):
    def solved(self, rows: Rows, start: Acceleration | None = None) -> tuple[Acceleration, Rows]:
        """Return Newton's step from `start`. Without one, that is where the step leads."""

    def step_from(self, rows: Rows, start: Acceleration) -> tuple[Acceleration, Rows]:
        """Return the same, in the cheapest way that is precise enough."""

    def reviewed(self, rows: Rows, at: Acceleration, review: Review) -> tuple[Rows, Review]:
        """Return the rows as they are at this acceleration."""

    def along(self, rows: Rows, start: Acceleration, way: Acceleration) -> Callable[[Scalar], Cost]:
        """Return the cost at `start + alpha way`, as a function of alpha."""

    def acceleration(self, qacc: Joints) -> Acceleration: ...

    def at_solution(self, rows: Rows, found: Rows, at: Acceleration) -> tuple[Acceleration, Rows]:
        """Return the solution that was found from these rows, with its implicit derivative."""


class _Iterate(NamedTuple):
    qacc: Joints
    rows: Any
    has_changed: Scalar  # Whether the active rows are others than those of the last step.
    is_open: Scalar


class _Refined(NamedTuple):
    at: Acceleration
    rows: Any
    turns: Scalar  # This lane's own.
    has_changed: Scalar
    is_open: Scalar


def converge(problem: Problem[Rows], rows: Rows, num_dofs: int) -> tuple[Joints, Rows, Scalar]:
    """Return qacc, the rows, and whether it gave up. It starts from these active rows, which is its warm start.

    A lane that has converged computes the same again while it waits for the others. That whole step depends on earlier
    ones only through flags, so its derivative is the solution's.
    """

    def iterate(carry: tuple[Any, _Iterate]) -> tuple[Any, _Iterate]:
        count, last = carry
        target, rows = problem.solved(last.rows)

        def whole(rows: Rows) -> _Iterate:
            rows, review = problem.reviewed(rows, target, Review(is_searched=False))
            return _Iterate(list(map(_as_float, target.qacc)), rows, review.found_change, review.found_change)

        def searched(rows: Rows) -> _Iterate:
            start, way = problem.acceleration(last.qacc), problem.acceleration(list(map(minus, target.qacc, last.qacc)))
            alpha = constant(line_search(problem.along(rows, start, way), _MOST_TRIES, last.has_changed))
            at, late = _advanced(target, way, alpha - 1), (count - _WHOLE_STEPS).astype(float)
            rows, review = problem.reviewed(rows, at, Review(True, _TOLERANCE * epsilon() * late * late))
            return _Iterate(at.qacc, rows, review.found_change, review.found_change | (alpha != 1))

        return count + 1, jax.lax.cond(count < _WHOLE_STEPS, whole, searched, rows)

    def goes_on(carry: tuple[Any, _Iterate]) -> Scalar:
        return any_lane(carry[1].is_open) & (carry[0] < _MOST_ITERATIONS)

    _, end = settle(goes_on, iterate, (ZERO, _Iterate([0.0] * num_dofs, rows, True, True)))
    return end.qacc, end.rows, end.is_open


def refine(problem: Problem[Rows], rows: Rows, warm_start: Joints) -> tuple[Joints, Rows, Scalar]:
    """Like `converge`, for elliptic cones and for a stiff system that is solved with much rounding.

    Each step is measured from the last acceleration, so it mends that one's error. A lane that has converged stays put.
    """

    def iterate(carry: tuple[Any, _Refined]) -> tuple[Any, _Refined]:
        count, (at, rows, turns, has_changed, is_open) = carry
        (way, rows), is_wanted = problem.solved(rows, at), is_open & has_changed & (count >= _FIRST_STEPS)

        def searched() -> Scalar:
            return line_search(problem.along(rows, at, way), _MOST_TRIES, is_wanted, _LOOSE)

        alpha = jax.lax.cond(any_lane(is_wanted), searched, lambda: _as_float(1.0))
        at, turns = _advanced(at, way, jnp.where(is_open, alpha, 0)), turns + jnp.where(is_open, 1.0, 0.0)
        late = jnp.maximum(turns - _WHOLE_STEPS, 0)
        rows, review = problem.reviewed(rows, at, Review(turns > _FIRST_STEPS, _TOLERANCE * epsilon() * late * late))
        is_open &= review.found_change | (alpha != 1) | (count == 0)
        return count + 1, _Refined(at, rows, turns, review.found_change, is_open)

    def goes_on(carry: tuple[Any, _Refined]) -> Scalar:
        return any_lane(carry[1].is_open) & (carry[0] < _MOST_ITERATIONS)

    start = _Refined(problem.acceleration(warm_start), rows, 0.0, True, True)
    _, end = jax.lax.while_loop(goes_on, iterate, (ZERO, start))
    at, rows = problem.at_solution(rows, end.rows, end.at) if is_differentiated() else end[:2]
    return at.qacc, rows, end.is_open


def stop_early(
    problem: Problem[Rows], rows: Rows, warm_start: Joints, limits: EarlyStop, by_island: Any = None
) -> tuple[Joints, Rows]:
    """Return qacc and the rows after MuJoCo's own iterations. No row may be active yet.

    So the first step leads to `qacc_smooth`. MuJoCo begins there if that costs less than the warm start. `by_island`
    is `Islands.searched`, if the model has islands.
    """

    def iterate(count: Any, is_open: Scalar, at: Acceleration, rows: Rows) -> tuple[Any, ...]:
        (way, rows), is_wanted = problem.step_from(rows, at), is_open & ((count > 0) | limits.has_warm_start)
        tries = jnp.where(count == 0, 2, max(limits.ls_iterations, 2))

        def search(way: Acceleration, is_wanted: Scalar) -> Scalar:
            alpha = line_search(problem.along(rows, at, way), tries, is_wanted)
            if not is_differentiated():
                return alpha
            # A whole step that changes no row is the best. At rest the search sees only rounding, and may end anywhere.
            _, review = problem.reviewed(rows, _advanced(at, way, 1.0), Review(is_searched=True))
            return jnp.where((count > 0) & ~review.found_change, 1, alpha)

        if by_island:
            (way, alphas), alpha = by_island(search, way, is_wanted, count == 0), 1.0
        else:
            alphas = [alpha := search(way, is_wanted)]
        end = _advanced(at, way, jnp.where(is_open, alpha, 0))
        reviewed, review = problem.reviewed(rows, end, Review(is_searched=True))
        # MuJoCo gives up where it finds no lower cost.
        may_gain = functools.reduce(operator.or_, ((x != 0) & (review.found_change | (x != 1)) for x in alphas))
        return count + 1, is_open & (may_gain | (count == 0)), end, reviewed

    def goes_on(carry: tuple[Any, ...]) -> Scalar:
        return any_lane(carry[1]) & (carry[0] <= limits.iterations)

    start = ZERO, True, problem.acceleration(warm_start), rows
    _, _, at, rows = jax.lax.while_loop(goes_on, lambda carry: iterate(*carry), start)
    return at.qacc, rows


def _advanced(start: Acceleration, way: Acceleration, alpha: Scalar) -> Acceleration:
    end: Acceleration = jax.tree.map(lambda x, change: _as_float(plus(x, times(alpha, change))), start, way)
    return end


def _as_float(x: Scalar) -> Scalar:
    return jnp.asarray(x, float)
