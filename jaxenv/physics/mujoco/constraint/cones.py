"""The friction cones, as in `mj_instantiateContact` and `mj_constraintUpdate`.

A contact has `dim` rows: the normal, two tangents, and the turns about those three. All but the first are scaled, so
that the cone is the same along each. A cone takes the rows' residuals `aref - J qacc` and gives their forces. Near a
given state those are linear in the residuals, which is `dim` terms of Newton's system.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import constant, is_differentiated
from jaxenv.physics.math.scalars import TINY, Scalar, dot, epsilon, minus, plus, times, where
from jaxenv.physics.math.space import Vec3
from jaxenv.physics.mujoco.constraint.rows import Cost, Review
from jaxenv.physics.mujoco.model import Model, Pair
from jaxenv.physics.mujoco.smooth.algebra import Spatial

_LEAST_FRICTION = 1e-5
_ROUNDINGS = 32  # Of an acceleration of 1, below which a change of an elliptic cone's force counts as none.
Rows = Sequence[Scalar]  # A number for each row of a contact.


class Friction(NamedTuple):
    scales: list[Scalar]  # Of the rows for sliding, and then for torsion and rolling if the cone has those.
    factor: Scalar  # On the invweight.
    shape: Any  # An elliptic cone's slope, or the condim of a pyramid that may have fewer edges than its kernel.


class Law(NamedTuple):
    """What one contact's cone needs."""

    efc_D: Scalar
    shape: Any


@dataclasses.dataclass(frozen=True)
class Pyramid:
    """Each edge is the normal plus or minus another row, and pushes like a limit. The state says which edges do."""

    dim: int
    is_mixed: bool = False  # Whether some contacts have a lower condim, and so only the first few edges.

    def friction(self, frictions: Rows, condim: Any, impratio: float) -> Friction:
        """Two edges stand for an elliptic cone in a model that moves in a plane.

        That is exact if the friction is 1: they are then at right angles, so their costs add up to the cone's.
        """
        if self.dim == 1:
            return Friction([], 1.0, None)
        scales = _within_condim(frictions, condim)
        square = times(scales[0], scales[0])
        factor = 1 + square if self.dim == 2 else 2 / impratio * square * (1 + square)
        return Friction(scales, where(condim == 1, 1.0, factor), condim if self.is_mixed else None)

    def idle(self) -> list[Scalar]:
        return [False] * max(2 * self.dim - 2, 1)

    def guess(self, residuals: Rows) -> list[Scalar]:
        return [x > 0 for x in _edges(residuals)]

    def terms(self, law: Law, state: Rows) -> list[tuple[Rows, Scalar]]:
        """Return mixes of the rows, with their weights. Two opposite edges that both push are the two rows apart."""
        state = [on & self._has_edge(law, i) for i, on in enumerate(state)]
        weights = [where(on, law.efc_D, 0.0) for on in state]
        terms, on_normal = [], weights[0] if self.dim == 1 else 0.0
        for i, (first, second) in enumerate(zip(state[::2], state[1::2], strict=False)):
            lean = where(first == second, 0.0, where(first, 1.0, -1.0))
            terms.append(([lean, *_unit(i, self.dim - 1)], weights[2 * i] + weights[2 * i + 1]))
            on_normal = plus(on_normal, where(first & second, terms[-1][1], 0.0))
        return [(_unit(0, self.dim), on_normal), *terms]

    def reviewed(self, law: Law, state: Rows, residuals: Rows, review: Review) -> tuple[Review, list[Scalar]]:
        return review.of_rows(state, self._efc_Ds(law), _edges(residuals))

    def forces(self, law: Law, residuals: Rows) -> list[Scalar]:
        """Return MuJoCo's `efc_force`, which has one for each edge."""
        return [efc_D * jnp.maximum(x, 0) for efc_D, x in zip(self._efc_Ds(law), _edges(residuals), strict=True)]

    def on_rows(self, forces: Rows) -> list[Scalar]:
        return [sum(forces[1:], forces[0]), *map(minus, forces[::2], forces[1::2])]

    def with_cost(self, cost: Cost, alpha: Scalar, law: Law, starts: Rows, rates: Rows) -> Cost:
        for row in zip(self._efc_Ds(law), _edges(starts), _edges(rates), strict=True):
            cost = cost.with_row(alpha, *row)
        return cost

    def _efc_Ds(self, law: Law) -> list[Scalar]:
        return [where(self._has_edge(law, i), law.efc_D, 0.0) for i in range(len(self.idle()))]

    def _has_edge(self, law: Law, i: int) -> Scalar:
        return i // 2 + 1 < law.shape if i and self.is_mixed else True


@dataclasses.dataclass(frozen=True)
class Elliptic:
    """The forces are `efc_D` times the nearest point of the cone to the residuals. The state is the residuals."""

    dim: int

    def friction(self, frictions: Rows, condim: Any, impratio: float) -> Friction:
        slope = jnp.maximum(frictions[0], _LEAST_FRICTION) * impratio**-0.5
        return Friction([x / slope for x in _within_condim(frictions, condim)], 1.0, slope)

    def idle(self) -> list[Scalar]:
        return [0.0] * self.dim

    def guess(self, residuals: Rows) -> list[Scalar]:
        return list(residuals)

    def terms(self, law: Law, state: Rows) -> list[tuple[Rows, Scalar]]:
        """Return mixes of the rows, with their weights: the two edges of the wedge, and each direction across it."""
        wedge, slope = _Wedge.of(law.shape, state), law.shape
        if is_differentiated():  # Where it sticks, any direction serves. At rest, its derivative would be vast.
            direction = [where(wedge.trailing > 0, constant(x), x) for x in wedge.direction]
            wedge = wedge._replace(direction=direction)
        weight, (first, *others) = law.efc_D / (1 + slope * slope), wedge.direction
        leading = [1.0, *(slope * x for x in wedge.direction)], where(wedge.leading > 0, weight, 0.0)
        trailing = [-slope, *wedge.direction], where(wedge.trailing > 0, weight, 0.0)
        # Householder's reflection of the first tangent onto the direction takes the other tangents across it.
        mirror, factor = [first + where(first < 0, -1.0, 1.0), *others], 1 / (1 + abs(first))
        across = [
            [
                0.0,
                *(dot([x], [own * factor], unit, [-1]) for x, unit in zip(mirror, _unit(i, len(mirror)), strict=True)),
            ]
            for i, own in enumerate(others, start=1)
        ]
        return [leading, trailing, *((mix, law.efc_D * wedge.share) for mix in across)]

    def reviewed(self, law: Law, state: Rows, residuals: Rows, review: Review) -> tuple[Review, list[Scalar]]:
        """It has changed if its forces are not those that Newton's step counted on."""
        unit = Law(1.0, law.shape)
        forces, (mixes, weights) = self.forces(unit, residuals), zip(*self.terms(unit, state), strict=True)
        amounts = [weight * dot(mix, residuals) for mix, weight in zip(mixes, weights, strict=True)]
        misses = [x - dot(column, amounts) for x, column in zip(forces, zip(*mixes, strict=True), strict=True)]
        allowed = 0.1 * epsilon() ** 0.5 * forces[0] + _ROUNDINGS * epsilon() + review.tolerance
        has_changed = (law.efc_D > 0) & (dot(misses, misses) > allowed * allowed)
        return review._replace(found_change=review.found_change | has_changed), list(residuals)

    def forces(self, law: Law, residuals: Rows) -> list[Scalar]:
        wedge, slope = _Wedge.of(law.shape, residuals), law.shape
        normal = where(wedge.trailing > 0, residuals[0], jnp.maximum(wedge.leading, 0) / (1 + slope * slope))
        return [times(law.efc_D, normal), *(times(law.efc_D, wedge.share) * x for x in residuals[1:])]

    def on_rows(self, forces: Rows) -> list[Scalar]:
        return list(forces)

    def with_cost(self, cost: Cost, alpha: Scalar, law: Law, starts: Rows, rates: Rows) -> Cost:
        residuals = [dot([alpha], [rate], start, [-1]) for start, rate in zip(starts, rates, strict=True)]
        forces, at_first, wedge = self.forces(law, residuals), self.forces(law, starts), _Wedge.of(law.shape, residuals)
        along = dot(wedge.direction, rates[1:])
        leading = where(wedge.leading > 0, rates[0] + law.shape * along, 0.0)
        sliding = leading**2 / (1 + law.shape**2) + wedge.share * (dot(rates[1:], rates[1:]) - along**2)
        return Cost(
            cost.value + (dot(forces, residuals) - dot(at_first, starts)) / 2,
            cost.slope - dot(forces, rates),
            cost.curvature + law.efc_D * where(wedge.trailing > 0, dot(rates, rates), sliding),
            cost.first_slope - dot(at_first, rates),
        )


Cone = Pyramid | Elliptic


class _Wedge(NamedTuple):
    """An elliptic cone, cut along the friction's residual. It pushes if the leading edge does. With both it sticks."""

    direction: list[Scalar]
    leading: Scalar
    trailing: Scalar
    share: Scalar  # Of the friction's residual, that becomes force.

    @classmethod
    def of(cls, slope: Scalar, residuals: Rows) -> "_Wedge":
        normal, *others = residuals
        length = jnp.sqrt(dot(others, others))
        inverse, leading, trailing = (
            1 / jnp.maximum(length, TINY),
            normal + slope * length,
            slope * normal - length,
        )
        direction = [where(length > TINY, others[0] * inverse, 1.0), *(x * inverse for x in others[1:])]
        share = where(trailing > 0, 1.0, slope * jnp.maximum(leading, 0) * inverse / (1 + slope * slope))
        return cls(direction, leading, trailing, share)


def cone_of(model: Model, pairs: Sequence[Pair]) -> Cone:
    """Return one that serves all these pairs. With noslip, which takes all contacts in turn, it serves every pair."""
    pairs = model.pairs if model.noslip else pairs
    dim = max(condims := {model.surfaces[pair.surface].condim for pair in pairs} or {1})
    if dim > 1 and model.elliptic_cones:
        return Elliptic(dim)
    return Pyramid(min(dim, 2) if model.flat_cones else dim, len(condims) > 1)


def contact_rows(dim: int, normal: Vec3, tangent: Vec3, sliding: Vec3, scales: Rows) -> list[Spatial]:
    """Return each as a wrench about the contact. `sliding` is the tangent times the first scale."""
    rows = [Spatial(linear=x) for x in (normal, sliding, normal.cross(sliding))]
    if dim > 3:
        rows += [Spatial(normal * scales[1]), *(Spatial(x * scales[-1]) for x in (tangent, normal.cross(tangent)))]
    return rows[:dim]


def mixed(mix: Rows, rows: Sequence[Any]) -> list[Scalar]:
    """Return the sum of the rows, each times its number in the mix."""
    return [dot(mix, column) for column in zip(*rows, strict=True)]


def _within_condim(frictions: Rows, condim: Any) -> list[Scalar]:
    return [
        where(condim >= n, jnp.maximum(x, _LEAST_FRICTION), 0.0) for x, n in zip(frictions, (3, 4, 6), strict=False)
    ]


def _edges(rows: Rows) -> list[Scalar]:
    normal, *others = rows
    return [edge(normal, x) for x in others for edge in (plus, minus)] or [normal]


def _unit(i: int, size: int) -> list[Scalar]:
    return [float(i == j) for j in range(size)]
