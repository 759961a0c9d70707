"""What the wrappers around a run's envs mean for the run."""

from collections.abc import Mapping

import jax

from jaxenv.core.spaces import Dict
from jaxenv.core.spaces.pictures import pictures_in
from jaxenv.core.struct import with_fields
from jaxenv.core.vector import VectorEnv
from jaxenv.native.envs import NativeVectorEnv
from jaxenv.training.networks import masks
from jaxenv.wrappers.base import Wrapper
from jaxenv.wrappers.entries import ACTION_MASK, PRIVILEGED_STATE
from jaxenv.wrappers.flatten_observation import FlattenObservation
from jaxenv.wrappers.layers import action_repeat, with_time_limit, wrappers_of
from jaxenv.wrappers.pixel_observation import PixelObservation


def observes_pictures(envs: VectorEnv) -> bool:
    is_drawn = any(isinstance(each, PixelObservation) for each in wrappers_of(envs))
    return is_drawn or bool(pictures_in(envs.unwrapped.observation_space))


def in_actions(lengths: jax.Array, action_repeat: int) -> jax.Array:
    """Lengths of episodes, from the env's own steps to the policy's. The last action may have been cut short."""
    return lengths if action_repeat == 1 else -(-lengths // action_repeat)


def with_short_episodes(envs: VectorEnv, episode_steps: int) -> VectorEnv:
    """The envs with a time limit of at most this many of the policy's actions. With 0, they keep their own."""
    if not episode_steps:
        return envs
    if not isinstance(envs.unwrapped, NativeVectorEnv):
        raise ValueError(
            "episode_steps needs native envs, since a bridged env keeps its own time limit. Set episode_steps=0, and "
            "for shorter episodes give the env a max_episode_steps."
        )
    limit = episode_steps * action_repeat(envs)
    return with_time_limit(envs, min(limit, envs.unwrapped.max_episode_steps or limit))


def flattening_as_stored(envs: VectorEnv, env_fields: Mapping[str, str], path: str = "envs") -> VectorEnv:
    """The envs with dicts flattened in the order that a run's policies learned. If it names none, keys were sorted."""
    if not isinstance(envs, Wrapper) or not any(isinstance(each, FlattenObservation) for each in wrappers_of(envs)):
        return envs
    changes: dict[str, object] = {"envs": flattening_as_stored(envs.envs, env_fields, f"{path}.envs")}
    if isinstance(envs, FlattenObservation):
        changes["sort_keys"] = env_fields.get(f"{path}.sort_keys") != "False"
    changed: VectorEnv = with_fields(envs, changes)
    return changed


def check_mask_arrives(envs: VectorEnv) -> None:
    """Refuse a wrapper that takes the flags of the legal actions for plain numbers."""
    for wrapper in wrappers_of(envs):
        if isinstance(wrapper, FlattenObservation) and masks.mask_space(wrapper.envs.observation_space) is not None:
            raise ValueError(
                f"Under FlattenObservation, PPO could not obey the observation's {ACTION_MASK}. Leave that wrapper "
                "out: PPO flattens its inputs itself."
            )


def check_privileged_state_arrives(envs: VectorEnv) -> None:
    """Refuse a wrapper that would show the actor what is meant for the critic."""
    for wrapper in wrappers_of(envs):
        space = wrapper.envs.observation_space if isinstance(wrapper, FlattenObservation) else None
        if isinstance(space, Dict) and PRIVILEGED_STATE in space.spaces and len(space) > 1:
            raise ValueError(
                f"Under FlattenObservation, the actor would read {PRIVILEGED_STATE}, which is for the critic alone. "
                "Leave that wrapper out: PPO flattens its inputs itself."
            )
