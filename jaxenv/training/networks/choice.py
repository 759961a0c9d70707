"""From `train`'s argument `network` to a network."""

from typing import Any

import jax

from jaxenv.core.spaces import Space
from jaxenv.core.spaces.arrays import ArraySpace
from jaxenv.core.spaces.containers import as_tree, brief
from jaxenv.core.spaces.pictures import SHORTEST_SIDE, pictures_in, shorter_side
from jaxenv.core.suggest import suggestion
from jaxenv.training.config import PPOConfig
from jaxenv.training.networks.base import Network
from jaxenv.training.networks.distributions import num_outputs
from jaxenv.training.networks.mlp import MLP
from jaxenv.training.networks.own import OwnNetwork, describe_network, functions_of
from jaxenv.training.networks.privileged import with_privileged_critic
from jaxenv.training.networks.stack_cnn import StackCNN, is_stack

BUILT_IN = ("mlp", "cnn", "nature_cnn", "stack_cnn", "gru")
_SHORTEST_SIDE_FOR_NATURE = 36


def network_name(network: Any, observation_space: Space) -> str:
    """The name that a run folder stores. None chooses by the observations."""
    if network is None:
        return "cnn" if pictures_in(observation_space) else "mlp"
    if not isinstance(network, str):
        functions_of(network)
        return describe_network(network)
    if network not in BUILT_IN:
        raise ValueError(f"No built-in network is called {network!r}. {suggestion(network, BUILT_IN)}")
    return network


def has_memory(network: Any) -> bool:
    return network == "gru" if isinstance(network, str | None) else len(functions_of(network)) == 3


def build_network(
    network: Any,
    observation_space: Space,
    action_space: ArraySpace,
    config: PPOConfig,
    standardizes_pictures: bool = False,
    privileged_critic: bool = False,
) -> Network:
    """`network` is a built-in one's name, or the user's own."""
    outputs = num_outputs(action_space)
    if not isinstance(network, str):
        return OwnNetwork(observation_space, outputs, *functions_of(network))
    built = _built_in(network, observation_space, outputs, config, standardizes_pictures)
    return with_privileged_critic(built, observation_space) if privileged_critic else built


def _built_in(name: str, space: Space, outputs: int, config: PPOConfig, standardizes_pictures: bool) -> Network:
    if name == "mlp":
        return MLP(config.hidden_sizes, outputs, config.activation)
    if name == "stack_cnn":
        _check_stacks(space, config)
        return StackCNN(config.hidden_sizes, outputs, config.activation, standardizes_pictures)
    pictures = pictures_in(space)
    if name != "gru" and not pictures:
        raise ValueError(
            f"The CNN needs a picture of at least {SHORTEST_SIDE} by {SHORTEST_SIDE}, but the observations are "
            f"{brief(space)}. Use the MLP, or wrap the envs in PixelObservation."
        )
    if name == "nature_cnn" and (shortest := min(map(shorter_side, pictures))) < _SHORTEST_SIDE_FOR_NATURE:
        raise ValueError(
            f"nature_cnn needs pictures of at least {_SHORTEST_SIDE_FOR_NATURE} pixels a side, but one has {shortest}. "
            "Use the network cnn."
        )
    if name == "gru" and not config.hidden_sizes:
        raise ValueError("The GRU is as wide as the first of hidden_sizes, which is empty. Give one, such as (64,).")
    from jaxenv.training.networks.shared_trunk import SharedTrunk  # Flax is slow to import.

    return SharedTrunk(pictures, config.hidden_sizes, outputs, config.activation, name, standardizes_pictures)


def _check_stacks(space: Space, config: PPOConfig) -> None:
    if not any(map(is_stack, jax.tree.leaves(as_tree(space)))):
        raise ValueError(
            "stack_cnn needs uint8 frames of shape [frames, height, width] or [frames, height, width, 3], but the "
            f"observations are {brief(space)}. Train with pixels, or wrap the envs in PixelObservation and FrameStack."
        )
    if not config.hidden_sizes:
        raise ValueError("stack_cnn needs a dense layer, but hidden_sizes is empty. Give one, such as (128,).")
