"""PPO's gradient steps on one iteration's transitions."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from jaxenv.core import random
from jaxenv.core.struct import with_fields
from jaxenv.core.trees import PyTree, select, swap_axes
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks.base import Inputs
from jaxenv.training.policy import Agent, Prediction, apply_network

Metrics = dict[str, jax.Array]
_ADAM = optax.scale_by_adam(eps=1e-5)


class Batch(NamedTuple):
    """A row is a transition or, for a network with a memory, an instance's whole sequence of them."""

    inputs: Inputs
    draw: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array
    done: jax.Array | None = None  # These two are for sequences.
    first_carry: PyTree = None


class Learner(NamedTuple):
    policy: Agent
    adam: PyTree
    step_size: jax.Array
    swept: dict[str, jax.Array]


def new_optimizer_state(weights: PyTree) -> PyTree:
    return _ADAM.init(ravel_pytree(weights)[0])


def descend(
    mesh: Mesh | None, config: PPOConfig, learner: Learner, key: jax.Array, batch: Batch
) -> tuple[PyTree, PyTree, Metrics]:
    """The new weights, Adam's state and the losses. Each device shuffles its own rows, and all average gradients."""
    steps = functools.partial(_descend, config, () if mesh is None else mesh.axis_names)
    if mesh is not None:
        specs = (jax.P(), jax.P(), jax.P(mesh.axis_names))
        steps = jax.shard_map(steps, mesh=mesh, in_specs=specs, out_specs=jax.P(), check_vma=False)
    return steps(learner, key, batch)


def minibatch_rows(key: jax.Array, num_rows: int, num_epochs: int, num_minibatches: int) -> jax.Array:
    """The rows of each minibatch of each epoch.

    Each run of `num_minibatches` rows is dealt out like cards, starting at a random minibatch. That needs no sort,
    as a shuffle would, and it spreads neighbouring transitions, which are alike.
    """
    runs = jnp.arange(0, num_rows, num_minibatches)[None, None]
    shifts = random.integers(key, (num_epochs, 1, runs.size), num_minibatches)
    return (runs + (shifts + jnp.arange(num_minibatches)[None, :, None]) % num_minibatches).reshape(-1, runs.size)


def _descend(
    config: PPOConfig, device_axes: tuple[str, ...], learner: Learner, key: jax.Array, batch: Batch
) -> tuple[PyTree, PyTree, Metrics]:
    config = with_fields(config, learner.swept)
    # As one vector, the weights take one kernel for each optimiser step and one message between devices.
    flat_weights, unravel = ravel_pytree(learner.policy.weights)

    def step(carry: tuple[jax.Array, PyTree], rows: jax.Array) -> tuple[tuple[jax.Array, PyTree], Metrics]:
        weights, adam = carry
        minibatch = jax.tree.map(lambda x: x.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False), batch)
        gradient, losses = jax.grad(_loss, has_aux=True)(unravel(weights), learner.policy, minibatch, config)
        if mirror := learner.policy._network.mirror:
            gradient = mirror.symmetric_weights(gradient)
        gradient = jax.lax.pmean(ravel_pytree(gradient)[0], device_axes)
        gradient *= config.max_grad_norm / jnp.maximum(jnp.linalg.norm(gradient), config.max_grad_norm)
        direction, adam = _ADAM.update(gradient.astype(weights.dtype), adam)
        return (weights - learner.step_size * direction, adam), losses

    minibatches = minibatch_rows(key, len(batch.target), config.num_epochs, config.num_minibatches)
    (flat_weights, adam), losses = jax.lax.scan(step, (flat_weights, learner.adam), minibatches)
    return unravel(flat_weights), adam, jax.lax.pmean(jax.tree.map(jnp.mean, losses), device_axes)


def _loss(weights: PyTree, policy: Agent, batch: Batch, config: PPOConfig) -> tuple[jax.Array, Metrics]:
    _, distribution, value, own_loss = replay(with_fields(policy, {"weights": weights}), batch)
    log_ratio = distribution.log_prob(batch.draw) - batch.log_prob
    ratio = jnp.exp(log_ratio)
    clipped_ratio = jnp.clip(ratio, 1 - config.clip_range, 1 + config.clip_range)
    policy_loss = -jnp.minimum(ratio * batch.advantage, clipped_ratio * batch.advantage).mean()
    value_loss = 0.5 * ((value - batch.target) ** 2).mean()
    entropy = distribution.entropy().mean()
    loss = policy_loss + config.value_coef * value_loss - config.entropy_coef * entropy
    loss += 0 if own_loss is None else own_loss.mean()
    approx_kl = (ratio - 1 - log_ratio).mean()
    return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, "approx_kl": approx_kl}


def replay(policy: Agent, batch: Batch) -> Prediction:
    """What the network makes of each transition now. Its memory starts anew wherever an episode did."""
    if batch.done is None:
        return apply_network(policy, None, batch.inputs)

    def step(carry: PyTree, row: tuple[Inputs, jax.Array]) -> tuple[PyTree, Prediction]:
        inputs, done = row
        prediction = apply_network(policy, carry, inputs)
        return select(done, policy.initial_carry(len(done)), prediction.carry), prediction._replace(carry=None)

    steps = swap_axes((batch.inputs, batch.done))
    predictions: Prediction = swap_axes(jax.lax.scan(step, batch.first_carry, steps)[1])
    return predictions
