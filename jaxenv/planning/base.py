"""What every planner is: a maker of plans, and a policy that takes their first actions."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxenv.core.arguments import check_probability, checked_count, checked_key
from jaxenv.core.env import Env, check_is_env
from jaxenv.core.struct import Struct, field
from jaxenv.core.timestep import Record
from jaxenv.core.trees import PyTree
from jaxenv.native.state_leaves import state_from_observation
from jaxenv.planning.proposals import Choices, Continuous, proposals_for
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


class Planner(Struct, abc.ABC):
    """A planner is a policy: `planner(key, obs)`, or with warm starts `planner(key, carry, obs)`.

    Attributes:
        model: The Env to plan in.
        horizon: The steps in a sequence.
        num_candidates: The sequences tried in a round. The best so far is one of them.
        num_rounds: The rounds in a plan.
        discount: On rewards. Costs are not discounted.
        terminal_value: A function from the last observation to the value of what follows, unless it terminated.
        state_from_obs: From one observation to the model's state. Left out, wrap the envs in `StateObservation`.
        devices: Devices or a mesh to split the instances over, when it acts as a policy.
    """

    model: Env
    horizon: int = field(default=20, kw_only=True)
    num_candidates: int = field(default=256, kw_only=True)
    num_rounds: int = field(default=1, kw_only=True)
    discount: float = field(default=1.0, kw_only=True)
    terminal_value: Callable[[PyTree], jax.Array] | None = field(default=None, kw_only=True)
    state_from_obs: Callable[[PyTree], PyTree] | None = field(default=None, kw_only=True)
    devices: Devices = field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        check_is_env(self.model)
        if self.model.num_agents is not None:
            raise TypeError(f"A planner is for one agent, but the model has num_agents={self.model.num_agents}.")
        proposals_for(self.model.action_space)
        for name in ("horizon", "num_candidates", "num_rounds"):
            checked_count(name, getattr(self, name))
        check_probability("discount", self.discount)
        for name in ("terminal_value", "state_from_obs"):
            if getattr(self, name) is not None and not callable(getattr(self, name)):
                raise TypeError(f"{name} must be a function of one observation, but got {getattr(self, name)!r}.")

    @abc.abstractmethod
    def plan(self, key: jax.Array, state: PyTree, warm_start: jax.Array | None = None) -> Plan:
        """Plan from one state of the model."""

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

    def _first_mean(self, warm_start: jax.Array | None) -> jax.Array:
        neutral = self._proposals.neutral(self.horizon)
        if warm_start is not None and (shape := jnp.shape(warm_start)) != neutral.shape:
            raise ValueError(f"warm_start must be an earlier plan's, of shape {neutral.shape}, not {shape}.")
        return neutral if warm_start is None else warm_start

    def _value_after(self, obs: PyTree) -> jax.Array:
        value = 0.0 if self.terminal_value is None else self.terminal_value(obs)
        if jnp.shape(value):
            raise ValueError(f"terminal_value must give one number, but gives shape {jnp.shape(value)}.")
        return jnp.asarray(value, float)


def _plan_from_obs(planner: Planner, row: tuple[PyTree, ...]) -> Plan:
    key, obs, *warm_start = row
    state = planner.state_from_obs(obs) if planner.state_from_obs else state_from_observation(planner.model, obs)
    plan: Plan = planner.plan(key, state, *warm_start)
    return plan
