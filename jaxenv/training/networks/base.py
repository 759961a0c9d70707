"""What PPO asks of a network."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.trees import PyTree
from jaxenv.kernels.matmul import matmul_on_one_thread
from jaxenv.training.networks.mirror import Mirror


@jax.custom_jvp
def _elu(x: jax.Array) -> jax.Array:
    """An ELU several times as fast on a CPU as `jax.nn.elu`, which takes `expm1` and then `exp` for the slope."""
    return jnp.where(x > 0, x, jnp.exp(jnp.minimum(x, 0)) - 1)


_elu.defjvps(lambda tangent, y, x: tangent * jnp.minimum(y + 1, 1))

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {"tanh": jnp.tanh, "elu": _elu, "relu": jax.nn.relu}


def matmul(x: jax.Array, kernel: jax.Array, on_one_thread: bool) -> jax.Array:
    product: jax.Array = matmul_on_one_thread(x, kernel) if on_one_thread else x @ kernel
    return product


class Inputs(NamedTuple):
    """A batch of observations as a network gets it."""

    vector: jax.Array  # The arrays that the network wants flattened, side by side and standardised.
    others: list[jax.Array]  # The rest, as `Network.prepared` gives them.
    mask: jax.Array | None  # Which actions are legal, shaped [rows, entries, choices].


class Outputs(NamedTuple):
    carry: PyTree
    actor: jax.Array  # The logits or the means, of shape [rows, outputs].
    value: jax.Array  # Of shape [rows].
    own_loss: jax.Array | None = None  # For each row, what the network adds to PPO's loss.


class Columns(NamedTuple):
    """The part of `Inputs.vector` that only the critic reads."""

    start: int
    stop: int


def for_actor_and_critic(vector: jax.Array, privileged: Columns | None) -> tuple[jax.Array, jax.Array]:
    if privileged is None:
        return vector, vector
    before, own, after = jnp.split(vector, list(privileged), axis=1)
    return jnp.concatenate([before, after], axis=1), own


class Network(abc.ABC):
    """An actor and a critic, without their weights. Equal ones share compiled programs."""

    privileged: Columns | None = None
    mirror: Mirror | None = None  # Only while it is trained.
    least_deviation = 0.0  # That `Inputs.others` is divided by, if it is standardised.

    @property
    def prepares(self) -> bool:
        return type(self).prepared is not Network.prepared

    @abc.abstractmethod
    def flattens(self, part: ArraySpace) -> bool:
        """Whether this array of the observation goes into `Inputs.vector`."""

    @abc.abstractmethod
    def init(self, key: jax.Array, inputs: Inputs) -> dict[str, PyTree]:
        """New weights, whose keys appear in checkpoints."""

    @abc.abstractmethod
    def apply(self, weights: PyTree, carry: PyTree, inputs: Inputs) -> Outputs:
        """What the network makes of a batch."""

    def prepared(self, batch: jax.Array) -> jax.Array:
        """An array of `Inputs.others`, after any work that has no weights, and so need not be done in each epoch."""
        return batch

    def standardizes_others(self) -> bool:
        """Whether `Inputs.others` is to be standardised too, though it is not flattened."""
        return False

    def initial_carry(self, count: int) -> PyTree:
        """The memory at the start of `count` episodes, or None if there is no memory."""
        return None
