"""A network together with its normaliser: from raw observations to actions."""

import jax
import jax.numpy as jnp

from jaxenv.core.spaces import Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.spaces.flatten import flat_space, flatten
from jaxenv.core.struct import Struct, field
from jaxenv.core.trees import PyTree
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks.actor_critic import ActorCritic, initial_weights
from jaxenv.training.networks.distributions import checked_action_space, to_action
from jaxenv.wrappers.statistics import RunningStatistics

EPSILON, CLIP = 1e-8, 10.0  # Of both normalisers. Stored policies depend on them.


class TrainedPolicy(Struct):
    """`policy(key, obs)` gives the most likely actions for one raw observation or a batch. It is a pytree."""

    weights: PyTree = field(static=False, repr=False)
    normalizer: RunningStatistics | None = field(static=False, repr=False)
    observation_space: Space = field(static=True)
    action_space: ArraySpace = field(static=True)

    @jax.jit
    def __call__(self, key: jax.Array, obs: PyTree) -> jax.Array:
        return to_action(self.action_space, network(self).distribution(features(self, obs)).mode())

    @jax.jit
    def sample(self, key: jax.Array, obs: PyTree) -> jax.Array:
        """Draw actions as in training."""
        return to_action(self.action_space, network(self).distribution(features(self, obs)).sample(key))


def initial_policy(key: jax.Array, observation_space: Space, action_space: Space, config: PPOConfig) -> TrainedPolicy:
    action_space = checked_action_space(action_space)
    (num_features,) = flat_space(observation_space).shape
    sizes = (num_features, *config.hidden_sizes)
    weights = initial_weights(key, sizes, action_space, config.initial_std)
    normalizer = RunningStatistics.empty((num_features,)) if config.normalize_observations else None
    return TrainedPolicy(weights, normalizer, observation_space, action_space)


def network(policy: TrainedPolicy) -> ActorCritic:
    return ActorCritic(policy.weights, policy.action_space)


def features(policy: TrainedPolicy, obs: PyTree) -> jax.Array:
    """The network's inputs for observations with any leading axes."""
    space = policy.observation_space
    shape, part = jnp.shape(jax.tree.leaves(obs)[0]), jax.tree.leaves(as_tree(space))[0]
    flat = flatten(space, space.conform(obs, "obs", shape[: len(shape) - len(part.shape)]))
    return flat if policy.normalizer is None else policy.normalizer.standardize(flat, EPSILON, CLIP).astype(flat.dtype)
