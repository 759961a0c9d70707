"""The user's network: a Flax module, or functions."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import cloudpickle
import jax
import jax.numpy as jnp

from jaxenv.core.spaces import Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.trees import PyTree, named_leaves
from jaxenv.training.networks.base import Inputs, Network, Outputs
from jaxenv.training.networks.distributions import is_continuous


@dataclasses.dataclass(frozen=True, eq=False)
class OwnNetwork(Network):
    """The user's network. It gets the observation in its own form, with the arrays of floats standardised."""

    observation_space: Space
    num_outputs: int
    own_init: Callable[..., Any]
    own_apply: Callable[..., Any]
    own_initial_carry: Callable[[int], PyTree] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """The standard pickle cannot name a lambda, a closure or a class that was defined in a function."""
        return _unpickled, (cloudpickle.dumps(vars(self)),)

    def flattens(self, part: ArraySpace) -> bool:
        return is_continuous(part)

    def init(self, key: jax.Array, inputs: Inputs) -> dict[str, PyTree]:
        weights = self.own_init(key, *self._arguments(self.initial_carry(len(inputs.vector)), inputs))
        _check_weights(weights)
        return {"network": weights}

    def apply(self, weights: PyTree, carry: PyTree, inputs: Inputs) -> Outputs:
        result = self.own_apply(weights["network"], *self._arguments(carry, inputs))
        names = ("outputs", "value") if carry is None else ("carry", "outputs", "value")
        if not isinstance(result, tuple | list) or len(result) != len(names):
            raise TypeError(f"The network must return ({', '.join(names)}), but gave {jax.tree.structure(result)}.")
        rows, (outputs, value) = len(inputs.vector), result[-2:]
        if getattr(outputs, "shape", None) != (rows, self.num_outputs):
            raise ValueError(
                f"The network's outputs must be an array of shape [rows, {self.num_outputs}], with a logit for each "
                f"choice or a mean for each entry of the action. For {rows} rows it gave {_shape(outputs)}."
            )
        if getattr(value, "shape", None) not in ((rows,), (rows, 1)):
            raise ValueError(f"The network must give one value a row, but for {rows} rows it gave {_shape(value)}.")
        carry = None if carry is None else result[0]
        return Outputs(carry, outputs.astype(jnp.float32), value.ravel().astype(jnp.float32))

    def initial_carry(self, count: int) -> PyTree:
        return None if self.own_initial_carry is None else self.own_initial_carry(count)

    def _arguments(self, carry: PyTree, inputs: Inputs) -> tuple[PyTree, ...]:
        others, start = iter(inputs.others), 0

        def restored(part: ArraySpace) -> jax.Array:
            nonlocal start
            if not self.flattens(part):
                return next(others)
            start += part.low.size
            return inputs.vector[:, start - part.low.size : start].reshape(len(inputs.vector), *part.shape)

        obs = jax.tree.map(restored, as_tree(self.observation_space))
        return (obs,) if carry is None else (carry, obs)


def _unpickled(fields: bytes) -> OwnNetwork:
    return OwnNetwork(**cloudpickle.loads(fields))


def functions_of(network: Any) -> tuple[Callable[..., Any], ...]:
    """A network's init, its apply and, if it has a memory, its initial_carry."""
    if isinstance(network, tuple | list) and len(network) in (2, 3) and all(map(callable, network)):
        return tuple(network)
    if isinstance(network, type):
        raise TypeError(f"network must be a module, but got its class. Pass {network.__name__}(...).")
    if not callable(getattr(network, "init", None)) or not callable(getattr(network, "apply", None)):
        raise TypeError(
            "network must be 'mlp', 'cnn', 'gru', a module of flax.linen or a pair of functions (init, apply), "
            f"but got a {type(network).__name__}. Other libraries' models fit as such a pair."
        )
    apply = (
        functools.partial(_with_only_params_trained, network)
        if hasattr(network, "is_mutable_collection")
        else network.apply
    )
    return network.init, apply, *([network.initial_carry] if hasattr(network, "initial_carry") else [])


def _with_only_params_trained(module: Any, variables: PyTree, *arguments: PyTree) -> Any:
    """A Flax module's other collections are constants."""
    return module.apply({k: x if k == "params" else jax.lax.stop_gradient(x) for k, x in variables.items()}, *arguments)


def describe_network(network: Any) -> str:
    """What a run folder can hold of a network, to tell it from another."""
    if isinstance(network, tuple | list):
        return "functions (init, apply)"
    names = [spec.name for spec in dataclasses.fields(network)] if dataclasses.is_dataclass(network) else []
    plain = [name for name in names if name not in ("name", "parent") and _is_plain(getattr(network, name))]
    return f"{type(network).__name__}({', '.join(f'{name}={getattr(network, name)!r}' for name in plain)})"


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple | list) else isinstance(value, int | float | str)


def _check_weights(weights: PyTree) -> None:
    if isinstance(weights, dict) and "params" in weights and "batch_stats" in weights:
        raise TypeError("The network has batch statistics, which PPO does not keep. Use LayerNorm for BatchNorm.")
    for name, leaf in named_leaves(weights, "weights").items():
        if not hasattr(leaf, "dtype") or not jnp.issubdtype(leaf.dtype, jnp.floating):
            raise TypeError(f"PPO trains all that init returns, but {name} is not an array of floats. Leave it out.")


def _shape(value: Any) -> str:
    return f"shape {value.shape}" if hasattr(value, "shape") else f"a {type(value).__name__}"
