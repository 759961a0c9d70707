"""How much faster a plain `make_vec` is on every core than on one: `cores.py [--num-envs N] [ID...]`, on Linux.

Each contestant runs in a process of its own, and they take turns. Only the last calls `configure`.
"""

import argparse
import os
import sys

import jax
from against_release import contestant
from common import millions, print_heading, print_row, race

import jaxenv
from jaxenv.profiling.throughput import random_play

IDS = ["HalfCheetah-v5", "Ant-v5", "Humanoid-v5", "LunarLander-v3"]
WAYS = ["One core", "Every core", "`devices=`"]


def serve(env_id: str, num_envs: str, way: str) -> None:
    """Answers each time that it reads with the rate over that time."""
    if way == "One core":  # XLA sizes its pool from this when it starts.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if way == "`devices=`":
        jaxenv.configure(cache_dir=False)
    stopwatch = random_play(jaxenv.make_vec(env_id, int(num_envs), devices=jax.devices() if "=" in way else None))
    stopwatch.run(150)
    for line in sys.stdin:
        print(stopwatch.rate(float(line)), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--num-envs", default="2048")
    arguments = parser.parse_args()
    print_heading(["Env", *WAYS, "Every core over one"])
    for env_id in arguments.ids:
        one, every, devices = (contestant([__file__, "--serve", env_id, arguments.num_envs, way]) for way in WAYS)
        with one as on_one, every as on_every, devices as on_devices:
            rates = list(race(dict(enumerate([on_one, on_every, on_devices]))).values())
        print_row(env_id, *map(millions, rates), f"{rates[1] / rates[0]:.2f}")


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
