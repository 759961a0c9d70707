"""The lander and the planar tasks beside EnvPool, both on every core, and at small batches beside Gymnasium."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
from bridge_envs import loop_rate
from common import print_heading, print_row, race

import jaxenv
from jaxenv.profiling.throughput import random_play
from jaxenv.runtime.devices import largest_divisor

OUR_BATCHES, ENVPOOL_BATCHES = (1, 16, 256, 2048), (64, 512, 2048)
WARM_UP_STEPS = 150  # Until the episodes are out of step with each other.


def python_loop(envs: Any, warm_up_steps: int | None = None) -> Callable[[float], float]:
    space = gymnasium.vector.utils.batch_space(envs.single_action_space, envs.num_envs)
    actions = [space.sample() for _ in range(256)]  # A shorter cycle would make the landers crash sooner.
    envs.reset()
    for t in range(warm_up_steps or min(WARM_UP_STEPS, 20_000 // envs.num_envs)):
        envs.step(actions[t % len(actions)])
    return functools.partial(loop_rate, envs.step, actions, envs.num_envs)


def jitted_loop(env_id: str, num_envs: int) -> Callable[[float], float]:
    devices = jax.devices()[: largest_divisor(num_envs, min(jax.device_count(), num_envs // 32))]
    stopwatch = random_play(jaxenv.make_vec(env_id, num_envs, devices=devices))
    stopwatch.run(WARM_UP_STEPS)
    return stopwatch.rate


def main() -> None:
    jaxenv.configure()
    warnings.simplefilter("ignore")
    import envpool

    columns = ["Env", "Gymnasium", *(f"{count:,}" for count in OUR_BATCHES), "EnvPool", "Ratio"]
    print_heading(columns, ["gymnasium", "envpool"])
    for env_id in sys.argv[1:] or ["LunarLander-v3", *(each for each in jaxenv.env_ids() if each.endswith("-v5"))]:
        contestants = {
            "gymnasium": python_loop(gymnasium.make_vec(env_id, 16, "sync")),
            **{count: jitted_loop(env_id, count) for count in OUR_BATCHES},
            **{f"pool {n}": python_loop(envpool.make_gymnasium(env_id, num_envs=n)) for n in ENVPOOL_BATCHES},
        }
        rates = list(race(contestants, rounds=7).values())
        shown = [*rates[: -len(ENVPOOL_BATCHES)], max(rates[-len(ENVPOOL_BATCHES) :])]
        print_row(env_id, *(f"{rate / 1e3:,.{int(rate < 1e5)}f}k" for rate in shown), f"{shown[-2] / shown[-1]:.1f}")


if __name__ == "__main__":
    main()
