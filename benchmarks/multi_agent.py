"""simple_spread beside mpe2's own loop and JaxMARL, and the paddle game in pixels. A step is one of a whole world.

With `--jaxmarl`, it needs that package.
"""

import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from bridge_envs import loop_rate
from common import NUM_ENVS, print_heading, print_row, race
from mpe2 import simple_spread_v4

import jaxenv
from jaxenv.profiling.throughput import Stopwatch, random_play
from jaxenv.runtime.devices import make_mesh, on_each_device


def mpe2_loop() -> Callable[[float], float]:
    env, rng = simple_spread_v4.parallel_env(), np.random.default_rng(0)
    actions = [dict(zip(env.possible_agents, row, strict=True)) for row in rng.integers(0, 5, (25, 3)).tolist()]

    def step(action: dict[str, int]) -> None:
        env.step(action)
        if not env.agents:
            env.reset()

    env.reset(seed=0)
    return lambda seconds: loop_rate(step, actions, 1, seconds)


def jaxmarl_loop(ours: jaxenv.VectorEnv) -> Callable[[float], float]:
    import jaxmarl

    env, mesh = jaxmarl.make("MPE_simple_spread_v3"), make_mesh(ours.mesh, NUM_ENVS)

    def step(key: jax.Array, state: Any) -> tuple[Any, Any]:
        actions = dict(zip(env.agents, ours.action_space.sample(key, NUM_ENVS).T, strict=True))
        batch = jax.random.split(key, NUM_ENVS), state, actions
        obs, state, reward, done, _ = on_each_device(mesh, lambda _, batch: jax.vmap(env.step)(*batch), None, batch)
        return state, (obs, reward, done["__all__"])

    return Stopwatch(step, jax.vmap(env.reset)(jax.random.split(jax.random.key(0), NUM_ENVS))[1], NUM_ENVS).rate


def main() -> None:
    jaxenv.configure()
    ours = jaxenv.make_vec("SimpleSpread-v4", NUM_ENVS, devices=jax.devices())
    contestants = {"jaxenv": random_play(ours).rate, "mpe2": mpe2_loop()}
    if "--jaxmarl" in sys.argv:
        contestants["JaxMARL"] = jaxmarl_loop(ours)
    print_heading(["simple_spread in", "Steps/s", "jaxenv's ratio"], [name.lower() for name in list(contestants)[1:]])
    rates = race(contestants)
    for name, rate in rates.items():
        print_row(name, f"{rate:,.0f}", f"{rates['jaxenv'] / rate:,.1f}")
    pixels = jaxenv.make_vec("Paddle-v0", 64, pixels=True, devices=jax.devices())
    print(f"\nPaddle in pixels, 64 worlds: {race({'paddle': random_play(pixels).rate})['paddle']:,.0f} steps/s")


if __name__ == "__main__":
    main()
