"""Finding the rows that push, and with them the accelerations."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.physics.mujoco.planar.algebra import Inertia
from jaxenv.physics.mujoco.planar.articulated import Acceleration, ArticulatedTree
from jaxenv.physics.mujoco.planar.constraints import Row
from jaxenv.physics.mujoco.planar.forces import Dynamics
from jaxenv.physics.mujoco.planar.kinematics import Frame
from jaxenv.physics.mujoco.planar.model import PlanarModel
from jaxenv.physics.mujoco.search import Review
from jaxenv.physics.scalars import Scalar

_BOLD_ITERATIONS, _MOST_ITERATIONS = 6, 30


class _Search(NamedTuple):
    count: Scalar
    changed: Scalar
    pushing: list[Scalar]
    joint_accelerations: list[Scalar]


def solve(
    model: PlanarModel, frames: Sequence[Frame], dynamics: Dynamics, rows: Sequence[Row], guess: list[Scalar]
) -> tuple[list[Scalar], list[Scalar]]:
    """The joints' accelerations, and whether each row pushes, which is a good guess for the next call."""

    def iterate(search: _Search) -> _Search:
        weights = [jnp.where(on, row.weight, 0) for row, on in zip(rows, search.pushing, strict=True)]
        acceleration = _accelerate(model, frames, dynamics, rows, weights)
        shortfalls = [row.target - row.along(acceleration) for row in rows]
        review = Review(search.count < _BOLD_ITERATIONS, jnp.zeros((), bool))
        review, pushing = review.of_rows(search.pushing, [row.weight for row in rows], shortfalls)
        return _Search(search.count + 1, review.found_wrong, pushing, acceleration.joints)

    start = _Search(0, True, guess, [0.0] * len(model.links))
    end = jax.lax.while_loop(lambda search: search.changed & (search.count < _MOST_ITERATIONS), iterate, start)
    # A contact nearly always pushes when it begins.
    return end.joint_accelerations, [on | (row.weight == 0) for row, on in zip(rows, end.pushing, strict=True)]


def _accelerate(
    model: PlanarModel, frames: Sequence[Frame], dynamics: Dynamics, rows: Sequence[Row], weights: Sequence[Scalar]
) -> Acceleration:
    """If the rows act with these weights, pushing or pulling."""
    inertias, armatures = list(dynamics.inertias), list(dynamics.armatures)
    wrenches, joint_forces, coupling_rows = dict(dynamics.wrenches), dict(dynamics.joint_forces), []
    for row, weight in zip(rows, weights, strict=True):
        if len(row.wrenches) > 1:
            coupling_rows.append(row._replace(weight=weight))
            continue
        for i, direction in row.wrenches.items():
            inertias[i] += Inertia.outer(direction, weight)
            wrenches[i] += direction * weight * row.target
        for i, sign in row.joint_forces.items():
            armatures[i] += weight
            joint_forces[i] += sign * weight * row.target
    tree = ArticulatedTree(model, frames, inertias, armatures)
    return _with_coupling_rows(tree, tree.solve(wrenches, joint_forces), coupling_rows)


def _with_coupling_rows(tree: ArticulatedTree, acceleration: Acceleration, rows: Sequence[Row]) -> Acceleration:
    """A row between two links does not fit the tree. Each is added by the Sherman-Morrison formula."""
    responses = [tree.solve(row.wrenches, {}) for row in rows]
    for i, row in enumerate(rows):
        gain = row.weight / (1 + row.weight * row.along(responses[i]))
        acceleration = acceleration.plus(responses[i], gain * (row.target - row.along(acceleration)))
        responses[i + 1 :] = [later.plus(responses[i], -gain * row.along(later)) for later in responses[i + 1 :]]
    return acceleration
