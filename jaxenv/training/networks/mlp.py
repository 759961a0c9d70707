"""Two MLPs on the flattened observation, one for the actor and one for the critic."""

import dataclasses
import itertools
import math

import jax
import jax.numpy as jnp

from jaxenv.core import random
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.trees import PyTree
from jaxenv.training.networks.base import ACTIVATIONS, Columns, Inputs, Network, Outputs, for_actor_and_critic, matmul
from jaxenv.training.networks.mirror import Mirror


@dataclasses.dataclass(frozen=True)
class MLP(Network):
    hidden_sizes: tuple[int, ...] = ()  # These two only shape new weights.
    num_outputs: int = 0
    activation: str = "tanh"
    on_one_thread: bool = False
    privileged: Columns | None = None
    mirror: Mirror | None = None

    def flattens(self, part: ArraySpace) -> bool:
        return True

    def init(self, key: jax.Array, inputs: Inputs) -> dict[str, PyTree]:
        keys = (jax.random.fold_in(key, i) for i in itertools.count(step=2))

        def new_mlp(vector: jax.Array, num_outputs: int, output_gain: float) -> PyTree:
            shapes = itertools.pairwise((vector.shape[1], *self.hidden_sizes, num_outputs))
            gains = [math.sqrt(2)] * len(self.hidden_sizes) + [output_gain]
            return {"layers": dict(enumerate(map(new_layer, shapes, gains, keys)))}

        of_actor, of_critic = for_actor_and_critic(inputs.vector, self.privileged)
        actor = new_mlp(of_actor, self.num_outputs, 0.01)  # No action is preferred at first.
        return {"actor": actor, "critic": new_mlp(of_critic, 1, 1.0)}

    def apply(self, weights: PyTree, carry: PyTree, inputs: Inputs) -> Outputs:
        of_actor, of_critic = for_actor_and_critic(inputs.vector, self.privileged)
        return Outputs(carry, self._mlp(weights["actor"], of_actor), self._mlp(weights["critic"], of_critic)[:, 0])

    def _mlp(self, weights: PyTree, x: jax.Array) -> jax.Array:
        for i, layer in sorted(weights["layers"].items()):
            x = ACTIVATIONS[self.activation](x) if i else x
            x = matmul(x, layer["kernel"], self.on_one_thread) + layer["bias"][None]
        return x


def new_layer(shape: tuple[int, int], gain: float, key: jax.Array) -> PyTree:
    """The kernel's entries are as large as those of an orthogonal matrix times `gain`.

    A true one needs LAPACK, whose batched calls can deadlock when every CPU device makes one at once.
    """
    bound = gain * math.sqrt(3 / max(shape))
    kernel = random.uniform(key, shape, -bound, bound).astype(jnp.float32)
    return {"kernel": kernel, "bias": jnp.zeros(shape[1], jnp.float32)}
