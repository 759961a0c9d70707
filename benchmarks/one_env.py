"""Microseconds a step of one env through each export, beside the original. Resets are included."""

import argparse
import functools
import importlib
import itertools
import time
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from common import print_heading, print_row, race

import jaxenv

IDS = """CartPole-v1 InvertedPendulum-v5 HalfCheetah-v5 Humanoid-v5 LunarLander-v3 BipedalWalker-v3
dm_control/cheetah-run-v0 dm_control/humanoid-run-v0"""
WARM_UP_STEPS = 200
Step = Callable[[Any], object]


def gymnasium_step(env: Any) -> Step:
    def step(action: Any) -> None:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()

    env.reset(seed=0)
    return step


def self_resetting_step(env: Any) -> Step:
    env.reset()
    return env.step


def original_step(env_id: str) -> Step:
    if not env_id.startswith("dm_control/"):
        return gymnasium_step(gymnasium.make(env_id))
    from dm_control import suite

    domain, task, _ = env_id.removeprefix("dm_control/").split("-")
    return self_resetting_step(suite.load(domain, task))


def timer(step: Step, actions: list[Any], clock: Callable[[], float]) -> Callable[[float], float]:
    """From the seconds to run for, to microseconds a step."""
    endless = itertools.cycle(actions)

    def run(count: int) -> None:
        for action in itertools.islice(endless, count):
            step(action)

    def measure(seconds: float) -> float:
        began, count = clock(), 0
        while (elapsed := clock() - began) < seconds:
            run(50)
            count += 50
        return elapsed / count * 1e6

    run(WARM_UP_STEPS)
    return measure


def compare(env_id: str, clock: Callable[[], float], seconds: float) -> None:
    listed = "jaxenv/" + env_id.replace("/", "-")
    env, timed = gymnasium.make(listed), functools.partial(timer, clock=clock)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(1000)]
    batches = [np.array([action]) for action in actions]
    timers = {
        "original": timed(original_step(env_id), actions),
        "make": timed(gymnasium_step(env), actions),
        "dm_env": timed(self_resetting_step(jaxenv.to_dm_env(jaxenv.make(env_id), seed=0)), actions),
        "vector": timed(self_resetting_step(gymnasium.make_vec(listed, 1)), batches),
    }
    print_row(env_id, *(f"{each:.0f}" for each in race(timers, rounds=15, seconds=seconds).values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", nargs="*", default=IDS.split())
    parser.add_argument("--seconds", type=float, default=0.05, help="the length of a turn")
    parser.add_argument("--cpu-time", action="store_true", help="in place of the time that passes, on a busy machine")
    options = parser.parse_args()
    importlib.import_module("dm_control.suite")
    warnings.simplefilter("ignore")  # Only now, since dm_control turns some on.
    columns = ["Env", "The original", "`gymnasium.make`", "`to_dm_env`", "A vector export of one"]
    print_heading(columns, ["gymnasium", "mujoco"])
    for env_id in options.ids:
        compare(env_id, time.process_time if options.cpu_time else time.perf_counter, options.seconds)


if __name__ == "__main__":
    main()
