"""The public functions. Each imports its consumer only when it is called."""

import importlib
from collections.abc import Sequence
from typing import Any

from jaxenv.core.env import Env
from jaxenv.core.vector import VectorEnv


def to_gymnasium(
    envs: Env | VectorEnv,
    *,
    autoreset_mode: Any = None,
    render_mode: str | None = None,
    jax_arrays: bool = False,
    single: bool = False,
) -> Any:
    """A `gymnasium.vector.VectorEnv` from a VectorEnv, or a `gymnasium.Env` from an Env.

    Args:
        envs: What to export. Closing the result closes it.
        autoreset_mode: For a VectorEnv, an `AutoresetMode` or its value. The default is the next-step mode.
        render_mode: None, "rgb_array", "rgb_array_list" or "human", as in Gymnasium.
        jax_arrays: For a VectorEnv, return JAX arrays as they are, not NumPy copies.
        single: Make a `gymnasium.Env` of a VectorEnv with one instance, which may have wrappers.

    >>> envs = jaxenv.to_gymnasium(jaxenv.make_vec("CartPole-v1", 4))
    >>> obs, info = envs.reset(seed=0)
    >>> obs, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
    >>> reward.tolist()
    [1.0, 1.0, 1.0, 1.0]
    """
    if not isinstance(envs, Env) and not single:
        return _module("gymnasium_vector").GymnasiumVector(envs, autoreset_mode, render_mode, jax_arrays)
    if autoreset_mode is not None or jax_arrays:
        raise ValueError("autoreset_mode and jax_arrays are for a vector env. Export a batch, or leave them out.")
    return _module("gymnasium_single").GymnasiumSingle(envs, render_mode)


def to_sb3(envs: VectorEnv, *, render_mode: str | None = None) -> Any:
    """A Stable-Baselines3 `VecEnv`. `render_mode` is None or "rgb_array"."""
    return _module("sb3", "stable_baselines3").SB3Envs(envs, render_mode)


def to_tianshou(envs: VectorEnv) -> Any:
    """A Tianshou `BaseVectorEnv`."""
    return _module("tianshou", "tianshou").TianshouEnvs(envs)


def to_gym3(envs: VectorEnv, *, seed: int | None = None, render_mode: str | None = None) -> Any:
    """A `gym3.Env`. With `render_mode="rgb_array"`, each info has a frame under "rgb"."""
    return _module("gym3", "gym3", "pip install --no-deps gym3 cffi imageio").Gym3Envs(envs, seed, render_mode)


def to_rsl_rl(envs: VectorEnv, *, seed: int | None = None, device: Any = "cpu", sum_info: Sequence[str] = ()) -> Any:
    """An RSL-RL `VecEnv`, whose tensors are on the torch `device`. Its `obs_groups` go in the runner's settings.

    The log has each episode's sum of the entries of `info` that `sum_info` names.
    """
    return _module("rsl_rl", "rsl_rl").RslRlEnvs(envs, seed, device, sum_info)


def to_dm_env(env: Env | VectorEnv, *, seed: int | None = None) -> Any:
    """A `dm_env.Environment`, from an Env or from a VectorEnv with one instance, which may have wrappers.

    >>> env = jaxenv.to_dm_env(jaxenv.make("dm_control/cartpole-swingup-v0"), seed=0)
    >>> list(env.reset().observation)
    ['position', 'velocity']
    """
    return _module("dm_env", "dm_env").DmEnv(env, seed)


def to_gymnax(env: Env | VectorEnv, *, five_values: bool = False) -> Any:
    """A gymnax `Environment`, from an Env or from a native VectorEnv with one instance, which may have wrappers.

    With `five_values`, `step` gives `done` in place of the two flags, as Rejax expects.
    """
    module = _module("gymnax", "gymnax")
    return (module.GymnaxEnv if isinstance(env, Env) else module.WrappedGymnaxEnv)(env, five_values)


def to_brax(env: Env | VectorEnv) -> Any:
    """A Brax `Env`, from an Env or from a native VectorEnv with one instance, which may have wrappers.

    Give Brax's trainers `wrap_env_fn=env.wrap` and `episode_length=env.episode_length`.
    """
    return _module("brax", "brax").BraxEnv(env)


def _module(name: str, consumer: str = "gymnasium", install: str | None = None) -> Any:
    try:
        importlib.import_module(consumer)
    except ImportError as error:
        command = install or f'pip install "jaxenv[{name.replace("_", "-")}]"'
        raise ImportError(f"to_{name} needs {consumer} ({error}). Install it with `{command}`.") from error
    return importlib.import_module(f"jaxenv.exports.{name}")
