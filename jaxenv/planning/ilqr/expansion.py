"""A trajectory to first order in its dynamics, and to second order in its cost.

No second derivative of the model is taken, since physics need not have one.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.core.finite import finite_or_zero
from jaxenv.core.trees import PyTree
from jaxenv.planning.ilqr.lqr import Expansion
from jaxenv.planning.ilqr.problem import Problem, Trajectory
from jaxenv.runtime import varying

_MARGIN = 1e-4  # Derivatives are taken this far inside the actions' bounds, since a clip has none on them.
_DIFFERENCE = 1e-2  # Between the points whose gradients give the reward's curvature.
_LOOKOUT = 0.05  # How far each entry of the state is moved in search of the episode's end.
_RETREAT = 0.2  # The share of that by which the state is pushed away from it.


def expand(problem: Problem, trajectory: Trajectory) -> Expansion:
    steps = jnp.arange(len(trajectory.codes)), trajectory.states, jnp.clip(trajectory.codes, _MARGIN - 1, 1 - _MARGIN)
    dynamics, gradient, hessian, outputs = jax.vmap(functools.partial(_expand_step, problem))(*steps)
    gradient, hessian = trajectory.weights[:, None] * gradient, trajectory.weights[:, None, None] * hessian
    if (terminal_value := problem.terminal_value) is not None:
        last = jax.tree.map(lambda x: x[trajectory.last], outputs)
        slope, curvature = _gauss_newton(lambda obs, _: -terminal_value(obs), *last)
        gradient = gradient.at[trajectory.last].add(trajectory.last_weight * slope)
        hessian = hessian.at[trajectory.last].add(trajectory.last_weight * curvature)
    if problem.running_cost is None:
        rest = jax.lax.cumsum(problem.discount ** steps[0], reverse=True)
        stakes = jnp.where(trajectory.active, rest * trajectory.values.sum() / trajectory.weights.sum(), 0)
        slope, curvature = jax.vmap(functools.partial(_fence, problem))(*steps, trajectory.weights, stakes)
        gradient, hessian = gradient + slope, hessian + curvature
    dynamics, gradient, hessian = finite_or_zero((dynamics, gradient, hessian))  # As of a distance that is zero.
    return Expansion(dynamics, gradient, jax.vmap(_convex_part)(hessian))


def _expand_step(problem: Problem, t: jax.Array, state: PyTree, code: jax.Array) -> PyTree:
    """A step's part of the expansion, and its observation and action with their Jacobians."""
    coordinates = problem.coordinates
    point = jnp.concatenate([coordinates.vector(state), code])

    def step(point: jax.Array) -> PyTree:
        vector, action = point[: -len(code)], problem.decode(point[-len(code) :])
        after, ts = problem.step(t, coordinates.moved_to(state, vector), action)
        return coordinates.vector(after), -jnp.asarray(ts.reward, float), (ts.obs, action)

    def slopes(direction: jax.Array) -> PyTree:
        values, slopes = jax.jvp(step, (point,), (direction,))
        return values[2], jax.tree.map(lambda x, slope: slope if _is_float(x) else jnp.zeros(()), values, slopes)

    directions = varying.varying_together(jnp.eye(len(point)), point)
    seen, (dynamics, gradient, jacobians) = jax.vmap(slopes, out_axes=(None, -1))(directions)
    if problem.running_cost is not None:
        return dynamics, *_gauss_newton(problem.running_cost, seen, jacobians), (seen, jacobians)
    shifts = jnp.where(point > 0, -_DIFFERENCE, _DIFFERENCE)  # An action stays within its bounds.
    nearby = jax.vmap(jax.grad(lambda point: step(point)[1]))(point[None] + jnp.diag(shifts))
    return dynamics, gradient, (nearby - gradient[None]) / shifts[:, None], (seen, jacobians)


def _gauss_newton(cost: Callable[..., jax.Array], arguments: PyTree, jacobians: PyTree) -> tuple[jax.Array, jax.Array]:
    """The gradient and the Hessian of a cost, with its arguments taken as linear."""

    def linearized(change: jax.Array) -> jax.Array:
        def moved(x: jax.Array, jacobian: jax.Array) -> jax.Array:
            return x + jnp.matmul(jacobian, change, precision="highest") if _is_float(x) else x

        return cost(*jax.tree.map(moved, arguments, jacobians))

    zero = varying.varying_together(jnp.zeros(jax.tree.leaves(jacobians)[0].shape[-1]), arguments, jacobians)
    return jax.grad(linearized)(zero), jax.hessian(linearized)(zero)


def _fence(
    problem: Problem, t: jax.Array, state: PyTree, code: jax.Array, weight: jax.Array, stake: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The gradient and the Hessian of a cost that keeps a state from a nearby end, which would lose it `stake`.

    The end has no derivative. Without this, a hopper leans as far as it may, and then every step of the search falls.
    """
    vector, action = problem.coordinates.vector(state), problem.decode(code)

    def loss(shift: jax.Array) -> jax.Array:
        _, ts = problem.step(t, problem.coordinates.moved_to(state, vector + shift), action)
        return jnp.where(ts.terminated, jnp.maximum(stake - weight * ts.reward, 0), 0)

    shifts = _LOOKOUT * jnp.eye(len(vector))
    above, below = jnp.split(jax.vmap(loss)(jnp.concatenate([shifts, -shifts])), 2)
    slope = jnp.pad(above - below, (0, len(code))) / _LOOKOUT
    return _RETREAT * slope, jnp.diag(abs(slope) / _LOOKOUT)


def _convex_part(hessian: jax.Array) -> jax.Array:
    """The nearest symmetric matrix that has no negative eigenvalue."""
    values, vectors = jnp.linalg.eigh(hessian)
    return jnp.matmul(vectors * jnp.maximum(values, 0)[None], vectors.T, precision="highest")


def _is_float(x: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(x), jnp.floating)
