"""Write trained_states.npz anew: `python -m tests.envs.record_trained_states RUN_DIR...`.

It holds states that policies from `jaxenv train` reach in Gymnasium, with their actions. Tests step MuJoCo from them.
"""

import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np

from jaxenv.training import load
from tests.envs.real_mujoco import real_env, real_steps

PATH, PARTS = Path(__file__).with_name("trained_states.npz"), ("qpos", "qvel", "action")


def trained_steps(run, count):
    key = jax.random.key(0)
    env = real_env(run._spec.env_id)
    limit = min(gymnasium.spec(run._spec.env_id).max_episode_steps, 200)
    return real_steps(env, lambda _: lambda obs, t: np.array(run.policy(key, obs)), count, length=limit)


if __name__ == "__main__":
    steps = {run._spec.env_id: trained_steps(run, 3000) for run in map(load, sys.argv[1:])}
    arrays = {f"{env_id} {part}": steps[env_id][part][::13].astype(np.float32) for env_id in steps for part in PARTS}
    np.savez_compressed(PATH, **arrays)
