"""What one plan optimises, and the trajectories that it tries. Actions are held as codes, between -1 and 1."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.env import Env
from jaxenv.core.random import key_at
from jaxenv.core.spaces.containers import zeros
from jaxenv.core.timestep import TimeStep
from jaxenv.core.trees import PyTree, select, zero_unless
from jaxenv.native.instance import checked_step, sanitized
from jaxenv.planning.ilqr.coordinates import Coordinates, correction
from jaxenv.runtime import varying


class Trajectory(NamedTuple):
    states: PyTree  # Before each step.
    codes: jax.Array
    active: jax.Array  # Whether each step comes before the episode's end.
    weights: jax.Array  # Of each step's reward in the value.
    last: jax.Array  # The step whose observation has the terminal value.
    last_weight: jax.Array
    values: jax.Array  # Each step's part of the value.
    cost: jax.Array  # The sum of `info["cost"]`.

    def merit(self, reach: int | jax.Array) -> jax.Array:
        """The value of the first steps. What is not finite never wins, since a learned model may diverge."""
        value = self.values.sum(where=jnp.arange(len(self.values)) < reach)
        return jnp.where(jnp.isfinite(value), value, -jnp.inf)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem:
    model: Env
    start: PyTree
    keys: jax.Array
    coordinates: Coordinates
    wraps: jax.Array
    decode: Callable[[jax.Array], jax.Array]
    discount: float
    running_cost: Callable[[PyTree, jax.Array], jax.Array] | None
    terminal_value: Callable[[PyTree], jax.Array] | None

    def step(self, t: jax.Array, state: PyTree, action: jax.Array) -> tuple[PyTree, TimeStep]:
        return checked_step(self.model, key_at(self.keys, t), state, action)

    def play(self, codes: jax.Array, feedback: tuple[jax.Array, jax.Array] | None = None) -> Trajectory:
        """Play a sequence. `feedback` has each step's gains, and the vector of the state that they steer to."""

        def step(loop: PyTree, row: PyTree) -> tuple[PyTree, PyTree]:
            (state, obs, goes_on, active), (t, code, feedback) = loop, row
            if feedback is not None:
                gains, planned = feedback
                code = jnp.clip(code + correction(gains, planned, self.coordinates.vector(state), self.wraps), -1, 1)
            stepped, ts = self.step(t, state, action := self.decode(code))
            ts = sanitized(self.model, obs, action, ts)
            if self.running_cost is None:
                reward, stops, terminated = ts.reward, ts.done, ts.terminated
            else:
                reward, stops, terminated = -self.running_cost(ts.obs, action), ts.status != 0, jnp.zeros((), bool)
            cost = jnp.sum(ts.info.get("cost", 0.0), dtype=float)
            outcome = zero_unless(goes_on, (jnp.where(ts.status == 0, reward, jnp.nan), cost, terminated))
            # Past its end, a state may leave the range in which the physics is finite and quick.
            after = select(goes_on & ~stops, stepped, state), select(goes_on, ts.obs, obs)
            return (*after, goes_on & ~stops, active & ~ts.done), (state, code, active, goes_on, *outcome)

        times, yes = jnp.arange(len(codes)), jnp.ones((), bool)
        first = self.start, zeros(self.model.observation_space, ()), yes, yes
        (_, obs, _, _), rows = varying.scan(step, first, (times, codes, feedback))
        states, codes, active, taken, rewards, costs, terminated = rows
        weights, last = jnp.where(taken, self.discount**times, 0), taken.sum() - 1
        values, last_weight = weights * rewards, jnp.where(terminated.any(), 0, self.discount ** (last + 1))
        if self.terminal_value is not None:
            values = values.at[last].add(jnp.where(terminated.any(), 0, last_weight * self.terminal_value(obs)))
        return Trajectory(states, codes, active, weights, last, last_weight, values, costs.sum())
