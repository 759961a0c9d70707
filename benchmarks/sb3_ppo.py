"""The wall time of SB3's PPO, from making the envs to the end of learning, with each way to step them."""

import functools
import time
from typing import Any

import gymnasium
from common import print_heading, print_row

NUM_ENVS, NUM_STEPS = 16, 65_536


def make_envs(way: str, env_id: str) -> Any:
    from stable_baselines3.common.vec_env import SubprocVecEnv

    import jaxenv

    if way == "SubprocVecEnv":
        return SubprocVecEnv([functools.partial(gymnasium.make, env_id)] * NUM_ENVS, start_method="fork")
    return jaxenv.to_sb3((jaxenv.make_vec if way == "Native" else jaxenv.from_gym)(env_id, NUM_ENVS))


def seconds(way: str, env_id: str) -> float:
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    began = time.perf_counter()
    envs = make_envs(way, env_id)
    PPO("MlpPolicy", envs, n_steps=512, batch_size=512, n_epochs=4, seed=0).learn(NUM_STEPS)
    envs.close()
    return time.perf_counter() - began


def main() -> None:
    import jaxenv

    print_heading(["Envs", "Seconds"], ["stable-baselines3"])
    for way in ("SubprocVecEnv", "Bridge", "Native"):  # The forks come first, before JAX has started.
        print_row(way, f"{seconds(way, 'HalfCheetah-v5'):.1f}")
        if way == "SubprocVecEnv":
            jaxenv.configure(cache_dir=False)  # Compiling counts.


if __name__ == "__main__":
    main()
