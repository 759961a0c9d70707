"""Random shooting, the cross-entropy method, and model-predictive path integral control."""

import abc
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.arguments import check_positive, check_probability, checked_count, checked_key
from jaxenv.core.struct import field, is_traced
from jaxenv.core.trees import PyTree
from jaxenv.planning.base import Plan, Planner
from jaxenv.planning.proposals import Continuous
from jaxenv.planning.simulation import simulate
from jaxenv.runtime import varying


class _Ranked(NamedTuple):
    """Candidates, best first."""

    codes: jax.Array
    value: jax.Array
    cost: jax.Array
    excess: jax.Array  # Of the cost over its limit.


class _SamplingPlanner(Planner):
    """A planner that draws sequences and ranks them.

    Attributes:
        num_samples: How often each sequence is tried, with other random numbers. Its results are averaged.
        cost_limit: The most that `info["cost"]` may sum to. If no candidate keeps to it, the cheapest wins.
    """

    num_samples: int = field(default=1, kw_only=True)
    cost_limit: float = field(default=None, static=False, kw_only=True)

    def __check_init__(self) -> None:
        checked_count("num_candidates", self.num_candidates, 2)
        checked_count("num_samples", self.num_samples)
        if self.cost_limit is not None and not is_traced(self.cost_limit) and np.isnan(self.cost_limit).any():
            raise ValueError("cost_limit must be a number, or None for no limit, but got nan.")

    @jax.jit
    def plan(self, key: jax.Array, state: PyTree, warm_start: jax.Array | None = None) -> Plan:
        """Plan from one state of the model."""
        search_key, model_key = jax.random.split(checked_key(key))
        mean = self._first_mean(warm_start)

        def search(loop: PyTree, key: jax.Array) -> tuple[PyTree, PyTree]:
            mean, spread, best = loop
            codes = jnp.concatenate([best[None], self._draw(key, self.num_candidates - 1, mean, spread)])
            ranked = self._rank(model_key, state, codes)
            return (*self._refit(ranked, spread), ranked.codes[0]), (ranked.value[0], ranked.cost[0])

        start = mean, self._first_spread(mean), self._proposals.mode(mean)
        (mean, _, best), (value, cost) = varying.scan(search, start, jax.random.split(search_key, self.num_rounds))
        chosen = self._choose(mean, best)
        later = jnp.concatenate([chosen[1:], self._proposals.neutral(1)])
        return Plan(actions=self._proposals.decode(chosen), value=value[-1], cost=cost[-1], warm_start=later)

    def _rank(self, key: jax.Array, state: PyTree, codes: jax.Array) -> _Ranked:
        actions = self._proposals.decode(codes)
        samples = jax.lax.map(lambda key: self._score(key, state, actions), jax.random.split(key, self.num_samples))
        value, cost = (each.mean(axis=0) for each in samples)
        excess = jnp.zeros_like(cost) if self.cost_limit is None else jnp.maximum(cost - self.cost_limit, 0)
        excess = jnp.where(jnp.isfinite(value) & jnp.isfinite(excess), excess, jnp.inf)  # A learned model may diverge.
        order = jnp.lexsort((-value, excess))
        return _Ranked(codes[order], value[order], cost[order], excess[order])

    def _score(self, key: jax.Array, state: PyTree, actions: jax.Array) -> tuple[jax.Array, jax.Array]:
        future = simulate(self.model, key, state, actions)
        value = (future.reward * (self.discount ** jnp.arange(self.horizon))[None]).sum(axis=1)
        if self.terminal_value is not None:
            rest = jax.vmap(self._value_after)(jax.tree.map(lambda x: x[:, -1], future.obs))
            value += jnp.where(future.terminated, 0, self.discount ** future.active.sum(axis=1) * rest)
        if self.cost_limit is not None and "cost" not in future.info:
            raise ValueError(f"cost_limit needs info['cost'], which {type(self.model).__name__} does not report.")
        costs = future.info.get("cost", jnp.zeros_like(future.reward))
        value = jnp.where(future.status == 0, value, jnp.nan)  # Or ending the episode so could pass for a good plan.
        return value, costs.reshape(len(value), -1).sum(axis=1, dtype=float)

    def _first_spread(self, mean: jax.Array) -> jax.Array:
        return jnp.zeros(())

    @abc.abstractmethod
    def _draw(self, key: jax.Array, count: int, mean: jax.Array, spread: jax.Array) -> jax.Array: ...

    def _refit(self, ranked: _Ranked, spread: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The next round's mean and spread."""
        return ranked.codes[0], spread

    def _choose(self, mean: jax.Array, best: jax.Array) -> jax.Array:
        return best


class RandomShooting(_SamplingPlanner):
    """Take the best of uniformly drawn sequences. docs/planning.md lists the settings that all planners have."""

    def _draw(self, key: jax.Array, count: int, mean: jax.Array, spread: jax.Array) -> jax.Array:
        return self._proposals.uniform(key, count, self.horizon)


class _LocalPlanner(_SamplingPlanner):
    """A planner that searches around its last plan.

    Attributes:
        noise: The first standard deviation in half-widths of the Box, or the chance of a uniform discrete action.
        smoothing: The noise's correlation from one step to the next.
    """

    noise: float = field(default=0.5, kw_only=True)
    smoothing: float = field(default=0.5, kw_only=True)

    def __check_init__(self) -> None:
        check_probability("smoothing", self.smoothing)
        if not is_traced(self.noise):
            check_positive("noise", self.noise)

    def _first_spread(self, mean: jax.Array) -> jax.Array:
        return jnp.full(mean.shape if isinstance(self._proposals, Continuous) else (), self.noise, mean.dtype)

    def _draw(self, key: jax.Array, count: int, mean: jax.Array, spread: jax.Array) -> jax.Array:
        return self._proposals.sample(key, count, mean, spread, self.smoothing)


class CEM(_LocalPlanner):
    """The cross-entropy method: each round draws from a fit to the best `elite_share` of the last. Takes the best."""

    elite_share: float = field(default=0.1, static=True, kw_only=True)

    num_rounds = 3

    def __check_init__(self) -> None:
        check_probability("elite_share", self.elite_share)

    def _refit(self, ranked: _Ranked, spread: jax.Array) -> tuple[jax.Array, jax.Array]:
        elites = ranked.codes[: max(2, round(self.elite_share * self.num_candidates))]
        return elites.mean(axis=0), self._proposals.spread_of(elites, spread)


class MPPI(_LocalPlanner):
    """Model-predictive path integral control: the candidates' mean, weighted by `exp(value / temperature)`.

    Under a cost limit it takes the best candidate instead, since a mean of safe sequences need not be safe.
    """

    temperature: float = field(default=1.0, kw_only=True)

    def __check_init__(self) -> None:
        if not is_traced(self.temperature):
            check_positive("temperature", self.temperature)

    def _refit(self, ranked: _Ranked, spread: jax.Array) -> tuple[jax.Array, jax.Array]:
        advantage = jnp.nan_to_num(ranked.value - ranked.value[0])
        weights = jax.nn.softmax(advantage / self.temperature, where=ranked.excess == ranked.excess[0])
        return jnp.tensordot(weights, ranked.codes, 1, precision="highest"), spread

    def _choose(self, mean: jax.Array, best: jax.Array) -> jax.Array:
        return mean if self.cost_limit is None else best
