"""Random shooting, the cross-entropy method, and model-predictive path integral control."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.arguments import check_positive, check_probability, checked_count, checked_key
from jaxenv.core.env import Env, check_is_env
from jaxenv.core.struct import Struct, field, is_traced
from jaxenv.core.timestep import Record
from jaxenv.core.trees import PyTree
from jaxenv.native.state_leaves import state_from_observation
from jaxenv.planning.proposals import Choices, Continuous, proposals_for
from jaxenv.planning.simulation import simulate
from jaxenv.runtime import varying
from jaxenv.runtime.devices import Devices, make_mesh, on_each_device


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Plan(Record):
    """A planner's choice.

    Attributes:
        actions: The sequence, shaped [horizon, ...].
        value: The discounted reward and terminal value that the model gave the best candidate.
        cost: That candidate's sum of `info["cost"]`. It is above the limit only if every candidate's was.
        warm_start: For the plan that follows the first of these actions.
    """

    actions: jax.Array
    value: jax.Array
    cost: jax.Array
    warm_start: jax.Array


class _Ranked(NamedTuple):
    """Candidates, best first."""

    codes: jax.Array
    value: jax.Array
    cost: jax.Array
    excess: jax.Array  # Of the cost over its limit.


class Planner(Struct, abc.ABC):
    """A planner is a policy: `planner(key, obs)`, or with warm starts `planner(key, carry, obs)`.

    Attributes:
        model: The Env to plan in.
        horizon: The steps in a sequence.
        num_candidates: The sequences tried in a round. The best so far is one of them.
        num_rounds: The rounds in a plan.
        num_samples: How often each sequence is tried, with other random numbers. Its results are averaged.
        discount: On rewards. Costs are not discounted.
        terminal_value: A function from the last observation to the value of what follows, unless it terminated.
        cost_limit: The most that `info["cost"]` may sum to. If no candidate keeps to it, the cheapest wins.
        state_from_obs: From one observation to the model's state. Left out, wrap the envs in `StateObservation`.
        devices: Devices or a mesh to split the instances over, when it acts as a policy.
    """

    model: Env
    horizon: int = field(default=20, kw_only=True)
    num_candidates: int = field(default=256, kw_only=True)
    num_rounds: int = field(default=1, kw_only=True)
    num_samples: int = field(default=1, kw_only=True)
    discount: float = field(default=1.0, kw_only=True)
    terminal_value: Callable[[PyTree], jax.Array] | None = field(default=None, kw_only=True)
    cost_limit: float = field(default=None, static=False, kw_only=True)
    state_from_obs: Callable[[PyTree], PyTree] | None = field(default=None, kw_only=True)
    devices: Devices = field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        check_is_env(self.model)
        if self.model.num_agents is not None:
            raise TypeError(f"A planner is for one agent, but the model has num_agents={self.model.num_agents}.")
        proposals_for(self.model.action_space)
        for name, minimum in (("horizon", 1), ("num_candidates", 2), ("num_rounds", 1), ("num_samples", 1)):
            checked_count(name, getattr(self, name), minimum)
        check_probability("discount", self.discount)
        if self.cost_limit is not None and not is_traced(self.cost_limit) and np.isnan(self.cost_limit).any():
            raise ValueError("cost_limit must be a number, or None for no limit, but got nan.")
        for name in ("terminal_value", "state_from_obs"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise TypeError(f"{name} must be a function of one observation, but got {getattr(self, name)!r}.")

    @jax.jit
    def plan(self, key: jax.Array, state: PyTree, warm_start: jax.Array | None = None) -> Plan:
        """Plan from one state of the model."""
        search_key, model_key = jax.random.split(checked_key(key))
        mean = neutral = self._proposals.neutral(self.horizon)
        if warm_start is not None and jnp.shape(mean := warm_start) != neutral.shape:
            raise ValueError(f"warm_start must be an earlier plan's, of shape {neutral.shape}, not {jnp.shape(mean)}.")

        def search(loop: PyTree, key: jax.Array) -> tuple[PyTree, PyTree]:
            mean, spread, best = loop
            codes = jnp.concatenate([best[None], self._draw(key, self.num_candidates - 1, mean, spread)])
            ranked = self._rank(model_key, state, codes)
            return (*self._refit(ranked, spread), ranked.codes[0]), (ranked.value[0], ranked.cost[0])

        start = mean, self._first_spread(mean), self._proposals.mode(mean)
        (mean, _, best), (value, cost) = varying.scan(search, start, jax.random.split(search_key, self.num_rounds))
        chosen = self._choose(mean, best)
        later = jnp.concatenate([chosen[1:], neutral[:1]])
        return Plan(actions=self._proposals.decode(chosen), value=value[-1], cost=cost[-1], warm_start=later)

    def initial_carry(self, num_envs: int) -> jax.Array:
        """What to pass as `carry` to `rollout` or `evaluate`, for warm starts."""
        return jnp.repeat(self._proposals.neutral(self.horizon)[None], checked_count("num_envs", num_envs), axis=0)

    @jax.jit
    def __call__(self, key: jax.Array, *carry_and_obs: PyTree) -> Any:
        """The first action of a plan for each instance. With a carry, the extras are the plans' `value` and `cost`."""
        *carry, obs = carry_and_obs
        keys = jax.random.split(checked_key(key), len(jax.tree.leaves(obs)[0]))
        mesh = make_mesh(self.devices, len(keys))
        plans = on_each_device(mesh, jax.vmap(_plan_from_obs, (None, 0)), self, (keys, obs, *carry))
        actions = plans.actions[:, 0]
        return (plans.warm_start, actions, {"value": plans.value, "cost": plans.cost}) if carry else actions

    @property
    def _proposals(self) -> Continuous | Choices:
        return proposals_for(self.model.action_space)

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
            rest = jax.vmap(self.terminal_value)(jax.tree.map(lambda x: x[:, -1], future.obs))
            if jnp.shape(rest) != value.shape:
                raise ValueError(f"terminal_value must give one number, but gives shape {jnp.shape(rest)[1:]}.")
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


def _plan_from_obs(planner: Planner, row: tuple[PyTree, ...]) -> Plan:
    key, obs, *warm_start = row
    state = planner.state_from_obs(obs) if planner.state_from_obs else state_from_observation(planner.model, obs)
    plan: Plan = planner.plan(key, state, *warm_start)
    return plan


class RandomShooting(Planner):
    """Take the best of uniformly drawn sequences. docs/planning.md lists the settings that all planners have."""

    def _draw(self, key: jax.Array, count: int, mean: jax.Array, spread: jax.Array) -> jax.Array:
        return self._proposals.uniform(key, count, self.horizon)


class _LocalPlanner(Planner):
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
