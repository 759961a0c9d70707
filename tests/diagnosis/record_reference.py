"""Records the steps that `jaxenv doctor` compares with: `python -m tests.diagnosis.record_reference`."""

import jax
import numpy as np

from jaxenv.diagnosis import engines
from tests.envs import real_lander, real_mujoco

EACH_KIND = 16


def lander_steps():
    """With the engines off, so that their noise plays no part. Also returns the kinds of step."""
    episodes = real_lander.real_steps("heuristic", 20), real_lander.real_steps("random", 150)
    real = jax.tree.map(lambda *parts: np.concatenate(parts), *episodes)
    kinds = real.in_flight, ~real.in_flight & ~real.crash, real.crash
    return engines.Steps(real.actions, real.obs, real.state), [each & (real.actions == 0) for each in kinds]


def mujoco_steps(env_id):
    real = real_mujoco.real_steps(real_mujoco.real_env(env_id), real_mujoco.random_actions, 2000)
    steps = engines.Steps(real["action"], real["obs"], [real["qpos"], real["qvel"]])
    return steps, [np.arange(2000) % 3 == each for each in range(3)]


def is_steady(env_id, steps, draw):
    """Where a contact is about to begin, rounding may rightly change the outcome."""

    def nudged(leaf):
        return np.where(leaf == np.round(leaf), leaf, leaf * (1 + 2e-7 * draw.standard_normal(leaf.shape)))

    trials = [steps._replace(state_leaves=[nudged(each) for each in steps.state_leaves]) for _ in range(10)]
    return np.max([engines.errors(env_id, each) for each in trials], axis=0) < engines.TOLERANCE / 10


def record(env_id, steps, kinds):
    draw = np.random.default_rng(0)
    steady = is_steady(env_id, steps, draw)
    rows = np.concatenate([draw.choice(np.flatnonzero(each & steady), EACH_KIND, replace=False) for each in kinds])
    arrays = [each[rows].astype(np.float32 if each.dtype.kind == "f" else np.int32) for each in jax.tree.leaves(steps)]
    np.savez_compressed(engines.reference_path(env_id), *arrays)
    print(f"{env_id}: {steady.mean():.1%} of the steps were steady")


if __name__ == "__main__":
    record("LunarLander-v3", *lander_steps())
    for env_id in ("HalfCheetah-v5", "HumanoidStandup-v5"):
        record(env_id, *mujoco_steps(env_id))
