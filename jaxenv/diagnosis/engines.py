"""Each physics engine on the default device, against steps that were recorded from the simulator that it follows."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.backend import backends, get_default_device

from jaxenv.core.env import Env
from jaxenv.core.registry import make
from jaxenv.kernels.primitive import kernels_in
from jaxenv.kernels.targets import route
from jaxenv.native.vectorize import vectorize
from jaxenv.profiling.throughput import random_play

# With the task that stands for each.
ENGINES = {"Box2D": "LunarLander-v3", "MuJoCo 2D": "HalfCheetah-v5", "MuJoCo 3D": "HumanoidStandup-v5"}
TOLERANCE = 1e-3
_WARM_UP_STEPS = 150  # Until the episodes are out of step with each other.


class Steps(NamedTuple):
    """Recorded steps, a row each, whose results do not depend on the key."""

    actions: np.ndarray
    obs: np.ndarray  # That followed.
    state_leaves: list[np.ndarray]


def reference_path(env_id: str) -> Path:
    return Path(__file__).with_name(f"{env_id}.npz")


def load_reference(env_id: str) -> Steps:
    with np.load(reference_path(env_id)) as stored:
        actions, obs, *state_leaves = stored.values()
    return Steps(actions, obs, state_leaves)


def errors(env_id: str, steps: Steps) -> np.ndarray:
    """For each step, the largest error of an observation, relative to its size where that is over 1."""
    env = make(env_id)
    found = jax.jit(jax.vmap(lambda *args: _next_obs(env, *args)))(steps.actions, steps.state_leaves)
    worst: np.ndarray = (np.abs(np.asarray(found) - steps.obs) / np.maximum(np.abs(steps.obs), 1)).max(axis=1)
    return worst


def paths(env_id: str) -> list[str]:
    """The ways in which the env's kernels run."""
    env, steps = make(env_id), load_reference(env_id)
    step = jax.make_jaxpr(jax.vmap(lambda *args: _next_obs(env, *args)))(steps.actions, steps.state_leaves)
    return sorted({route(kernel, default_platform()).description for kernel in kernels_in(step)})


def default_platform() -> str:
    return next(name for name, client in backends().items() if client is get_default_device().client)


def rate(env_id: str, num_envs: int) -> float:
    """Env steps a second under random actions."""
    stopwatch = random_play(vectorize(make(env_id), num_envs))
    stopwatch.run(_WARM_UP_STEPS)
    return stopwatch.rate(0.5)


def _next_obs(env: Env, action: jax.Array, state_leaves: list[jax.Array]) -> Any:
    key = jax.random.key(0)
    leaves = [x.astype(float) for x in state_leaves]
    if hasattr(env, "reset_to"):  # The leaves are qpos and qvel.
        state = env.reset_to(*leaves)[0]
    else:
        state = jax.tree.unflatten(jax.tree.structure(jax.eval_shape(env.reset, key)[0]), leaves)
    return env.step(key, state, action)[1].obs
