"""The CNN and the GRU, in which the actor and the critic share all layers but their last two."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import linen as nn

from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.trees import PyTree
from jaxenv.training.networks.base import ACTIVATIONS, Inputs, Network
from jaxenv.training.networks.pictures import is_picture, with_channels_last

_PATCHES_A_SIDE = 20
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
    has_memory: bool

    def flattens(self, part: ArraySpace) -> bool:
        return not is_picture(part)

    def init(self, key: jax.Array, inputs: Inputs) -> dict[str, PyTree]:
        return dict(_Layers(self).init(key, self.initial_carry(len(inputs.vector)), inputs)["params"])

    def apply(self, weights: PyTree, carry: PyTree, inputs: Inputs) -> tuple[PyTree, jax.Array, jax.Array]:
        result: PyTree = _Layers(self).apply({"params": weights}, carry, inputs)
        return result

    def initial_carry(self, count: int) -> PyTree:
        return jnp.zeros((count, self.hidden_sizes[0]), jnp.float32) if self.has_memory else None


class _Layers(nn.Module):
    network: SharedTrunk

    @nn.compact
    def __call__(self, carry: PyTree, inputs: Inputs) -> tuple[PyTree, jax.Array, jax.Array]:
        network = self.network
        pictures = map(with_channels_last, network.pictures, inputs.others)
        x = jnp.concatenate([inputs.vector, *(self._see(each, f"picture_{i}") for i, each in enumerate(pictures))], 1)
        x = self._dense(x, network.hidden_sizes[:1], "trunk")
        if network.has_memory:
            carry, x = nn.GRUCell(x.shape[1], recurrent_kernel_init=_LINEAR, name="gru")(carry, x)
        actor, critic = (self._dense(x, network.hidden_sizes[1:], name) for name in ("actor", "critic"))
        outputs = nn.Dense(network.num_outputs, kernel_init=_NO_PREFERENCE, name="outputs")(actor)
        return carry, outputs, nn.Dense(1, kernel_init=_LINEAR, name="value")(critic)[:, 0]

    def _dense(self, x: jax.Array, sizes: tuple[int, ...], name: str) -> jax.Array:
        for i, size in enumerate(sizes):
            x = ACTIVATIONS[self.network.activation](nn.Dense(size, kernel_init=_HIDDEN, name=f"{name}_{i}")(x))
        return x

    def _see(self, x: jax.Array, name: str) -> jax.Array:
        """A small picture is a grid of cells, and gets one convolution. A large one is first cut into patches."""
        patch = min(x.shape[1:3]) // _PATCHES_A_SIDE
        if patch > 1:
            x = nn.relu(nn.Conv(16, (patch, patch), patch, kernel_init=_HIDDEN, name=f"{name}_patches")(x))
        stride = 2 if min(x.shape[1:3]) >= _PATCHES_A_SIDE else 1
        padding = "VALID" if stride == 1 or (x.shape[1] % 2 and x.shape[2] % 2) else "SAME"  # No edge goes unseen.
        x = nn.relu(nn.Conv(16, (3, 3), stride, padding, kernel_init=_HIDDEN, name=f"{name}_convolution")(x))
        return x.reshape(len(x), -1)
