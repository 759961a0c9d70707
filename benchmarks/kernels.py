"""The physics with jaxenv's kernels and as plain JAX, on the default device: `kernels.py [ID...]`."""

import os
import sys
from collections.abc import Callable
from unittest import mock

import jax
from common import print_heading, print_row, race, short

import jaxenv
from jaxenv.kernels.targets import PLAIN_XLA_VARIABLE
from jaxenv.profiling.throughput import random_play


def rollouts(env_id: str, num_envs: int, plain: bool) -> Callable[[float], float]:
    jax.clear_caches()  # The path is chosen when a program is compiled.
    with mock.patch.dict(os.environ, {PLAIN_XLA_VARIABLE: str(int(plain))}):
        stopwatch = random_play(jaxenv.make_vec(env_id, num_envs))
    stopwatch.run(150)  # Until the episodes are out of step with each other.
    return stopwatch.rate


def main() -> None:
    jaxenv.configure(cache_dir=False)
    print(jax.devices()[0].device_kind, end=", ")
    print_heading(["Env", "Instances", "Kernels", "Plain JAX", "Ratio"])
    for env_id in sys.argv[1:] or ["HalfCheetah-v5", "LunarLander-v3"]:
        for num_envs in [1024] if jax.default_backend() == "cpu" else [4096, 65_536]:
            contestants = {"kernels": rollouts(env_id, num_envs, False), "plain": rollouts(env_id, num_envs, True)}
            ours, plain = race(contestants, rounds=7).values()
            print_row(env_id, f"{num_envs:,}", short(ours), short(plain), f"{ours / plain:.1f}")


if __name__ == "__main__":
    main()
