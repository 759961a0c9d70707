"""From Gym envs to a VectorEnv."""

import math
from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any

import jax
import numpy as np

from jaxenv.bridges.bridged import BridgedVectorEnv, bridge
from jaxenv.bridges.capacity import make_room_for_workers, most_workers_in_memory
from jaxenv.bridges.host.global_random import digest_of_globals
from jaxenv.bridges.host.instance import Blueprint
from jaxenv.bridges.host.pickled import Pickled
from jaxenv.bridges.host.pool import Pool
from jaxenv.bridges.host.runners import WorkerOptions
from jaxenv.bridges.host.signature import Wanted, info_spaces
from jaxenv.bridges.host.vector_engine import vector_engine
from jaxenv.bridges.sources import Factory, Source, factories, is_cheap, may_use_globals
from jaxenv.core.arguments import check_positive, checked_count
from jaxenv.core.spaces import Space
from jaxenv.core.spaces.conversion import to_gymnasium
from jaxenv.runtime.configure import usable_cores

_CHEAP_ENVS_A_WORKER = 32  # With fewer, the messages cost more than the second core gains.
_EXTRA_SECONDS_TO_START = 20


def from_gym(
    source: Source,
    /,
    num_envs: int | None = None,
    *,
    num_workers: int | None = None,
    timeout: float | None = 60.0,
    start_timeout: float | None = None,
    max_restarts: int = 0,
    max_episode_steps: int | EllipsisType | None = ...,
    info_keys: Wanted = (),
    info_to_obs: Wanted = (),
    reset_options: Mapping[str, Any] | None = None,
    worker_environ: Mapping[str, str] | None = None,
    **keywords: Any,
) -> BridgedVectorEnv:
    """Run Gym envs on the host, behind the same interface as native ones. Close them when you are done.

    Args:
        source: An id, a class or function that builds an env, or a list with one of those functions an instance.
        num_envs: The number of instances. A list decides it.
        num_workers: The processes that share the instances; 0 steps them in this one. The default is one a core,
            except for small batches of Gymnasium's classic-control and toy-text ids.
        timeout: The seconds that one call of an env in a worker may take, or None for no limit.
        start_timeout: The same for building one. The default is 20 more than `timeout`.
        max_restarts: How many failures of an env or a worker to carry on after. Each episode that is lost ends as
            truncated, with `info["restarted"]` true.
        max_episode_steps: Replaces an id's registered limit, and None turns that off. It can only shorten a factory's.
        info_keys: The entries of `info` to carry into `ts.info`, where a missing one is zero. A dict gives an example
            or a space for each; for a list of names, a spare instance is built and stepped a few times.
        info_to_obs: Entries of `info` to add to the observation, in either form. An observation that is not a dict
            becomes the entry "obs" of one.
        reset_options: The `options` of every reset.
        worker_environ: Environment variables for the workers, which by default see no GPU.
        **keywords: For `gymnasium.make`, or for the factories.

    >>> with jaxenv.from_gym("CartPole-v1", 4) as envs:
    ...     state, obs = envs.reset(key)
    >>> obs.shape
    (4, 4)
    """
    limit = None if max_episode_steps in (None, ...) else checked_count("max_episode_steps", max_episode_steps)
    wanted = _checked_wanted(info_keys, "info_keys"), _checked_wanted(info_to_obs, "info_to_obs")
    options = _worker_options(timeout, start_timeout, worker_environ)
    builders = factories(source, num_envs, ... if max_episode_steps is ... else limit, keywords)
    if num_workers is None:
        num_workers = min(_default_num_workers(source, len(builders)), most_workers_in_memory())
    num_workers = min(checked_count("num_workers", num_workers, minimum=0), len(builders))
    make_room_for_workers(num_workers)
    blueprints = _blueprints(source, builders, reset_options, None if isinstance(source, str) else limit)
    options = options._replace(has_own_core=num_workers <= usable_cores())
    pool = Pool(blueprints, options, checked_count("max_restarts", max_restarts, minimum=0))
    try:
        pool.start(num_workers, *wanted, x64=_x64())
        return bridge(pool, num_workers)
    except BaseException:
        pool.close()
        raise


def from_gym_vector(envs: Any, /, *, info_keys: Wanted = ()) -> BridgedVectorEnv:
    """Put an existing vector env behind the same interface: Gymnasium's, ALE's or EnvPool's. Closing closes it.

    Args:
        envs: The vector env, without vector wrappers. One that could not be served faithfully is refused.
        info_keys: As for `from_gym`. For a list of names, `envs` is reset and stepped a few times.
    """
    return bridge(vector_engine(envs, _checked_wanted(info_keys, "info_keys"), _x64()), num_workers=0)


def _x64() -> bool:
    return jax.dtypes.canonicalize_dtype(np.float64) == np.float64


def _default_num_workers(source: Source, num_envs: int) -> int:
    if not is_cheap(source):
        return usable_cores()
    count = min(usable_cores(), num_envs // _CHEAP_ENVS_A_WORKER)
    return count if count > 1 else 0


def _blueprints(source: Source, builders: Sequence[Factory], reset_options: Any, limit: int | None) -> list[Blueprint]:
    pickled, options, seed = {id(each): Pickled(each) for each in builders}, Pickled(reset_options), digest_of_globals()
    uses_globals = may_use_globals(source)
    return [Blueprint(pickled[id(each)], options, limit, seed + i, uses_globals) for i, each in enumerate(builders)]


def _worker_options(timeout: float | None, start_timeout: float | None, environ: Any) -> WorkerOptions:
    timeout = math.inf if timeout is None else timeout
    check_positive("timeout", timeout)
    start_timeout = timeout + _EXTRA_SECONDS_TO_START if start_timeout is None else start_timeout
    check_positive("start_timeout", start_timeout)
    if not isinstance(environ or {}, Mapping) or not all(isinstance(each, str) for each in (environ or {}).values()):
        raise TypeError(f"worker_environ must be a dict of strings, but got {environ!r}.")
    return WorkerOptions(timeout, start_timeout, dict(environ or {}))


def _checked_wanted(wanted: Any, option: str) -> Wanted:
    """Examples become plain spaces here, so that a worker needs nothing else to read them."""
    if not isinstance(wanted, Mapping | list | tuple | set) or not all(isinstance(name, str) for name in wanted):
        raise TypeError(f"{option} must be a list of names, such as ['lives'], or a dict, but got {wanted!r}.")
    if not isinstance(wanted, Mapping):
        return list(wanted)
    examples = {name: to_gymnasium(each) if isinstance(each, Space) else each for name, each in wanted.items()}
    return info_spaces(examples, {}, option)
