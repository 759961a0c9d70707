"""Proximal policy optimisation (Schulman et al., 2017), as pure functions of one seed's state."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from jaxenv.core.spaces.flatten import flatten
from jaxenv.core.struct import with_fields
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv
from jaxenv.loops.rollout import Trajectory, rollout
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks.distributions import to_action
from jaxenv.training.policy import CLIP, EPSILON, TrainedPolicy, features, initial_policy, network
from jaxenv.wrappers.statistics import RunningStatistics

Metrics = dict[str, jax.Array]


class TrainState(NamedTuple):
    policy: TrainedPolicy
    adam: PyTree
    return_statistics: RunningStatistics
    discounted_return: jax.Array
    env_state: PyTree
    key_data: jax.Array
    iteration: jax.Array


class Batch(NamedTuple):
    features: jax.Array
    draw: jax.Array  # The action as drawn, before it was clipped to the space.
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array


def num_iterations(config: PPOConfig, num_envs: int) -> int:
    return math.ceil(config.total_steps / (config.num_steps * num_envs))


def start(envs: VectorEnv, config: PPOConfig, key: jax.Array) -> TrainState:
    policy_key, env_key, train_key = jax.random.split(key, 3)
    policy = initial_policy(policy_key, envs.observation_space, envs.action_space, config)
    return TrainState(
        policy=policy,
        adam=_adam().init(ravel_pytree(policy.weights)[0]),
        return_statistics=RunningStatistics.empty(()),
        discounted_return=jnp.zeros(envs.num_envs),
        env_state=envs.reset(env_key)[0],
        key_data=jax.random.key_data(train_key),
        iteration=jnp.int32(0),
    )


def iterate(envs: VectorEnv, config: PPOConfig, state: TrainState) -> tuple[TrainState, Metrics]:
    env_state, traj = collect(envs, config, state)
    return learn(envs.mesh, config, state._replace(env_state=env_state), traj)


def collect(envs: VectorEnv, config: PPOConfig, state: TrainState) -> tuple[PyTree, Trajectory]:
    policy = functools.partial(explore, state.policy)
    return rollout(envs, state.env_state, policy, _keys(state)[0], config.num_steps, carry=())


def learn(mesh: Mesh | None, config: PPOConfig, state: TrainState, traj: Trajectory) -> tuple[TrainState, Metrics]:
    """`mesh` is what the trajectory's instances are split over."""
    reward = traj.reward
    if config.normalize_rewards:
        state = _track_returns(state, traj, config.gamma)
        reward = state.return_statistics.scale(reward, EPSILON, CLIP)
    batch = _prepare_batch(state.policy, traj, reward, config)
    weights, adam, losses = _learn_on_all_devices(mesh, config, state, batch)

    # The normaliser changes only here, so that acting and learning in an iteration see the same inputs.
    normalizer = state.policy.normalizer
    if normalizer is not None:
        normalizer = normalizer.update(_merge_time_and_instances(flatten(state.policy.observation_space, traj.obs)))
    policy = with_fields(state.policy, {"weights": weights, "normalizer": normalizer})
    state = state._replace(policy=policy, adam=adam, iteration=state.iteration + 1)
    faults = {name: flags.any() for name, flags in traj.info.items() if name == "contact_overflow"}
    return state, {**_episode_metrics(traj), **losses, **faults}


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


def explore(policy: TrainedPolicy, key: jax.Array, carry: PyTree, obs: PyTree) -> tuple[PyTree, jax.Array, PyTree]:
    distribution = network(policy).distribution(features(policy, obs))
    draw = distribution.sample(key)
    return carry, to_action(policy.action_space, draw), (draw, distribution.log_prob(draw))


def _keys(state: TrainState) -> jax.Array:
    """This iteration's, for acting and for shuffling."""
    return jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(state.key_data), state.iteration))


def _track_returns(state: TrainState, traj: Trajectory, gamma: float) -> TrainState:
    """What NormalizeReward does, but once an iteration, so that devices need not meet at every step."""

    def step(before: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reward, done = row
        discounted = gamma * before + reward
        return jnp.where(done, 0, discounted), discounted

    last, returns = jax.lax.scan(step, state.discounted_return, (traj.reward, traj.done))
    statistics = state.return_statistics.update(_merge_time_and_instances(returns))
    return state._replace(return_statistics=statistics, discounted_return=last)


def _prepare_batch(policy: TrainedPolicy, traj: Trajectory, reward: jax.Array, config: PPOConfig) -> Batch:
    inputs = features(policy, traj.obs)
    value, next_value = network(policy).value(inputs), network(policy).value(features(policy, traj.next_obs))
    advantage = advantages(traj, reward, value, next_value, config.gamma, config.gae_lambda)
    draw, log_prob = traj.extras
    batch = Batch(inputs, draw, log_prob, (advantage - advantage.mean()) / (advantage.std() + 1e-8), advantage + value)
    merged: Batch = jax.tree.map(_merge_time_and_instances, batch)
    return merged


def _merge_time_and_instances(x: jax.Array) -> jax.Array:
    """With instances outermost, so that each device keeps its own rows."""
    return x.swapaxes(0, 1).reshape(-1, *x.shape[2:])


def _learn_on_all_devices(
    mesh: Mesh | None, config: PPOConfig, state: TrainState, batch: Batch
) -> tuple[PyTree, PyTree, Metrics]:
    total = num_iterations(config, len(state.discounted_return))
    remaining = 1 - state.iteration / total if config.anneal_learning_rate else 1
    descend = functools.partial(_descend, config, () if mesh is None else mesh.axis_names)
    if mesh is not None:
        specs = (jax.P(), jax.P(), jax.P(), jax.P(), jax.P(mesh.axis_names))
        descend = jax.shard_map(descend, mesh=mesh, in_specs=specs, out_specs=jax.P(), check_vma=False)
    return descend(state.policy, state.adam, jnp.float32(config.learning_rate * remaining), _keys(state)[1], batch)


def _descend(
    config: PPOConfig,
    device_axes: tuple[str, ...],
    policy: TrainedPolicy,
    adam: PyTree,
    learning_rate: jax.Array,
    key: jax.Array,
    batch: Batch,
) -> tuple[PyTree, PyTree, Metrics]:
    """Each device shuffles its own rows, and all average their gradients."""
    # As one vector, the weights take one kernel for each optimiser step and one message between devices.
    flat_weights, unravel = ravel_pytree(policy.weights)

    def step(learner: tuple[jax.Array, PyTree], rows: jax.Array) -> tuple[tuple[jax.Array, PyTree], Metrics]:
        weights, adam = learner
        minibatch = jax.tree.map(lambda x: x[rows], batch)
        gradient, losses = jax.grad(_loss, has_aux=True)(unravel(weights), policy, minibatch, config)
        gradient = jax.lax.pmean(ravel_pytree(gradient)[0], device_axes)
        gradient, _ = optax.clip_by_global_norm(config.max_grad_norm).update(gradient, optax.EmptyState())
        direction, adam = _adam().update(gradient, adam)
        return (weights - learning_rate * direction, adam), losses

    shuffle = functools.partial(jax.random.permutation, x=len(batch.target))
    order = jax.vmap(shuffle)(jax.random.split(key, config.num_epochs))
    minibatch_rows = order.reshape(config.num_epochs * config.num_minibatches, -1)
    (flat_weights, adam), losses = jax.lax.scan(step, (flat_weights, adam), minibatch_rows)
    return unravel(flat_weights), adam, jax.lax.pmean(jax.tree.map(jnp.mean, losses), device_axes)


def _adam() -> optax.GradientTransformation:
    return optax.scale_by_adam(eps=1e-5)


def _loss(weights: PyTree, policy: TrainedPolicy, batch: Batch, config: PPOConfig) -> tuple[jax.Array, Metrics]:
    model = network(with_fields(policy, {"weights": weights}))
    distribution = model.distribution(batch.features)
    log_ratio = distribution.log_prob(batch.draw) - batch.log_prob
    ratio = jnp.exp(log_ratio)
    clipped_ratio = jnp.clip(ratio, 1 - config.clip_range, 1 + config.clip_range)
    policy_loss = -jnp.minimum(ratio * batch.advantage, clipped_ratio * batch.advantage).mean()
    value_loss = 0.5 * ((model.value(batch.features) - batch.target) ** 2).mean()
    entropy = distribution.entropy().mean()
    loss = policy_loss + config.value_coef * value_loss - config.entropy_coef * entropy
    approx_kl = (ratio - 1 - log_ratio).mean()
    return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, "approx_kl": approx_kl}


def _episode_metrics(traj: Trajectory) -> Metrics:
    """Of the episodes that ended in this iteration; the means are NaN if none did."""
    episodes = traj.done.sum()
    return {
        "episodes": episodes,
        "mean_return": jnp.where(traj.done, traj.episode_return, 0).sum() / episodes,
        "mean_length": jnp.where(traj.done, traj.episode_length, 0).astype(float).sum() / episodes,
    }
