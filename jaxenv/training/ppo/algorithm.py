"""Proximal policy optimisation (Schulman et al., 2017), as pure functions of one seed's state."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from jaxenv.core.status import count_statuses
from jaxenv.core.struct import with_fields
from jaxenv.core.timestep import is_game_over
from jaxenv.core.trees import PyTree, swap_axes
from jaxenv.core.vector import VectorEnv
from jaxenv.loops.info import Entries, added, chosen_info, summands, zero_sums
from jaxenv.loops.rollout import Trajectory, rollout
from jaxenv.runtime.devices import on_each_device
from jaxenv.training.config import PPOConfig, num_iterations
from jaxenv.training.networks.base import Inputs, Network
from jaxenv.training.networks.distributions import checked_action_space, to_action
from jaxenv.training.policy import (
    CLIP,
    EPSILON,
    Agent,
    Prediction,
    deviation,
    initial_policy,
    predict,
    predict_from,
    raw_inputs,
    standardized,
)
from jaxenv.training.ppo import descent
from jaxenv.training.ppo.descent import Batch, Metrics
from jaxenv.training.wrapped import in_actions
from jaxenv.wrappers.statistics import RunningStatistics

_LARGEST_ADAPTATION = 1.5  # Of the step size, in one iteration.
_STEPS_A_PICTURE = 8  # Pictures are costly to read, so their statistics take only one step in this many.
_STEP_FACTORS = (1e-3, 10.0)  # The range of the adapted step size, in multiples of the given one.


class TrainState(NamedTuple):
    policy: Agent
    adam: PyTree
    return_statistics: RunningStatistics
    discounted_return: jax.Array
    env_state: PyTree
    key_data: jax.Array
    iteration: jax.Array
    carry: PyTree  # The network's memory, if it has one.
    step_factor: jax.Array | None  # What the step size has adapted to, if it adapts.
    swept: dict[str, jax.Array]  # This seed's own values of the settings that a sweep varies.
    info_sum: Entries  # The entries of `info` that are summed, over each instance's episode so far.


class Choice(NamedTuple):
    """The network's outputs at one step, which the update needs."""

    draw: jax.Array  # The action as drawn, before it was clipped to the space.
    log_prob: jax.Array
    value: jax.Array
    carry: PyTree  # After this step, and before any reset.
    prepared: list[jax.Array] | None  # `Inputs.others`, if the network has worked on them.


def start(
    envs: VectorEnv, network: Network, config: PPOConfig, key: jax.Array, swept: PyTree, sum_info: Sequence[str] = ()
) -> TrainState:
    policy_key, env_key, train_key = jax.random.split(key, 3)
    spaces = envs.observation_space, checked_action_space(envs.action_space)
    policy = initial_policy(policy_key, network, *spaces, with_fields(config, swept))
    return TrainState(
        policy=policy,
        adam=descent.new_optimizer_state(policy.weights),
        return_statistics=RunningStatistics.empty(()),
        discounted_return=jnp.zeros(envs.num_envs),
        env_state=envs.reset(env_key)[0],
        key_data=jax.random.key_data(train_key),
        iteration=jnp.int32(0),
        carry=policy.initial_carry(envs.num_envs),
        step_factor=jnp.float32(1) if config.desired_kl or "desired_kl" in swept else None,
        swept=swept,
        info_sum=zero_sums(sum_info, envs.num_envs),
    )


def iterate(
    envs: VectorEnv, config: PPOConfig, info_keys: Sequence[str], state: TrainState, action_repeat: int = 1
) -> tuple[TrainState, Metrics]:
    env_state, traj = collect(envs, config, state, action_repeat)
    return learn(envs.mesh, config, info_keys, state._replace(env_state=env_state), traj)


def collect(envs: VectorEnv, config: PPOConfig, state: TrainState, action_repeat: int = 1) -> tuple[PyTree, Trajectory]:
    envs, policy = envs._summing(list(state.info_sum)), functools.partial(explore, envs.mesh, state.policy)
    carries = {"carry": (state.carry,), "initial_carry": (state.policy.initial_carry(envs.num_envs),)}
    env_state, traj = rollout(envs, state.env_state, policy, _keys(state)[0], config.num_steps, **carries)
    return env_state, dataclasses.replace(traj, episode_length=in_actions(traj.episode_length, action_repeat))


def explore(
    mesh: Mesh | None, policy: Agent, key: jax.Array, carry: tuple[PyTree], obs: PyTree
) -> tuple[PyTree, jax.Array, Choice]:
    """The policy that collects.

    Its carry is in a tuple, since `rollout` would take None for a policy without extras.
    """

    def look(policy: Agent, seen: tuple[PyTree, PyTree]) -> tuple[Prediction, list[jax.Array] | None]:
        inputs = raw_inputs(policy, seen[1])
        return predict_from(policy, seen[0], inputs), inputs.others if policy._network.prepares else None

    (memory, distribution, value, _), prepared = on_each_device(mesh, look, policy, (*carry, obs))
    draw = distribution.sample(key)
    choice = Choice(draw, distribution.log_prob(draw), value, memory, prepared)
    return (memory,), to_action(policy.action_space, draw), choice


def learn(
    mesh: Mesh | None, config: PPOConfig, info_keys: Sequence[str], state: TrainState, traj: Trajectory
) -> tuple[TrainState, Metrics]:
    """Update the policy from one trajectory. `mesh` is what the trajectory's instances are split over."""
    own_config, policy, reward = with_fields(config, state.swept), state.policy, traj.reward
    if config.normalize_rewards:
        state = _track_returns(state, traj, own_config.gamma)
        reward = state.return_statistics.scale(reward, EPSILON, CLIP)
    value, next_value = traj.extras.value, next_values(mesh, policy, traj)
    advantage = advantages(traj, reward, value, next_value, own_config.gamma, own_config.gae_lambda)
    policy, batch = _prepare_batch(policy, traj, advantage, advantage + value, state.carry)

    remaining = 1 - state.iteration / num_iterations(config, len(reward[0])) if config.anneal_learning_rate else 1
    step_size = own_config.learning_rate * remaining * (1 if state.step_factor is None else state.step_factor)
    learner = descent.Learner(policy, state.adam, jnp.float32(step_size), state.swept)
    weights, adam, losses = descent.descend(mesh, config, learner, _keys(state)[1], batch)

    steps = summands(traj.info, list(state.info_sum), traj.done.shape), is_game_over(traj)
    info_sum, sums = jax.lax.scan(added, state.info_sum, steps)

    # The normalisers change only here, so that acting and learning in an iteration see the same inputs.
    state = state._replace(
        policy=with_fields(policy, {"weights": weights, **_updated_normalizers(policy, traj)}),
        adam=adam,
        iteration=state.iteration + 1,
        carry=traj.final_carry[0],
        step_factor=_adapted(state.step_factor, losses["approx_kl"], own_config.desired_kl * remaining),
        info_sum=info_sum,
    )
    statuses = jnp.stack(count_statuses(traj.status))
    faults = {"statuses": statuses, "untrusted_steps": statuses.sum()}
    return state, {**_episode_metrics(traj, info_keys, sums), **losses, **faults}


def advantages(
    traj: Trajectory, reward: jax.Array, value: jax.Array, next_value: jax.Array, gamma: float, gae_lambda: float
) -> jax.Array:
    """Generalised advantage estimates. A time limit ends the sum, but only termination ends the future."""
    errors = reward + gamma * jnp.where(traj.terminated, 0, next_value) - value

    def step_back(later: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        error, done = row
        advantage = error + gamma * gae_lambda * jnp.where(done, 0, later)
        return advantage, advantage

    return jax.lax.scan(step_back, jnp.zeros_like(errors[0]), (errors, traj.done), reverse=True)[1]


def next_values(mesh: Mesh | None, policy: Agent, traj: Trajectory) -> jax.Array:
    """The value of each `next_obs`, unless it is terminal. All but a few are known, from the step that followed."""
    is_last = (jnp.arange(len(traj.done)) == len(traj.done) - 1)[:, None]
    is_unknown = (traj.truncated | is_last) & ~traj.terminated
    steps = jnp.roll(traj.extras.value, -1, axis=0), is_unknown, (traj.extras.carry, traj.next_obs)
    by_instance: jax.Array = on_each_device(mesh, _fill_in_values, policy, swap_axes(steps))
    return by_instance.T


def _fill_in_values(policy: Agent, steps: tuple[jax.Array, jax.Array, PyTree]) -> jax.Array:
    """Fill in the unknown values in rounds, each of which computes every instance's first unknown value."""
    values, is_unknown, arguments = steps
    instances, times = jnp.arange(len(values)), jnp.arange(values.shape[1])

    def fill_first(loop: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        values, is_unknown = loop
        first = is_unknown.argmax(axis=1)
        value = predict(policy, *jax.tree.map(lambda x: x[instances, first], arguments)).value
        is_found = is_unknown & (times[None] == first[:, None])
        return jnp.where(is_found, value[:, None], values), is_unknown & ~is_found

    return jax.lax.while_loop(lambda loop: loop[1].any(), fill_first, (values, is_unknown))[0]


def _keys(state: TrainState) -> jax.Array:
    """This iteration's keys, for acting and for shuffling."""
    return jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(state.key_data), state.iteration))


def _inputs_of(policy: Agent, traj: Trajectory, stride: int = 1) -> Inputs:
    """The raw inputs of one step in `stride`, as rows."""
    obs, prepared = _as_rows(jax.tree.map(lambda x: x[::stride], (traj.obs, traj.extras.prepared)))
    inputs = raw_inputs(policy, obs)
    return inputs if prepared is None else inputs._replace(others=prepared)


def _updated_normalizers(policy: Agent, traj: Trajectory) -> dict[str, PyTree]:
    normalizer = policy.normalizer and policy.normalizer.update(_inputs_of(policy, traj).vector)
    if normalizer and policy._network.mirror:
        normalizer = policy._network.mirror.symmetric_statistics(normalizer)
    if policy._picture_normalizers is None:
        return {"normalizer": normalizer}
    pictures = _inputs_of(policy, traj, _STEPS_A_PICTURE).others
    updated = tuple(map(RunningStatistics.update, policy._picture_normalizers, pictures))
    return {"normalizer": normalizer, "_picture_normalizers": updated}


def _track_returns(state: TrainState, traj: Trajectory, gamma: float) -> TrainState:
    """What NormalizeReward does, but once an iteration, so that devices need not meet at every step."""

    def step(before: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reward, done = row
        discounted = gamma * before + reward
        return jnp.where(done, 0, discounted), discounted

    last, returns = jax.lax.scan(step, state.discounted_return, (traj.reward, traj.done))
    return state._replace(return_statistics=state.return_statistics.update(_as_rows(returns)), discounted_return=last)


def _prepare_batch(
    policy: Agent, traj: Trajectory, advantage: jax.Array, target: jax.Array, first_carry: PyTree
) -> tuple[Agent, Batch]:
    """The policy with its values' statistics brought up to date, and what it learns from."""
    if policy._value_statistics is not None:
        statistics = policy._value_statistics.update(_as_rows(target))
        policy = with_fields(policy, {"_value_statistics": statistics})
        target = (target - statistics.mean) / deviation(statistics)
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    inputs = standardized(policy, _inputs_of(policy, traj))
    batch = Batch(inputs, *_as_rows((traj.extras.draw, traj.extras.log_prob, advantage, target)))
    if first_carry is None:
        return policy, batch
    sequences = jax.tree.map(lambda x: x.reshape(*traj.done.shape[::-1], *x.shape[1:]), batch)
    return policy, sequences._replace(done=traj.done.T, first_carry=first_carry)


def _as_rows(tree: PyTree) -> PyTree:
    """Merge time and instances, with instances outermost so that each device keeps its own rows."""
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), swap_axes(tree))


def _adapted(step_factor: jax.Array | None, kl: jax.Array, desired_kl: jax.Array) -> jax.Array | None:
    if step_factor is None:
        return None
    # The KL grows as the square of the step, so this goes half of the way, which smooths its noise.
    change = jnp.clip((desired_kl / jnp.maximum(kl, 1e-12)) ** 0.25, 1 / _LARGEST_ADAPTATION, _LARGEST_ADAPTATION)
    return jnp.where(desired_kl > 0, jnp.clip(step_factor * change, *_STEP_FACTORS), 1).astype(jnp.float32)


def _episode_metrics(traj: Trajectory, info_keys: Sequence[str], sums: Entries) -> Metrics:
    """The metrics of the episodes that ended in this iteration; the means are NaN if none did."""
    ended = is_game_over(traj)
    episodes = ended.sum()
    totals = {"mean_return": traj.episode_return, "mean_length": traj.episode_length}
    totals |= {f"info.{name}": x for name, x in chosen_info(traj.info, info_keys, traj.done.shape).items()}
    totals |= {f"info_sum.{name}": x for name, x in sums.items()}
    means = {name: jnp.where(ended, x, 0).astype(float).sum() / episodes for name, x in totals.items()}
    return {"episodes": episodes, **means}
