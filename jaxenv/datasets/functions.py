"""`to_minari`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from jaxenv.core.arguments import checked_count, checked_key
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.trees import PyTree
from jaxenv.core.vector import VectorEnv, check_single_agent, check_vector_env
from jaxenv.datasets.playing import Player
from jaxenv.datasets.tap import task_envs
from jaxenv.datasets.task import task_of
from jaxenv.loops.info import checked_names
from jaxenv.loops.policy import Policy, start_actor
from jaxenv.runtime.packages import check_extra

_UNLIMITED_EPISODE_STEPS, _MOST = 10_000, 2**31 - 1
_MOST_GROWTH = 4  # Of the number of episodes from one batch to the next, since a few say little of the mean length.


def to_minari(
    envs: VectorEnv,
    policy: Policy | None,
    key: jax.Array,
    dataset_id: str,
    *,
    num_episodes: int | None = None,
    num_steps: int | None = None,
    max_steps: int | None = None,
    carry: PyTree = None,
    info_keys: Sequence[str] = (),
    env_spec: Any = None,
    metadata: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Any:
    """Reset the envs, write whole episodes of a policy as a local Minari dataset, and return that.

    The steps go to the disk as they are taken. The dataset gets its name only when it is complete.

    Args:
        envs: The envs to run. The dataset has the observations, actions and rewards from inside any `ClipAction`,
            `RescaleAction`, `NormalizeObservation` or `NormalizeReward`.
        policy: As for `rollout`, or None for random actions.
        key: The source of the episodes and of the policy's keys.
        dataset_id: Such as "halfcheetah/expert-v0".
        num_episodes: The number of episodes. They are those that `evaluate` plays with the same key.
        num_steps: In place of that, the least number of steps.
        max_steps: Truncates each episode after so many of the env's steps. Without a time limit, the default is 10,000.
        carry: The policy's memory at the start of each episode. The default is its own `initial_carry`, if it has one.
        info_keys: Entries of `info` to store.
        env_spec: The Gymnasium id or `EnvSpec` for `recover_environment`. By default it is found from the envs.
        metadata: Such as `author`, `description` and `code_permalink`. Each value must fit JSON.
        overwrite: Whether to replace a dataset that has this id.
    """
    check_extra("minari", "Writing a dataset", "h5py")
    from jaxenv.datasets.folder import NewDataset

    _check_envs(envs)
    check_size(num_episodes, num_steps)
    key, (max_steps, limit) = checked_key(key), _limits(envs, max_steps)
    if policy is None:
        metadata = {"algorithm_name": "random actions", **(metadata or {})}
        policy = lambda key, obs: envs.action_space.sample(key, envs.num_envs)  # noqa: E731
    elif carry is None and callable(own := getattr(policy, "initial_carry", None)):
        carry = own(envs.num_envs)
    actor, _ = start_actor(policy, carry, carry, envs.num_envs)
    player = Player(envs, actor, max_steps, checked_names("info_keys", info_keys))
    dataset = NewDataset(dataset_id, overwrite)
    with dataset.written(task_of(task_envs(envs), limit, env_spec), metadata or {}) as writer:
        writer.add_batch(player.play(key, num_episodes or math.ceil((num_steps or 1) / limit)))
        while writer.num_steps < (num_steps or 0):
            played = writer.tally.episodes
            needed = math.ceil(((num_steps or 0) - writer.num_steps) * played / max(writer.num_steps, 1))
            writer.add_batch(player.play(jax.random.fold_in(key, played), min(needed, _MOST_GROWTH * played)))
    return dataset.loaded()


def check_size(num_episodes: int | None, num_steps: int | None) -> None:
    if (num_episodes is None) == (num_steps is None):
        raise TypeError("Give the dataset's size either as num_episodes or as num_steps.")
    name, size = ("num_episodes", num_episodes) if num_steps is None else ("num_steps", num_steps)
    if checked_count(name, size) > _MOST:
        raise ValueError(f"{name} must be at most {_MOST:,}, but got {size:,}. Write several datasets.")


def suitable_num_envs(native_space: Space | None, num_episodes: int | None, num_steps: int | None) -> int:
    """For native envs with these observations, or without them for bridged envs. Pictures need few."""
    check_size(num_episodes, num_steps)
    wanted = num_episodes or math.ceil((num_steps or 1) / 1000)
    if native_space is None:
        return min(wanted, 8)
    is_small = sum(x.low.nbytes for x in jax.tree.leaves(as_tree(native_space))) <= 4096
    return min(
        wanted if wanted < 16 else wanted + -wanted % 16, 256 if is_small else 16
    )  # Whole vectors compile sooner.


def _check_envs(envs: VectorEnv) -> None:
    check_vector_env(envs)
    check_single_agent(task_envs(envs), "A Minari dataset")
    if envs._observes_by_statistics:
        raise ValueError(
            "to_minari resets the envs, which would clear the statistics that normalise the policy's observations. "
            "Pass envs.frozen(state), with the state that training left."
        )


def _limits(envs: VectorEnv, max_steps: int | None) -> tuple[int | None, int]:
    """Where episodes must be cut, if the envs do not see to it, and the most steps that one can have."""
    own = min(envs.max_episode_steps or _MOST, _MOST)
    if max_steps is None and own == _MOST:
        max_steps = _UNLIMITED_EPISODE_STEPS
    if max_steps is None or checked_count("max_steps", max_steps) >= own:
        return None, own
    return int(max_steps), int(max_steps)
