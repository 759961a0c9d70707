"""Continuous collision, as in `b2World::SolveTOI`.

A body that the discrete step took into the ground goes back to its impact, and on from there. As in Box2D, this moves
the one body and ignores its joints.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.physics.box2d.bodies import Body, Motion, Shape, integrate
from jaxenv.physics.box2d.collision import collide
from jaxenv.physics.box2d.contacts import Contact, ContactCache, ContactConstraint, solve_position
from jaxenv.physics.box2d.island import Mechanism
from jaxenv.physics.box2d.lists import Items, mapped, updated
from jaxenv.physics.box2d.settings import IMPACT_BAUMGARTE, IMPACT_DISTANCE, IMPACT_TOLERANCE, LINEAR_SLOP
from jaxenv.physics.box2d.terrain import Edge, clearance
from jaxenv.physics.box2d.time_of_impact import NEVER, is_impact, time_of_impact
from jaxenv.physics.math.scalars import Scalar
from jaxenv.physics.math.vectors import choose

MOST_IMPACTS_AN_OBSTACLE = 9
WITHIN_REACH = IMPACT_DISTANCE + 2 * IMPACT_TOLERANCE  # With room for rounding.
_POSITION_ITERATIONS = 20
_CONVERGED = 1e-7  # A change of speed below float32's resolution, after which more iterations do nothing.


class Sweep(NamedTuple):
    """The rest of a body's step, like `b2Sweep`, with the state of the search for impacts."""

    start: Motion
    body: Body  # At the end of the step.
    cache: Any  # A ContactCache, or on a course a CourseContactCache and the Neighbours.
    time_left: Scalar
    impacts_left: Any  # How many more impacts each obstacle may have.
    finished: Scalar


def may_hit(shape: Shape, start: Motion, end: Motion, edge: Edge) -> Scalar:
    return clearance(shape, (start, end), edge) < WITHIN_REACH


def resolve_impacts(
    mechanism: Mechanism, shape: Shape, edges: Sequence[Edge], start: Motion, body: Body, cache: ContactCache
) -> tuple[Body, ContactCache]:
    def candidates(sweep: Sweep) -> list[Scalar]:
        pairs = zip(edges, sweep.impacts_left, strict=True)
        return [may_hit(shape, sweep.start, sweep.body.pose, edge) & (left > 0) for edge, left in pairs]

    def unfinished(sweep: Sweep) -> Scalar:
        first, second = candidates(sweep)
        return ~sweep.finished & (first | second)

    def next_impact(sweep: Sweep) -> Sweep:
        time, edge_number = _first_impact(shape, sweep.start, sweep.body.pose, edges, candidates(sweep))
        return _sub_step(mechanism, shape, edges, sweep, time, edge_number)

    first = Sweep(start, body, cache, mechanism.dt, (MOST_IMPACTS_AN_OBSTACLE,) * 2, False)
    last = jax.lax.while_loop(unfinished, next_impact, first)
    return last.body, last.cache


def _first_impact(
    shape: Shape, start: Motion, end: Motion, edges: Sequence[Edge], wanted: Sequence[Scalar]
) -> tuple[Scalar, Scalar]:
    """Return the time of the first impact, and the number of its edge in the pair."""

    def try_edge(carry: tuple[Scalar, Scalar, Scalar]) -> tuple[Scalar, Scalar, Scalar]:
        number, earliest = carry[0], carry[1:]
        time = time_of_impact(shape, start, end, choose(number == 0, *edges))
        return jnp.where(wanted[1], number + 1, 2), *choose(time < earliest[0], (time, number), earliest)

    return jax.lax.while_loop(lambda carry: carry[0] < 2, try_edge, (jnp.where(wanted[0], 0, 1), NEVER, 0))[1:]


def _sub_step(
    mechanism: Mechanism, shape: Shape, edges: Sequence[Edge], sweep: Sweep, time: Scalar, edge_number: Scalar
) -> Sweep:
    happens = is_impact(time)
    pose = sweep.start.towards(sweep.body.pose, time)
    manifolds = [collide(shape, pose, edge) for edge in edges]
    hit_first = choose(edge_number == 0, manifolds, manifolds[::-1])
    solid = happens & hit_first[0].touching  # Otherwise the edge is ignored for the rest of the step.

    contacts, impacts_left = [], []
    for i, (contact, manifold) in enumerate(zip(sweep.cache.contacts, manifolds, strict=True)):
        is_hit = happens & (edge_number == i)
        contacts.append(choose(solid | is_hit, contact.updated(manifold), contact))
        impacts_left.append(jnp.where(is_hit, jnp.where(solid, sweep.impacts_left[i] - 1, 0), sweep.impacts_left[i]))

    sweep = solve_impact(mechanism, shape, sweep, pose, time, hit_first, solid)
    cache = sweep.cache.with_contacts(contacts)
    return sweep._replace(cache=cache, impacts_left=tuple(impacts_left), finished=~happens)


def solve_impact(
    mechanism: Mechanism, shape: Shape, sweep: Sweep, pose: Motion, time: Scalar, manifolds: Items, solid: Scalar
) -> Sweep:
    """Return the rest of the sweep after an impact at this pose and time, as in `b2Island::SolveTOI`.

    The manifold of what was hit comes first. Unless the impact is `solid`, the sweep stays as it is.
    """
    pose = _solve_positions(shape, pose, manifolds, solid)
    velocity = _solve_velocities(shape, pose, sweep.body.velocity, manifolds, solid, mechanism.velocity_iterations)
    time_left = (1 - time) * sweep.time_left
    start, body, time_left = choose(
        solid, (pose, integrate(pose, velocity, time_left), time_left), (sweep.start, sweep.body, sweep.time_left)
    )
    return sweep._replace(start=start, body=body, time_left=time_left)


def _solve_positions(shape: Shape, pose: Motion, manifolds: Items, wanted: Scalar) -> Motion:
    def iterate(carry: tuple[Scalar, Motion, Scalar]) -> tuple[Scalar, Motion, Scalar]:
        count, (pose, deepest) = carry[0] + 1, solve_position(shape, carry[1], manifolds, IMPACT_BAUMGARTE)
        return count, pose, (deepest > 1.5 * LINEAR_SLOP) & (count < _POSITION_ITERATIONS)

    return jax.lax.while_loop(lambda carry: carry[2], iterate, (0, pose, wanted))[1]


def _solve_velocities(
    shape: Shape, pose: Motion, velocity: Motion, manifolds: Items, wanted: Scalar, iterations: int
) -> Motion:
    """Solve from impulses of zero, and do not keep them: they would be far too large for the next step."""
    constraints = mapped(functools.partial(ContactConstraint.of, shape, pose), manifolds)

    def solve(carry: tuple[Motion, Scalar], constraint: ContactConstraint, old: Any) -> tuple[Any, Any]:
        velocity, new = constraint.solve(shape, carry[0], old)
        pairs = zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True)
        return (velocity, sum((jnp.abs(x - y) for x, y in pairs), carry[1])), new

    def iterate(carry: tuple[Scalar, Motion, Any, Scalar]) -> tuple[Scalar, Motion, Any, Scalar]:
        count, ((velocity, change), impulses) = carry[0] + 1, updated(solve, (carry[1], 0.0), constraints, carry[2])
        return count, velocity, impulses, (shape.inverse_mass * change > _CONVERGED) & (count < iterations)

    start = (0, velocity, mapped(lambda _: Contact().impulses, manifolds), wanted)
    return jax.lax.while_loop(lambda carry: carry[3], iterate, start)[1]
