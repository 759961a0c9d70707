"""Seconds from a fresh process's first reset to a compiled rollout of 2,048 instances, with and without the cache."""

import os
import statistics
import sys
import tempfile
import time

import jax
from common import print_heading, print_row, run_process

import jaxenv
from jaxenv.profiling.throughput import random_play

ENV_IDS = ["LunarLander-v3", "BipedalWalker-v3", "BipedalWalkerHardcore-v3", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5"]
ENV_IDS += [f"dm_control/{task}-v0" for task in ("cheetah-run", "fish-swim", "swimmer-swimmer15", "humanoid-run")]


def measure(env_id: str) -> None:
    jaxenv.configure()
    envs = jaxenv.make_vec(env_id, 2048, devices=jax.devices())
    began = time.perf_counter()
    random_play(envs)
    print(time.perf_counter() - began)


def cold_and_cached(env_id: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        command, environ = [sys.executable, __file__, "--one", env_id], {"JAX_COMPILATION_CACHE_DIR": folder}
        return [float(run_process(command, env=os.environ | environ)[0]) for _ in range(2)]


def main() -> None:
    print_heading(["Env", "Cold, s", "With the cache, s"])
    for env_id in sys.argv[1:] or ENV_IDS:
        runs = [cold_and_cached(env_id) for _ in range(3)]
        print_row(env_id, *(f"{statistics.median(seconds):.1f}" for seconds in zip(*runs, strict=True)))


if __name__ == "__main__":
    measure(sys.argv[2]) if sys.argv[1:2] == ["--one"] else main()
