"""The actor and the critic."""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike

from jaxenv.core import random
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.trees import PyTree
from jaxenv.training.distributions import Categorical, Gaussian, categorical, is_continuous, num_outputs


def _random_kernel(gain: float, key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
    """Entries as large as those of an orthogonal matrix times `gain`.

    A true one needs LAPACK, whose batched calls can deadlock when every CPU device makes one at once.
    """
    bound = gain * math.sqrt(3 / max(shape))
    return random.uniform(key, shape, -bound, bound).astype(dtype)


class MLP(nnx.Module):
    def __init__(self, sizes: tuple[int, ...], output_gain: float, rngs: nnx.Rngs) -> None:
        gains = [math.sqrt(2)] * (len(sizes) - 2) + [output_gain]
        self.layers = nnx.List(
            nnx.Linear(inputs, outputs, kernel_init=functools.partial(_random_kernel, gain), rngs=rngs)
            for (inputs, outputs), gain in zip(itertools.pairwise(sizes), gains, strict=True)
        )

    def __call__(self, x: jax.Array) -> jax.Array:
        *hidden, last = self.layers
        for layer in hidden:
            x = jnp.tanh(layer(x))
        return last(x)


class ActorCritic(nnx.Module):
    def __init__(self, sizes: tuple[int, ...], action_space: ArraySpace, initial_std: float, rngs: nnx.Rngs) -> None:
        self.action_space = action_space
        self.actor = MLP((*sizes, num_outputs(action_space)), 0.01, rngs)  # Starts with no preference.
        self.critic = MLP((*sizes, 1), 1.0, rngs)
        if is_continuous(action_space):
            self.log_std = nnx.Param(jnp.full(num_outputs(action_space), math.log(initial_std), jnp.float32))

    def distribution(self, features: jax.Array) -> Categorical | Gaussian:
        outputs = self.actor(features)
        if is_continuous(self.action_space):
            return Gaussian(outputs, jnp.broadcast_to(self.log_std[...], outputs.shape))
        return categorical(self.action_space, outputs)

    def value(self, features: jax.Array) -> jax.Array:
        return self.critic(features)[..., 0]


# Weights travel as plain nested dicts, so that a checkpoint does not depend on Flax's classes.


def initial_weights(key: jax.Array, sizes: tuple[int, ...], action_space: ArraySpace, initial_std: float) -> PyTree:
    return nnx.to_pure_dict(nnx.state(ActorCritic(sizes, action_space, initial_std, nnx.Rngs(key))))


def network_with(weights: PyTree, sizes: tuple[int, ...], action_space: ArraySpace) -> ActorCritic:
    network: ActorCritic = nnx.merge(_structure(sizes, action_space), weights)
    return network


@functools.cache
def _structure(sizes: tuple[int, ...], action_space: ArraySpace) -> nnx.GraphDef[ActorCritic]:
    return nnx.graphdef(nnx.eval_shape(lambda: ActorCritic(sizes, action_space, 1.0, nnx.Rngs(0))))
