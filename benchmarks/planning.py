"""The time of a plan on Driving-v0, and the scores of MPPI and iLQR."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from common import print_heading, print_row, race

import jaxenv
from jaxenv.planning import CEM, ILQR, MPPI
from jaxenv.wrappers import StateObservation

KEY_SEED = 0


def calls_a_second(function: Callable[[], Any]) -> Callable[[float], float]:
    def rate(seconds: float) -> float:
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds or not count:
            jax.block_until_ready(function())
            count += 1
        return count / elapsed

    jax.block_until_ready(function())
    return rate


def plan_time() -> None:
    env, key = jaxenv.make("Driving-v0"), jax.random.key(KEY_SEED)
    planner = CEM(env, horizon=20, num_candidates=256, num_rounds=3, cost_limit=0.0)
    (rate,) = race({"plan": calls_a_second(functools.partial(planner.plan, key, jax.jit(env.reset)(key)[0]))}).values()
    print_row("One CEM plan on Driving-v0", f"{1e3 / rate:.1f} ms", "")


def half_cheetah(num_episodes: int = 4) -> None:
    env, key = jaxenv.make("HalfCheetah-v5"), jax.random.key(KEY_SEED)
    planner = MPPI(env, horizon=20, num_candidates=128, noise=0.6, temperature=0.5, devices=jax.devices()[:2])
    envs, began = StateObservation(jaxenv.vectorize(env, num_episodes)), time.perf_counter()
    carry = planner.initial_carry(num_episodes)
    returns = np.asarray(jaxenv.evaluate(envs, planner, key, num_episodes, carry=carry).returns)
    seconds, span = time.perf_counter() - began, f"{returns.min():,.0f} to {returns.max():,.0f}"
    print_row("Four episodes of MPPI on HalfCheetah-v5", f"{seconds:.0f} s", span)


def long_plans(num_starts: int = 4) -> None:
    """One plan for each start, with the task's own reward."""
    keys = jax.random.split(jax.random.key(KEY_SEED), num_starts)
    print_heading(["Task", "Horizon", "`ILQR`", "`CEM`"])
    for env_id, horizon in ("Pendulum-v1", 60), ("dm_control/cartpole-two_poles-v0", 300), ("Hopper-v5", 150):
        env = jaxenv.make(env_id)
        states = [jax.jit(env.reset)(key)[0] for key in keys]
        cells = []
        for planner in ILQR(env, horizon=horizon), CEM(env, horizon=horizon, num_rounds=30):
            jax.block_until_ready(planner.plan(keys[0], states[0]))
            began = time.process_time()
            value = np.mean([planner.plan(*start).value for start in zip(keys, states, strict=True)])
            seconds = (time.process_time() - began) / num_starts
            cells.append(f"{value:.0f} in {seconds:.2f} s")
        print_row(env_id, horizon, *cells)


if __name__ == "__main__":
    jaxenv.configure()
    print_heading(["Work", "Time", "Returns"])
    plan_time()
    half_cheetah()
    long_plans()
