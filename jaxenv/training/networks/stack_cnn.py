"""A CNN for stacks of frames that is small enough to train on a CPU."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jaxenv.core.spaces import Box
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.pictures import SHORTEST_SIDE
from jaxenv.core.trees import PyTree
from jaxenv.kernels.decorator import kernel
from jaxenv.training.networks.base import ACTIVATIONS, Columns, Inputs, Network, Outputs, for_actor_and_critic, matmul
from jaxenv.training.networks.mlp import new_layer
from jaxenv.training.networks.pictures import patches

_FEWEST_CELLS_A_SIDE = 32  # A cell is the mean of a square of pixels, and a patch has 2 by 2 cells.
_UNIT = 128  # In grey levels.
_MOST_BYTES_IN_A_KERNEL = 40_000
_FEATURES, _PATCHES_A_TILE = (16, 32), 3


def is_stack(part: ArraySpace) -> bool:
    """Whether these are bytes of the shape [frames, height, width], with or without three colours after that."""
    if not isinstance(part, Box) or part.dtype != np.uint8 or len(part.shape) < 3:
        return False
    return part.shape[3:] in ((), (3,)) and min(part.shape[1:3]) >= SHORTEST_SIDE


@dataclasses.dataclass(frozen=True)
class StackCNN(Network):
    hidden_sizes: tuple[int, ...]
    num_outputs: int
    activation: str
    standardizes_pictures: bool
    on_one_thread: bool = False
    privileged: Columns | None = None

    # Another renderer is off by a few grey levels, which must stay small also where the picture never changes.
    least_deviation = 16 / _UNIT

    def flattens(self, part: ArraySpace) -> bool:
        return not is_stack(part)

    def standardizes_others(self) -> bool:
        return self.standardizes_pictures

    def prepared(self, batch: jax.Array) -> jax.Array:
        """In the shape [rows, tiles down, tiles across, patches, features]. No epoch then has to move anything."""
        tiles = patches(cut := _as_patches(batch), _PATCHES_A_TILE)
        return tiles.reshape(*tiles.shape[:3], -1, cut.shape[3])

    def init(self, key: jax.Array, inputs: Inputs) -> dict[str, PyTree]:
        keys = (jax.random.fold_in(key, i) for i in itertools.count(step=2))
        vector, of_critic = for_actor_and_critic(inputs.vector, self.privileged)
        weights: dict[str, PyTree] = {}
        width = vector.shape[1]
        for i, picture in enumerate(inputs.others):
            weights[f"picture_{i}_patches"] = new_layer((picture.shape[4], _FEATURES[0]), math.sqrt(2), next(keys))
            shape = _PATCHES_A_TILE**2 * _FEATURES[0], _FEATURES[1]
            weights[f"picture_{i}_tiles"] = new_layer(shape, math.sqrt(2), next(keys))
            width += _FEATURES[1] * math.prod(picture.shape[1:3])
        first, *rest = self.hidden_sizes
        weights["trunk"] = new_layer((width, first), 1.0, next(keys))
        weights["actor"] = _new_head((first, *rest, self.num_outputs), 0.01, keys)  # No action is preferred at first.
        if self.privileged is None:
            return weights | {"critic": _new_head((first, *rest, 1), 1.0, keys)}
        critic = _new_head((of_critic.shape[1], first, *rest, 1), 1.0, keys)
        return weights | {"critic": critic, "guess": new_layer((first, of_critic.shape[1]), 0.1, next(keys))}

    def apply(self, weights: PyTree, carry: PyTree, inputs: Inputs) -> Outputs:
        vector, of_critic = for_actor_and_critic(inputs.vector, self.privileged)
        features = [self._convolve(weights, f"picture_{i}", each) for i, each in enumerate(inputs.others)]
        trunk = self._linear(weights["trunk"], jnp.concatenate([vector, *features], axis=1))
        trunk = ACTIVATIONS[self.activation](jax.nn.standardize(trunk, axis=1))  # A layer norm, as in DrQ.
        outputs = self._head(weights["actor"], trunk)
        if self.privileged is None:
            return Outputs(carry, outputs, self._head(weights["critic"], trunk)[:, 0])
        # The policy's gradient alone is slow to teach the convolutions, so they also learn to guess the critic's input.
        error = ((self._linear(weights["guess"], trunk) - of_critic) ** 2).mean(axis=1)
        return Outputs(carry, outputs, self._head(weights["critic"], of_critic)[:, 0], error)

    def _convolve(self, weights: PyTree, name: str, x: jax.Array) -> jax.Array:
        x = jax.nn.relu(self._linear(weights[f"{name}_patches"], x))
        return jax.nn.relu(self._linear(weights[f"{name}_tiles"], x.reshape(*x.shape[:3], -1))).reshape(len(x), -1)

    def _head(self, layers: PyTree, x: jax.Array) -> jax.Array:
        for i, layer in sorted(layers.items()):
            x = self._linear(layer, ACTIVATIONS[self.activation](x) if i else x)
        return x

    def _linear(self, layer: PyTree, x: jax.Array) -> jax.Array:
        rows = matmul(x.reshape(-1, x.shape[-1]), layer["kernel"], self.on_one_thread) + layer["bias"][None]
        return rows.reshape(*x.shape[:-1], -1)


def _new_head(sizes: tuple[int, ...], last_gain: float, keys: Iterator[jax.Array]) -> PyTree:
    gains = [math.sqrt(2)] * (len(sizes) - 2) + [last_gain]
    return dict(enumerate(map(new_layer, itertools.pairwise(sizes), gains, keys)))


def _as_patches(stacks: jax.Array) -> jax.Array:
    """From [rows, frames, height, width, colours] to [rows, patches down, patches across, features]."""
    stacks = stacks if stacks.ndim == 5 else stacks[..., None]
    side = 2 * max(min(stacks.shape[2:4]) // _FEWEST_CELLS_A_SIDE, 1)
    stacks = jnp.pad(stacks, [(0, 0), (0, 0), (0, -stacks.shape[2] % side), (0, -stacks.shape[3] % side), (0, 0)])
    count, num_frames, height, width, colours = stacks.shape
    strips = [stacks[:, i].reshape(-1, side, width // side, side, colours) for i in range(num_frames)]

    def at_once(*strips: jax.Array) -> jax.Array:
        return jax.vmap(jax.vmap(_features, 2))(jnp.stack(strips, axis=1))

    fits = num_frames * side * width * colours <= _MOST_BYTES_IN_A_KERNEL
    by_strips = jax.vmap(_features_of_a_strip) if fits else at_once  # On a CPU, XLA takes four times as long.
    features: jax.Array = jax.lax.platform_dependent(*strips, cpu=by_strips, default=at_once)
    return features.reshape(count, height // side, *features.shape[1:])


@kernel(static_argnums=(), safeguards=False)
def _features_of_a_strip(*frames: jax.Array) -> jax.Array:
    features: jax.Array = jax.lax.map(_features, jnp.moveaxis(jnp.stack(frames), 2, 0))
    return features


def _features(patch: jax.Array) -> jax.Array:
    """For each cell of a patch, its newest colour and how its brightness changed from each frame to the next."""
    num_frames, side, _, colours = patch.shape
    sums = patch.astype(jnp.float32).reshape(num_frames, 2, side // 2, 2, side // 2, colours).sum(axis=(2, 4))
    changes = jnp.moveaxis(jnp.diff(sums.mean(axis=-1), axis=0), 0, -1)
    return jnp.concatenate([sums[-1], changes], axis=-1).ravel() * (4 / side**2 / _UNIT)
