"""The actor and the critic. Their weights are plain nested dicts, whose keys appear in checkpoints."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core import random
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.trees import PyTree
from jaxenv.training.networks.distributions import Categorical, Gaussian, categorical, is_continuous, num_outputs


class ActorCritic(NamedTuple):
    weights: PyTree
    action_space: ArraySpace

    def distribution(self, features: jax.Array) -> Categorical | Gaussian:
        outputs = _mlp(self.weights["actor"], features)
        if is_continuous(self.action_space):
            return Gaussian(outputs, jnp.broadcast_to(self.weights["log_std"], outputs.shape))
        return categorical(self.action_space, outputs)

    def value(self, features: jax.Array) -> jax.Array:
        return _mlp(self.weights["critic"], features)[..., 0]


def initial_weights(key: jax.Array, sizes: tuple[int, ...], action_space: ArraySpace, initial_std: float) -> PyTree:
    keys, count = (jax.random.fold_in(key, i) for i in itertools.count(step=2)), num_outputs(action_space)

    def new_mlp(num_outputs: int, output_gain: float) -> PyTree:
        shapes, gains = itertools.pairwise((*sizes, num_outputs)), [math.sqrt(2)] * (len(sizes) - 1) + [output_gain]
        return {"layers": dict(enumerate(map(_new_layer, shapes, gains, keys)))}

    weights = {"actor": new_mlp(count, 0.01), "critic": new_mlp(1, 1.0)}  # The actor starts with no preference.
    if is_continuous(action_space):
        weights["log_std"] = jnp.full(count, math.log(initial_std), jnp.float32)
    return weights


def _new_layer(shape: tuple[int, int], gain: float, key: jax.Array) -> PyTree:
    """The kernel's entries are as large as those of an orthogonal matrix times `gain`.

    A true one needs LAPACK, whose batched calls can deadlock when every CPU device makes one at once.
    """
    bound = gain * math.sqrt(3 / max(shape))
    kernel = random.uniform(key, shape, -bound, bound).astype(jnp.float32)
    return {"kernel": kernel, "bias": jnp.zeros(shape[1], jnp.float32)}


def _mlp(weights: PyTree, x: jax.Array) -> jax.Array:
    for i, layer in sorted(weights["layers"].items()):
        x = (jnp.tanh(x) if i else x) @ layer["kernel"]
        x += jnp.broadcast_to(layer["bias"], x.shape)
    return x
