"""Steps a second on one device and on all, beside the fastest vector env that Gymnasium itself has for the task."""

import functools
import sys
import time

import gymnasium
import jax
from common import CLASSIC_CONTROL, NUM_ENVS, print_heading, print_row, race, short

import jaxenv
from jaxenv.profiling.throughput import random_play

SYNC_NUM_ENVS = 64  # SyncVectorEnv is a Python loop, which gains nothing from more.


def gymnasium_rate(envs: gymnasium.vector.VectorEnv, seconds: float) -> float:
    actions = [envs.action_space.sample() for _ in range(32)]  # Drawn off the clock.
    began, steps = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < seconds:
        envs.step(actions[steps % len(actions)])
        steps += 1
    return steps * envs.num_envs / elapsed


def main() -> None:
    jaxenv.configure()
    devices = jax.devices()
    print_heading(["Env", "One core", "Every core", "Gymnasium"], ["gymnasium"])
    for env_id in sys.argv[1:] or [*CLASSIC_CONTROL, "FrozenLake-v1", "Taxi-v4"]:
        theirs = gymnasium.make_vec(env_id, NUM_ENVS if gymnasium.spec(env_id).vector_entry_point else SYNC_NUM_ENVS)
        theirs.reset(seed=0)
        contestants = {
            "one": random_play(jaxenv.make_vec(env_id, NUM_ENVS)).rate,
            "all": random_play(jaxenv.make_vec(env_id, NUM_ENVS + -NUM_ENVS % len(devices), devices=devices)).rate,
            "theirs": functools.partial(gymnasium_rate, theirs),
        }
        print_row(env_id, *map(short, race(contestants, rounds=9).values()))


if __name__ == "__main__":
    main()
