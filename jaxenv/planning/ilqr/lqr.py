"""The linear-quadratic regulator with bounded actions, which each round of iLQR solves."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.runtime import varying

_NEWTON_STEPS = 4
_STEP_SIZES = np.array([1, 0.5, 0.25, 0.1, 0.01, 0])


class Expansion(NamedTuple):
    """Each step of a trajectory, as a function of the changes in its state and its action, joined in that order."""

    dynamics: jax.Array  # The Jacobian of the next state.
    gradient: jax.Array  # Of the step's cost.
    hessian: jax.Array  # Likewise. It must be positive definite.


def solve(expansion: Expansion, low: jax.Array, high: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each step's best change of action between its bounds, and the gains on the change in its state.

    An action at a bound gets no gain, as in Tassa, Mansard and Todorov's control-limited DDP.
    """
    n = expansion.dynamics.shape[1]

    def back(later: tuple[jax.Array, jax.Array], row: tuple[Expansion, jax.Array, jax.Array]) -> tuple[tuple, tuple]:
        (slope, curvature), ((dynamics, gradient, hessian), low, high) = later, row
        gradient, hessian = gradient + slope @ dynamics, hessian + dynamics.T @ curvature @ dynamics
        change, is_free = _minimize_in_box(hessian[n:, n:], gradient[n:], low, high)
        gains = -_solve_free(hessian[n:, n:], hessian[n:, :n], is_free)
        closed_loop = jnp.concatenate([jnp.eye(n), gains])  # In this form, rounding keeps the curvature positive.
        curvature = closed_loop.T @ hessian @ closed_loop
        return ((gradient + hessian[:, n:] @ change) @ closed_loop, (curvature + curvature.T) / 2), (change, gains)

    with jax.default_matmul_precision("highest"):
        end = varying.varying_together((jnp.zeros(n), jnp.zeros((n, n))), expansion, low)
        changes, gains = jax.lax.scan(back, end, (expansion, low, high), reverse=True)[1]
    return changes, gains


def _minimize_in_box(
    hessian: jax.Array, gradient: jax.Array, low: jax.Array, high: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The minimum of a quadratic by projected Newton steps, and which of its entries no bound holds."""

    def is_free(x: jax.Array) -> jax.Array:
        slope = gradient + hessian @ x
        return ~((x <= low) & (slope > 0) | (x >= high) & (slope < 0))

    def improve(x: jax.Array, _: None) -> tuple[jax.Array, None]:
        step = _solve_free(hessian, (gradient + hessian @ x)[:, None], is_free(x))[:, 0]
        tries = jax.vmap(lambda size: jnp.clip(x - size * step, low, high))(jnp.asarray(_STEP_SIZES, float))
        return tries[jnp.argmin(jax.vmap(lambda x: x @ (gradient + hessian @ x / 2))(tries))], None

    x, _ = jax.lax.scan(improve, jnp.zeros_like(gradient), length=min(len(gradient), _NEWTON_STEPS))
    return x, is_free(x)


def _solve_free(matrix: jax.Array, columns: jax.Array, is_free: jax.Array) -> jax.Array:
    """The solution for the free rows alone. The others are zero."""
    matrix = jnp.where(is_free[:, None] & is_free[None], matrix, jnp.eye(len(matrix)))
    solution: jax.Array = jnp.linalg.solve(matrix, jnp.where(is_free[:, None], columns, 0))
    return solution
