"""The part of an env's state that its dynamics act on, as one vector."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.interpreters.partial_eval import dce_jaxpr

from jaxenv.core.env import Env
from jaxenv.core.spaces.containers import zeros
from jaxenv.core.trees import PyTree
from jaxenv.native.instance import checked_step
from jaxenv.runtime.angles import wrap_angle


@dataclasses.dataclass(frozen=True)
class Coordinates:
    """The floats that a step both reads and changes. That leaves out counters, keys, readings and fixed targets.

    A quaternion keeps its four numbers. No change is ever added to a state, only the gap between two true states is
    measured, so none leaves the unit sphere.
    """

    numbers: tuple[int, ...]  # Of those leaves.

    @classmethod
    def of(cls, env: Env, state: PyTree) -> "Coordinates":
        def step(state: PyTree) -> PyTree:
            return checked_step(env, jax.random.key(0), state, zeros(env.action_space, ()))

        program = jax.make_jaxpr(step)(state).jaxpr
        _, is_read = dce_jaxpr(program, [True] * len(program.outvars))
        floats = [i for i, leaf in enumerate(jax.tree.leaves(state)) if jnp.issubdtype(leaf.dtype, jnp.floating)]
        return cls(tuple(i for i in floats if is_read[i] and program.outvars[i] is not program.invars[i]))

    def vector(self, state: PyTree) -> jax.Array:
        return ravel_pytree(self._leaves(state))[0].astype(float)

    def moved_to(self, state: PyTree, vector: jax.Array) -> PyTree:
        own, unravel = ravel_pytree(self._leaves(state))
        leaves, structure = jax.tree.flatten(state)
        for number, leaf in zip(self.numbers, unravel(vector.astype(own.dtype)), strict=True):
            leaves[number] = leaf
        return jax.tree.unflatten(structure, leaves)

    def wraps(self, env: Env, state: PyTree) -> jax.Array:
        """Which entries are angles that a step wraps. A whole turn either way changes nothing, and half does."""
        vector, action = self.vector(state), zeros(env.action_space, ())

        def after(shift: jax.Array) -> jax.Array:
            return self.vector(checked_step(env, jax.random.key(0), self.moved_to(state, vector + shift), action)[0])

        shifts = jnp.kron(jnp.array([[0], [1], [-1], [0.5]]), math.tau * jnp.eye(len(vector)))
        unchanged, *shifted = jnp.split(jax.vmap(after)(shifts), 4)
        up, down, half = (jnp.isclose(x, unchanged, rtol=1e-3, atol=1e-3).all(axis=1) for x in shifted)
        return up & down & ~half

    def _leaves(self, state: PyTree) -> list[jax.Array]:
        leaves = jax.tree.leaves(state)
        return [leaves[number] for number in self.numbers]


def correction(gains: jax.Array, planned: jax.Array, vector: jax.Array, wraps: jax.Array) -> jax.Array:
    """The feedback on a state's gap from the plan's. The angles that the env wraps go the short way round."""
    return jnp.matmul(gains, jnp.where(wraps, wrap_angle(vector - planned), vector - planned), precision="highest")
