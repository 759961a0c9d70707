"""How long 640 bridged envs take to start on two workers, and their memory over a million env steps."""

import sys
import time

import jax
import psutil
from common import print_heading, print_row

import jaxenv
from jaxenv.profiling.throughput import random_play

NUM_ENVS = 640


def megabytes() -> str:
    """Resident in this process, and in the larger worker."""
    workers = max(child.memory_info().rss for child in psutil.Process().children())
    return f"{psutil.Process().memory_info().rss / 1e6:.0f} / {workers / 1e6:.0f}"


def main() -> None:
    print_heading(["Env", "Start and reset, s", "MB after 0.1M steps", "MB after 1.1M"], ["gymnasium"])
    for env_id in sys.argv[1:] or ["CartPole-v1", "HalfCheetah-v5"]:
        began = time.perf_counter()
        with jaxenv.from_gym(env_id, NUM_ENVS, num_workers=2) as envs:
            envs.reset(jax.random.key(0))
            seconds = time.perf_counter() - began
            stopwatch, memory = random_play(envs), []
            for steps in (100_000, 1_000_000):
                stopwatch.run(steps // NUM_ENVS)
                memory.append(megabytes())
        print_row(env_id, f"{seconds:.1f}", *memory)


if __name__ == "__main__":
    main()
