"""From one Env to a VectorEnv."""

from collections.abc import Callable, Mapping
from types import EllipsisType
from typing import Any

import jax

from jaxenv.core.arguments import checked_count
from jaxenv.core.env import Env, check_is_env
from jaxenv.core.registry import make
from jaxenv.core.struct import with_fields
from jaxenv.core.vector import VectorEnv
from jaxenv.native.envs import NativeVectorEnv
from jaxenv.native.instance import Instance
from jaxenv.native.parameters import Parameters, check_instances, checked_parameters
from jaxenv.native.randomizer import checked_randomizer
from jaxenv.native.refusals import Refusals, UnfollowableCheck, refusals_of
from jaxenv.runtime.compat import check_device_count
from jaxenv.runtime.devices import Devices, make_mesh


def vectorize(
    env: Env,
    num_envs: int,
    *,
    max_episode_steps: int | EllipsisType | None = ...,
    devices: Devices = None,
    per_env: Mapping[str, Any] | None = None,
    randomize: Callable[[jax.Array], Mapping[str, Any]] | None = None,
) -> VectorEnv:
    """Run `num_envs` instances of `env` together, with a time limit and auto-reset.

    Args:
        env: The task.
        num_envs: The number of instances.
        max_episode_steps: The time limit. Left out, it is the env's; None turns it off.
        devices: Devices or a mesh to split the instances over. The default is one device.
        per_env: Parameters with one value an instance, kept for good: `{"m": masses}`. A name like "env.m" reaches
            an env that this one holds.
        randomize: A function from a key to one instance's parameters, drawn anew at every reset. If it is a
            pytree, such as a `jax.tree_util.Partial`, new values in it compile nothing.

    >>> envs = jaxenv.vectorize(jaxenv.make("Pendulum-v1"), 2, per_env={"m": jnp.array([0.5, 2.0])})
    >>> env, env_state = envs.instance(envs.reset(key)[0], 1)
    >>> float(env.m)
    2.0
    """
    check_is_env(env)
    num_envs = checked_count("num_envs", num_envs)
    if max_episode_steps is not ...:
        limit = None if max_episode_steps is None else checked_count("max_episode_steps", max_episode_steps)
        env = with_fields(env, {"max_episode_steps": limit})
    with jax.ensure_compile_time_eval():  # Values that are known stay so under jit, and are checked there too.
        per_env = checked_parameters(env, {} if per_env is None else per_env, "per_env", (num_envs,))
        check_instances(env, per_env, "per_env")
    randomizer = None if randomize is None else checked_randomizer(env, randomize, per_env)
    env._check_varied(lambda key: per_env | checked_parameters(env, randomizer(key) if randomizer else {}, "randomize"))
    mesh = make_mesh(devices, num_envs)
    if mesh is not None:
        check_device_count(env, len(mesh.local_devices))
    refusals = _refusals_if_followable(env, per_env) if randomizer is None else Refusals()
    return NativeVectorEnv(Instance(env, randomizer, refusals), per_env, num_envs, mesh)


def _refusals_if_followable(env: Env, per_env: Parameters) -> Refusals:
    """The values of `per_env` have been checked already, unless they are traced."""
    try:
        return refusals_of(env, list(per_env))
    except UnfollowableCheck:
        return Refusals()


def make_vec(
    id: str,
    /,
    num_envs: int,
    *,
    max_episode_steps: int | EllipsisType | None = ...,
    devices: Devices = None,
    per_env: Mapping[str, Any] | None = None,
    randomize: Callable[[jax.Array], Mapping[str, Any]] | None = None,
    **parameters: Any,
) -> VectorEnv:
    """Short for `vectorize(make(id, **parameters), num_envs, ...)`.

    >>> envs = jaxenv.make_vec("CartPole-v1", 8)
    >>> state, obs = envs.reset(key)
    >>> state, ts = envs.step(state, jnp.ones(8, int))
    >>> ts.obs.shape, ts.episode_length.tolist()
    ((8, 4), [1, 1, 1, 1, 1, 1, 1, 1])
    """
    env = make(id, **parameters)
    return vectorize(
        env, num_envs, max_episode_steps=max_episode_steps, devices=devices, per_env=per_env, randomize=randomize
    )
