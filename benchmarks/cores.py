"""How much faster a plain `make_vec` is on every core than on one: `cores.py [--num-envs N] [ID...]`, on Linux.

Each contestant runs in a process of its own, and they take turns. Only the last calls `configure`. The gain is the
median and the range of three separate runs.
"""

import argparse
import statistics
import sys

import jax
from against_release import contestant
from common import hold_to_one_core, median_and_range, print_heading, print_row, race, short

import jaxenv
from jaxenv.profiling.throughput import random_play

IDS = ["HalfCheetah-v5", "Ant-v5", "Humanoid-v5", "LunarLander-v3"]
WAYS = ["One core", "Every core", "Every core, with `devices=`"]
NUM_RUNS = 3


def serve(env_id: str, num_envs: str, way: str) -> None:
    """Answers each time that it reads with the rate over that time."""
    if way == "One core":
        hold_to_one_core()
    if "devices" in way:
        jaxenv.configure()
    devices = jax.devices() if "devices" in way else None
    stopwatch = random_play(jaxenv.make_vec(env_id, int(num_envs), devices=devices))
    stopwatch.run(150)
    for line in sys.stdin:
        print(stopwatch.rate(float(line)), flush=True)


def one_run(env_id: str, num_envs: str) -> list[float]:
    one, every, devices = (contestant([__file__, "--serve", env_id, num_envs, way]) for way in WAYS)
    with one as on_one, every as on_every, devices as on_devices:
        return list(race(dict(enumerate([on_one, on_every, on_devices])), rounds=5).values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS)
    parser.add_argument("--num-envs", default="2048")
    arguments = parser.parse_args()
    print_heading(["Env", *WAYS[:2], "Gain", WAYS[2]])
    for env_id in arguments.ids:
        runs = [one_run(env_id, arguments.num_envs) for _ in range(NUM_RUNS)]
        one, every, devices = (short(statistics.median(rates)) for rates in zip(*runs, strict=True))
        print_row(env_id, one, every, median_and_range([run[1] / run[0] for run in runs]), devices)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
