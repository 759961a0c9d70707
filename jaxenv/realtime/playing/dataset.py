"""A recording as a Minari dataset."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxenv.catalog.identify import Identity, identify
from jaxenv.core.registry import REGISTRY
from jaxenv.core.spaces.containers import as_tree
from jaxenv.core.status import Status
from jaxenv.core.timestep import GAME_REWARD
from jaxenv.core.vector import VectorEnv, check_vector_env
from jaxenv.datasets.steps import PIECE_BYTES, Steps, chosen_entries, is_terminal
from jaxenv.datasets.task import task_of
from jaxenv.loops.info import checked_names
from jaxenv.loops.rollout import Trajectory
from jaxenv.native.vectorize import make_vec
from jaxenv.realtime.playing.recording import read_header, read_in_pieces
from jaxenv.runtime.packages import check_extra
from jaxenv.wrappers.agents_as_instances import as_single_agents


def recording_to_minari(
    path: str | os.PathLike[str],
    dataset_id: str,
    *,
    envs: VectorEnv | None = None,
    info_keys: Sequence[str] = (),
    env_spec: Any = None,
    metadata: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Any:
    """Write the episodes of the instance that the person played as a local Minari dataset, and return that.

    The last episode is truncated where the game stopped. The infos have `by_person`, `feedback` and `seconds`. If the
    recording does not name a built-in id, pass the `envs` that were played. The rest is as for `jaxenv.to_minari`.
    """
    check_extra("minari", "Writing a dataset", "h5py")
    from jaxenv.datasets.folder import NewDataset

    header, info_keys = read_header(path), checked_names("info_keys", info_keys)
    dataset = NewDataset(dataset_id, overwrite)
    check_vector_env(envs := _envs_of(header, path) if envs is None else envs)
    if env_spec is None:
        _check_is_the_named_env(envs, header, path)
    envs = as_single_agents(envs)
    first = next(pieces := read_in_pieces(path, PIECE_BYTES))
    _check_fits(envs, header, first, path)
    task = task_of(envs, envs.max_episode_steps, env_spec)
    with dataset.written(task, {"algorithm_name": "a recording", **(metadata or {})}) as writer:
        steps = (_steps(each, envs.max_episode_steps, info_keys) for each in itertools.chain([first], pieces))
        writer.add_batch(_with_an_end(steps) if len(first.reward) else ())
    return dataset.loaded()


def _envs_of(header: Mapping[str, Any], path: str | os.PathLike[str]) -> VectorEnv:
    """A file may come from anyone, so no module is imported on its word."""
    if not isinstance(env_id := header.get("env_id"), str) or env_id not in REGISTRY:
        raise ValueError(
            f"{path} is of {header.get('task')}, and names no built-in id. Say what was played, with --env ID and "
            "--set, or with envs=."
        )
    return make_vec(env_id, 1, **header.get("parameters", {}))


def _check_is_the_named_env(envs: VectorEnv, header: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    if "env_id" in header and identify(envs) != (played := Identity(header["env_id"], header.get("parameters", {}))):
        raise ValueError(
            f"{path} was played on {played.env_id} with the parameters {played.parameters}, and not on {envs}. "
            "Give that env, or none if its id is built in."
        )


def _check_fits(envs: VectorEnv, header: Mapping[str, Any], traj: Trajectory, path: str | os.PathLike[str]) -> None:
    wanted = jax.tree.map(
        lambda x: (x.shape, x.dtype.kind), (as_tree(envs.observation_space), as_tree(envs.action_space))
    )
    found = jax.tree.map(lambda x: (x.shape[2:], x.dtype.kind), (traj.obs, traj.action))
    if header.get("task") != envs.metadata.name or wanted != found:
        raise ValueError(
            f"{path} is of {header.get('task')}, and its steps are not those of {envs}. Give the env with the "
            "parameters and the wrappers that it was played with."
        )


def _steps(traj: Trajectory, limit: int | None, info_keys: Sequence[str]) -> Steps:
    traj = jax.tree.map(lambda x: x[:, :1], traj)
    info = {**chosen_entries(traj.info, info_keys), **traj.extras}
    reward, status = traj.info.get(GAME_REWARD, traj.reward), _status(traj, limit)
    flags = is_terminal(traj), traj.truncated.copy()
    return Steps(traj.obs, traj.action, reward, traj.next_obs, *flags, status, info, np.ones(status.shape, bool))


def _status(traj: Trajectory, limit: int | None) -> np.ndarray:
    """A recording has none. A step that cannot be trusted is truncated early, pays nothing and leads nowhere."""
    is_untrusted = traj.truncated & ~traj.terminated & (traj.reward == 0) & (traj.episode_length != limit)
    for before, after in zip(jax.tree.leaves(traj.obs), jax.tree.leaves(traj.next_obs), strict=True):
        is_untrusted &= (before == after).all(axis=tuple(range(2, before.ndim)))
    return np.where(is_untrusted, Status.DIVERGED, Status.OK)


def _with_an_end(pieces: Iterator[Steps]) -> Iterator[Steps]:
    last = next(pieces)
    for piece in pieces:
        yield last
        last = piece
    last.truncated[-1] |= ~last.terminated[-1]
    yield last
