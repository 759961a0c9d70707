"""Frames a second from `PixelObservation` at 84 by 84, on every core: `pixels.py [ID...]`."""

import sys
from collections.abc import Callable
from typing import Any

import jax
from common import print_heading, print_row, race, short

import jaxenv
from jaxenv.profiling.throughput import Stopwatch

NUM_ENVS = 256
ENV_IDS = ["CartPole-v1", "FrozenLake-v1", "Paddle-v0", "LunarLander-v3", "Driving-v0"]


def frame_rate(env_id: str, grayscale: bool) -> Callable[[float], float]:
    envs = jaxenv.make_vec(env_id, NUM_ENVS, devices=jax.devices())
    envs = jaxenv.wrappers.PixelObservation(envs, (84, 84), grayscale=grayscale)

    def step(key: jax.Array, state: Any) -> Any:
        state, ts = envs.step(state, envs.action_space.sample(key, NUM_ENVS))
        frames = jax.lax.optimization_barrier((ts.obs, ts.final_obs))
        return state, [each.reshape(NUM_ENVS, -1).max(axis=1) for each in frames]

    stopwatch = Stopwatch(step, envs.reset(jax.random.key(0))[0], NUM_ENVS)
    stopwatch.run(150)  # Until the episodes are out of step with each other.
    return stopwatch.rate


def main() -> None:
    jaxenv.configure()
    print_heading(["Frames a second", "In grey", "In colour"])
    for env_id in sys.argv[1:] or ENV_IDS:
        rates = race({grayscale: frame_rate(env_id, grayscale) for grayscale in (True, False)}, rounds=7)
        print_row(env_id, *map(short, rates.values()))


if __name__ == "__main__":
    main()
