"""The CNN and the GRU, in which the actor and the critic share the GRU and the layers up to the first dense one.

A critic with an observation of its own shares nothing.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.pictures import divided_by_bound, is_picture, with_channels_last
from jaxenv.core.trees import PyTree
from jaxenv.training.networks.base import ACTIVATIONS, Columns, Inputs, Network, Outputs, for_actor_and_critic, matmul
from jaxenv.training.networks.pictures import patches, windows

_PATCHES_A_SIDE = 20
_FEATURES = 16
_NATURE = (32, 8, 4), (64, 4, 2), (64, 3, 1)  # The features, size and stride of DQN's convolutions (Mnih et al., 2015).
# Not Flax's orthogonal kernels: LAPACK's batched calls can deadlock when every CPU device makes one at once.
_HIDDEN = nn.initializers.variance_scaling(2.0, "fan_in", "uniform")
_LINEAR = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")
_NO_PREFERENCE = nn.initializers.variance_scaling(1e-4, "fan_in", "uniform")


@dataclasses.dataclass(frozen=True)
class SharedTrunk(Network):
    pictures: tuple[ArraySpace, ...]
    hidden_sizes: tuple[int, ...]
    num_outputs: int
    activation: str
    kind: str  # "cnn", "nature_cnn" or "gru".
    standardizes_pictures: bool
    on_one_thread: bool = False
    privileged: Columns | None = None

    @property
    def has_memory(self) -> bool:
        return self.kind == "gru"

    def flattens(self, part: ArraySpace) -> bool:
        return not is_picture(part)

    def standardizes_others(self) -> bool:
        return self.standardizes_pictures

    def init(self, key: jax.Array, inputs: Inputs) -> dict[str, PyTree]:
        return dict(_Layers(self).init(key, self.initial_carry(len(inputs.vector)), inputs)["params"])

    def apply(self, weights: PyTree, carry: PyTree, inputs: Inputs) -> Outputs:
        result: PyTree = _Layers(self).apply({"params": weights}, carry, inputs)
        return Outputs(*result)

    def initial_carry(self, count: int) -> PyTree:
        return jnp.zeros((count, self.hidden_sizes[0]), jnp.float32) if self.has_memory else None


class _Layers(nn.Module):
    network: SharedTrunk

    @nn.compact
    def __call__(self, carry: PyTree, inputs: Inputs) -> tuple[PyTree, jax.Array, jax.Array]:
        network = self.network
        scaled = (
            inputs.others if network.standardizes_pictures else map(divided_by_bound, network.pictures, inputs.others)
        )
        pictures = map(with_channels_last, network.pictures, scaled)
        vector, of_critic = for_actor_and_critic(inputs.vector, network.privileged)
        x = jnp.concatenate([vector, *(self._convolve(each, f"picture_{i}") for i, each in enumerate(pictures))], 1)
        x = self._dense(x, network.hidden_sizes[:1], "trunk")
        if network.has_memory:
            carry, x = nn.GRUCell(x.shape[1], recurrent_kernel_init=_LINEAR, name="gru")(carry, x)
        of_critic = (
            x if network.privileged is None else self._dense(of_critic, network.hidden_sizes[:1], "critic_trunk")
        )
        actor = self._dense(x, network.hidden_sizes[1:], "actor")
        critic = self._dense(of_critic, network.hidden_sizes[1:], "critic")
        outputs = self._linear(actor, network.num_outputs, "outputs", _NO_PREFERENCE)
        return carry, outputs, self._linear(critic, 1, "value", _LINEAR)[:, 0]

    def _dense(self, x: jax.Array, sizes: tuple[int, ...], name: str) -> jax.Array:
        for i, size in enumerate(sizes):
            x = ACTIVATIONS[self.network.activation](self._linear(x, size, f"{name}_{i}"))
        return x

    def _convolve(self, x: jax.Array, name: str) -> jax.Array:
        """Convolutions as products of matrices, since XLA's gradient of a true one is very slow on a CPU."""
        if self.network.kind == "nature_cnn":
            return self._convolve_as_in_nature(x, name)
        patch = min(x.shape[1:3]) // _PATCHES_A_SIDE
        if patch > 1:
            x = nn.relu(self._linear(patches(x, patch), _FEATURES, f"{name}_patches"))
        x = patches(x, 2) if patch else windows(x, 3)  # A small picture is a grid of cells.
        return nn.relu(self._linear(x, _FEATURES, f"{name}_convolution")).reshape(len(x), -1)

    def _convolve_as_in_nature(self, x: jax.Array, name: str) -> jax.Array:
        for i, (features, size, stride) in enumerate(_NATURE):
            whole = x[:, : x.shape[1] // stride * stride, : x.shape[2] // stride * stride]
            x = nn.relu(
                self._linear(windows(patches(whole, stride), size // stride), features, f"{name}_convolution_{i}")
            )
        return x.reshape(len(x), -1)

    def _linear(self, x: jax.Array, size: int, name: str, initializer: Any = _HIDDEN) -> jax.Array:
        """A linear layer along the last axis."""
        layer = nn.Dense(size, kernel_init=initializer, dot_general=self._product, name=name)
        return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], size)

    def _product(self, x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
        return matmul(x, kernel, self.network.on_one_thread)
