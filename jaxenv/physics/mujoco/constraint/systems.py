"""Three ways to solve Newton's system, which is the mass matrix with more inertia on the links, plus some terms.

A term adds `weight J' J` to the matrix, and `weight target J'` to the forces.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from jaxenv.kernels import constant, is_differentiated
from jaxenv.kernels.records import ZERO, blank, read, repeat, table, write
from jaxenv.physics.math.scalars import Scalar, dot, epsilon, minus, plus, plus_times, times
from jaxenv.physics.math.vectors import choose
from jaxenv.physics.mujoco.collision.shapes import if_any_lane
from jaxenv.physics.mujoco.constraint.elimination import System
from jaxenv.physics.mujoco.constraint.rows import Acceleration, Term, TermList, Terms, long_dot
from jaxenv.physics.mujoco.model import WORLD
from jaxenv.physics.mujoco.smooth.algebra import Spatial, Symmetric, inertia_from
from jaxenv.physics.mujoco.smooth.articulated import ArticulatedTree, link_accelerations, on_joints
from jaxenv.physics.mujoco.smooth.kinematics import Frame
from jaxenv.physics.mujoco.smooth.tree import Tree


class Equations(NamedTuple):
    tree: Tree
    frames: Sequence[Frame]
    inertias: Sequence[Symmetric]  # The links' own.
    load_on: Callable[[int], Symmetric]  # What contacts with the world add to a link's.
    diagonal: Sequence[Scalar]
    forces: Sequence[Scalar]
    wrench_on: Callable[[int], Spatial]
    terms: Sequence[Term]
    listed: TermList | None

    def swept_inward(self) -> tuple[ArticulatedTree, list[Scalar]]:
        """Return the factors without the terms, and the joint forces. Between the two sweeps the matrix is diagonal."""
        tree = ArticulatedTree(self.tree, self.frames, lambda i: self.inertias[i] + self.load_on(i), self.diagonal)
        return tree, tree.inward(self.forces, self.wrench_on)

    def fold(self, tree: ArticulatedTree, add: Callable[[Any, list[Scalar], Scalar, Scalar], Any], total: Any) -> Any:
        """Visit each term that has a weight in any lane, with its Jacobian swept inward, its weight and its target."""

        def with_terms(terms: Terms, total: Any) -> Any:
            def with_term(i: Any, total: Any) -> Any:
                mix, weight, target = read(columns, i)

                def added(total: Any) -> Any:
                    jacobian = terms.jacobian_of(mix)
                    return add(total, tree.inward([jacobian.get(x, 0.0) for x in dofs]), weight, target)

                return if_any_lane(jnp.asarray(weight > 0), added, total)

            columns = table(terms.each)
            return repeat(len(terms.each), with_term, total)

        dofs, listed = range(len(self.forces)), self.listed
        if used := sorted({dof for term in self.terms for dof in term.jacobian}):
            each = [([x.jacobian.get(dof, 0.0) for dof in used], *x[1:]) for x in self.terms]
            total = with_terms(Terms(each, lambda mix: dict(zip(used, mix, strict=True))), total)
        return repeat(listed.length, lambda n, total: with_terms(listed.at(n), total), total) if listed else total


def room_for_updates(num_dofs: int, num_terms: int) -> Any:
    """Return a list for the vector and the gain of each. The iterations hand it on, so that it need not be cleared."""
    return blank(([0.0] * num_dofs, 0.0), num_terms) if num_terms else None


def by_updates(equations: Equations, room: Any, is_tight: bool) -> tuple[Acceleration, Any]:
    """Apply each term to the inverse by the Sherman-Morrison formula, at a cost that is quadratic in the terms.

    If the room is tight, each lane keeps only its own updates. One that fills the room solves by elimination instead.
    """
    tree, start = equations.swept_inward()
    if room is None:
        return Acceleration(*tree.outward(start)), None

    def add(total: Any, response: list[Scalar], weight: Scalar, target: Scalar) -> Any:
        updates, count, joint_forces = total
        probe = list(map(times, response, tree.inverse_d))  # Its dot product with the joint forces is J qacc.

        def after_earlier(i: Any, response: list[Scalar]) -> list[Scalar]:
            other, gain = read(updates, i)
            share = -gain * long_dot(probe, other)
            return plus_times(response, other, jnp.where(i < count, share, 0) if is_tight else share)

        response = repeat(jnp.where(count < size, count, 0), after_earlier, response)
        gain = weight / (1 + weight * long_dot(probe, response))
        joint_forces = plus_times(joint_forces, response, gain * (target - long_dot(probe, joint_forces)))
        return write(updates, count, (response, gain)), count + (weight > 0 if is_tight else 1), joint_forces

    size = len(room[1])
    room, count, joint_forces = equations.fold(tree, add, (room, ZERO, start))
    if is_tight:
        is_full = count >= size
        joint_forces = if_any_lane(
            is_full, lambda own: choose(is_full, _eliminated(equations, tree, start), own), joint_forces
        )
    return Acceleration(*tree.outward(joint_forces)), room


def by_elimination(equations: Equations) -> Acceleration:
    """Sum the terms into a dense matrix between the sweeps, in loops whose code does not grow with the model."""
    tree, joint_forces = equations.swept_inward()
    return Acceleration(*tree.outward(_eliminated(equations, tree, joint_forces)))


def _eliminated(equations: Equations, tree: ArticulatedTree, joint_forces: list[Scalar]) -> list[Scalar]:
    diagonal = [1 / x for x in tree.inverse_d]
    system = equations.fold(tree, System.with_row, System.diagonal(diagonal, joint_forces))
    solution = constant(system.solution())
    if is_differentiated():  # The elimination passes over zeros, which have derivatives. So solve for the residual.

        def add(forces: list[Scalar], row: list[Scalar], weight: Scalar, target: Scalar) -> list[Scalar]:
            return plus_times(forces, row, weight * (target - long_dot(row, solution)))

        residual = equations.fold(tree, add, list(map(minus, joint_forces, map(times, diagonal, solution))))
        solution = list(map(plus, solution, System(constant(system.lower), jnp.stack(residual)).solution()))
    return list(map(times, diagonal, solution))


def by_cholesky(equations: Equations, mass_matrix: Symmetric, is_nil: bool) -> Acceleration:
    """Form the whole matrix and factor it. A term then costs the same however many there are."""
    tree, frames, links = equations.tree, equations.frames, range(len(equations.tree.links))
    matrix = mass_matrix + Symmetric.diagonal(equations.diagonal) + composite(tree, frames, equations.load_on)
    forces = map(plus, equations.forces, on_joints(tree, frames, list(map(equations.wrench_on, links))))
    # The forces are a last row of the matrix, which the terms treat like the others.
    entries = {(i, j): x for i, row in enumerate([*matrix.lower, list(forces)]) for j, x in enumerate(row)}
    last = len(matrix.lower)
    for term in equations.terms:
        entries |= _with_terms(entries, last, [term])
    if listed := equations.listed:
        block = {(i, j): entries[i, j] for i in (*listed.dofs, last) for j in listed.dofs if j <= i}
        entries |= repeat(
            _num_that_act(listed), lambda n, block: _with_terms(block, last, _spelt_out(listed.at(n))), block
        )
    qacc = Factors(constant(entries) if is_nil else entries, last).solved([entries[last, j] for j in range(last)])
    return Acceleration(qacc, link_accelerations(tree, frames, qacc))


def composite(tree: Tree, frames: Sequence[Frame], inertia_of: Callable[[int], Symmetric]) -> Symmetric:
    """Return the mass matrix of these inertias, by the composite-rigid-body algorithm of `mj_crb`."""
    matrix, from_children = Symmetric.zero(tree.model.num_dofs()), [Symmetric.zero(6)] * len(frames)
    for i, link in reversed(list(enumerate(tree.links))):
        inertia = from_children[i] + inertia_of(i)
        if link.parent != WORLD:
            from_children[link.parent] += inertia_from(frames[i].arm, inertia)
        for dof, own in zip(link.dofs, frames[i].axes, strict=True):
            wrench, carrier = Spatial.of(inertia.apply(own)), i
            while carrier != WORLD:
                for other, axis in zip(
                    range(tree.links[carrier].dofs.start, dof + 1), frames[carrier].axes, strict=False
                ):
                    matrix.lower[dof][other] = dot(axis, wrench)
                wrench, carrier = wrench.applied_at(frames[carrier].arm), tree.links[carrier].parent
    return matrix


_Entries = dict[tuple[int, int], Scalar]


def _num_that_act(listed: TermList) -> Any:
    """Return how many contacts there are up to the last with a weight. A solver that stops early begins with none."""

    def count(n: Any, so_far: Any) -> Any:
        return jnp.where(sum(weight for _, weight, _ in listed.at(n).each) > 0, n + 1, so_far)

    return repeat(listed.length, count, ZERO)


def _spelt_out(terms: Terms) -> list[Term]:
    return [Term(terms.jacobian_of(mix), weight, target) for mix, weight, target in terms.each]


def _with_terms(entries: _Entries, last: int, terms: Sequence[Term]) -> _Entries:
    """Return the entries that the terms change. All act on the same degrees of freedom."""
    columns = {i: [x.jacobian[i] for x in terms] for i in terms[0].jacobian}
    rows = columns | {last: [x.target for x in terms]}
    rows = {i: [times(x.weight, entry) for x, entry in zip(terms, row, strict=True)] for i, row in rows.items()}
    return {(i, j): dot(rows[i], columns[j], entries[i, j]) for i in rows for j in columns if j <= i}


class Factors:
    """A matrix as `L' D L`. Going from the leaves to the root keeps the zeros of a tree's mass matrix."""

    def __init__(self, entries: _Entries, size: int) -> None:
        scaled: list[list[Scalar]] = []  # The rows of `D L` so far, from the last.
        self._rows: list[list[Scalar]] = []  # Those of `L`.
        self.pivots: list[Scalar] = []
        for k in reversed(range(size)):
            column = [row[k] for row in scaled]
            own = [_less(entries[k, j], column, [row[j] for row in self._rows]) for j in range(k + 1)]
            self.pivots.insert(0, jnp.maximum(own[k], epsilon() * entries[k, k]))  # Rounding must not leave zero.
            inverse = 1 / self.pivots[0]
            scaled.insert(0, own)
            self._rows.insert(0, [*(times(x, inverse) for x in own[:k]), inverse])

    def solved(self, vector: Sequence[Scalar]) -> list[Scalar]:
        x = list(vector)
        for k in reversed(range(len(x))):
            x[k] = _less(x[k], [row[k] for row in self._rows[k + 1 :]], x[k + 1 :])
        for k, (*row, inverse) in enumerate(self._rows):
            x[k] = _less(times(x[k], inverse), row, x[:k])
        return x


def _less(start: Scalar, a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    return dot(a, b, start, [-1] * len(a))
